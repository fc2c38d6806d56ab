"""Fitting a blend: the parts on the earlier part of the log, and the rankers on the later."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from broadsheet.data.impressions import Kind
from broadsheet.models.blend.boosting import Booster, Sample
from broadsheet.models.blend.curriculum import RETRIEVED_NEGATIVES, Curriculum
from broadsheet.models.blend.features import NAMES, PARTS
from broadsheet.models.blend.forest import Forest
from broadsheet.models.blend.taste import Taste
from broadsheet.models.training_data import TrainingData

if TYPE_CHECKING:
    from broadsheet.models.blend.model import Blend

# A part must add this much AUC on validation to be worth its time at every request.
_WORTHWHILE = 0.001
_TRIAL_TREES, _TRIAL_ROWS = 60, 120_000


@dataclass
class Material:
    """What the list ranker learned from, kept until a refit adds the validation slice to it."""

    booster: Booster
    learned: Sample
    judge: Sample


def fit(blend: "Blend", data: TrainingData) -> Material | None:
    config = blend.config
    earlier = data.split(config.ranker_share or _ranker_share(blend, data), config.seed)
    if not (earlier.impressions.label == 1).any():
        earlier = data.split(0)
    blend.fit_parts(earlier)
    blend.taste = Taste.fit(blend.context, earlier)
    # A click alone comes with a hundred negatives, most of which are then dropped.
    alone = (earlier.held.kind == Kind.CLICK).any()
    later = earlier.held_examples(config.ranker_rows * (2 if alone else 1))
    held, curriculum = data.validation, Curriculum(blend, data)
    open_judge, list_judge = curriculum.logged(held), None
    aucs = {name: open_judge.auc(open_judge.table[:, NAMES.index(name)]) for name in blend.parts}
    blend.anchor = max(aucs, key=lambda name: np.nan_to_num(aucs[name]), default=None)
    booster = Booster(config, blend.anchor, tuple(name for name in PARTS if name not in aucs))
    blend.choices = {"part_auc": {name: auc for name, auc in aucs.items() if not np.isnan(auc)}}

    starts = booster.start(open_judge.table)
    blend.choices["usual_score"] = float(np.median(starts)) if len(starts) else 0.0

    lists = None
    if later.batch.shown.any():
        lists, list_judge = curriculum.lists(later, config.ranker_rows), curriculum.lists(held)
        if later.batch.shown.mean() > 0.5:
            booster = _without_idle_parts(blend, booster, lists, list_judge)
    unshown = curriculum.open(later, config.ranker_rows)
    if lists is None or later.batch.shown.mean() <= 0.5:
        booster = _without_idle_parts(blend, booster, unshown.with_negatives(0), open_judge)

    # Unshown negatives teach whole-catalogue recall, at some cost in AUC on what was logged.
    feeds, voted = (
        curriculum.feeds(held),
        (later.kind == Kind.VOTE).mean() > 0.5 if len(later) else False,
    )
    trials = {}
    for count in (0, 4) if voted else (4, RETRIEVED_NEGATIVES):
        forest = booster.grow(
            unshown.with_negatives(count).first(_TRIAL_ROWS), min(_TRIAL_TREES, config.trees)
        )
        table = feeds.sample.table
        trials[count] = (
            booster.auc(forest, open_judge),
            feeds.recall(booster.start(table) + forest.score(table)),
        )
    # Votes have no list ranker, so for them this one must not fall below the best part.
    floor = aucs.get(blend.anchor or "", 0) if voted else 0
    count = max(trials, key=lambda n: (not n or not trials[n][0] < floor, np.nansum(trials[n])))
    if not voted:
        open_judge = curriculum.open(held, config.ranker_rows // 8).with_negatives(count)
    blend.open_ranker = booster.grow(
        unshown.with_negatives(count), _most_trees(blend, open_judge), open_judge
    )
    blend.choices |= {
        "unshown_negatives": count,
        "trials": {str(n): np.nan_to_num(t).tolist() for n, t in trials.items()},
    }

    blend.list_ranker = None
    if lists is None or list_judge is None:
        return None
    blend.list_ranker = booster.grow(lists, _most_trees(blend, list_judge), list_judge)
    return Material(booster, lists, list_judge)


def refit_lists(material: Material, forest: Forest) -> Forest:
    """With the validation slice too, whose labels the parts had not seen when they scored it."""
    return material.booster.grow(Sample.join([material.learned, material.judge]), len(forest))


def _ranker_share(blend: "Blend", data: TrainingData) -> float:
    """Counters need many examples, while parts on pretrained vectors need few."""
    impressions = data.impressions
    if (impressions.kind == Kind.VOTE).mean() > 0.5 or impressions.timed.mean() < 0.5:
        return 0.2
    enough = blend.config.ranker_rows / max(len(impressions.item), 1)
    return float(np.clip(enough, 0.3, 0.7 if blend.config.encoder == "pretrained" else 0.5))


def _most_trees(blend: "Blend", judge: Sample) -> int:
    """Without a validation slice to stop on, a cautious number."""
    return blend.config.trees if len(judge.label) else min(blend.config.trees, 100)


def _without_idle_parts(blend: "Blend", booster: Booster, sample: Sample, judge: Sample) -> Booster:
    sample, trees = sample.first(_TRIAL_ROWS), min(_TRIAL_TREES, blend.config.trees)
    for name in [name for name in blend.parts if name != blend.anchor]:
        lean = replace(booster, unused=(*booster.unused, name))
        gain = booster.auc(booster.grow(sample, trees), judge) - lean.auc(
            lean.grow(sample, trees), judge
        )
        if not gain >= _WORTHWHILE:
            booster = lean
            del blend.parts[name]
    return booster
