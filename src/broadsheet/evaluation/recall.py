"""How often a feed from the whole catalogue holds what the reader went on to click."""

from dataclasses import replace
from typing import Any

import numpy as np

from broadsheet.evaluation.replay import Replay
from broadsheet.metrics.intervals import interval, resampled_means
from broadsheet.models.batch import LIVE
from broadsheet.models.plain import Recent, RecentConfig
from broadsheet.progress import track
from broadsheet.recommender.answers import Answers
from broadsheet.recommender.rules import FeedRules


def catalogue_recall(replay: Replay, queries: int) -> dict[str, Any]:
    """Recall@10 of the model, `popular` and `recent`, on a seeded sample of the queries."""
    rec, examples = replay.rec, replay.questions.logged()
    batch = replace(examples.batch, kind=np.full(len(examples), LIVE))
    clicked = np.unique(batch.owner[examples.label == 1])
    chosen = np.sort(np.random.default_rng(0).permutation(clicked)[:queries])
    models = {
        "model": rec.model,
        "popular": rec.baseline,
        "recent": Recent(RecentConfig(), rec.model.context),
    }
    feeds = [Answers(model, rec.activity, rec.facts.max_age) for model in models.values()]
    recalls, rules = np.zeros((len(chosen), len(feeds))), FeedRules(k=10)
    for at, row in enumerate(track(chosen, "Making feeds")):
        query = batch[np.array([row])]
        wanted = query.items[examples.label[batch.offsets[row] : batch.offsets[row + 1]] == 1]
        for column, source in enumerate(feeds):
            served = source.feed(rules, query, [], reasons=False).columns["item"]
            recalls[at, column] = np.isin(wanted, rec.catalog.ids.rows(served)).mean()
    bounds = interval(resampled_means(recalls, batch.user[chosen]))
    return {
        **dict(zip(models, recalls.mean(axis=0).tolist(), strict=True)),
        "intervals": dict(zip(models, bounds.tolist(), strict=True)),
        "queries": len(chosen),
    }
