"""The topics of a model or of a catalogue, as plain data."""

from typing import TYPE_CHECKING, Any

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.models.factor.topical import TopicalModel
from broadsheet.recommender.recommender import Recommender
from broadsheet.text.counts import WordCounter
from broadsheet.text.function_words import function_words

if TYPE_CHECKING:
    from broadsheet.topics.estimator import TopicModel

_UNITS = {"logit": "log-odds of a like", "rating": "rating points", "rank": "log-odds of a click"}
# A text of this many characters needs twice the share of a long one to serve as an example.
_SHORT_TEXT = 40


def model_topics(rec: Recommender, words: int = 10, examples: int = 3) -> dict[str, Any]:
    """A model's `topics`, largest first, and its training `curve`, as JSON can hold them.

    Each topic has `words`, `share`, `examples` and `liking`. That holds, for each of `groups`,
    how much higher its average reader scores a text wholly on the topic than an average text,
    in `unit`. A model without topics gives empty lists.
    """
    with rec.lock:
        parts = [rec.model, *getattr(rec.model, "parts", {}).values()]
        model = next((part for part in parts if isinstance(part, TopicalModel)), None)
        if model is None:
            return {"topics": [], "groups": [], "unit": None, "curve": [], "articles": 0}
        dull = function_words([article.full_text for article in rec.catalog.articles[:2000]])
        tops = [
            ([word for word in top if word not in dull] or top)[:words]
            for top in model.topic_words(np.arange(model.config.topics), words + len(dull))
        ]
        result = _summary(rec.catalog, model.topic_shares(), tops, examples)
        groups = model.groups.names
        liking = model.topic_vectors @ model.group_readers.T * (model.ratings.spread or 1)
        for topic in result["topics"]:
            topic["liking"] = dict(zip(groups, liking[topic["topic"]].tolist(), strict=True))
        return result | {"groups": groups, "unit": _UNITS[model.scale], "curve": model.curve}


def text_topics(
    catalog: Catalog, model: "TopicModel", counter: WordCounter, words: int = 10, examples: int = 3
) -> dict[str, Any]:
    """Fit a topic model to the articles. As `model_topics`, with `coherence` and no liking."""
    counts = counter.fit_transform(article.full_text for article in catalog.articles)
    model.fit(counts)
    shares = model.document_topics_ * (np.diff(counts.indptr)[:, None] > 0)
    result = _summary(catalog, shares, model.top_words(counter.words, words), examples)
    coherence = model.coherence(counts).tolist()
    for topic in result["topics"]:
        topic["coherence"] = coherence[topic["topic"]]
    curve = [{"sweeps": done, "log_likelihood": value} for done, value in model.history_]
    return result | {"groups": [], "unit": None, "curve": curve}


def _summary(
    catalog: Catalog, shares: Array, tops: list[list[str]], examples: int
) -> dict[str, Any]:
    rows = np.flatnonzero(catalog.listed & ~catalog.hidden & shares.any(axis=1))
    shares, articles = shares[rows], catalog.articles
    lengths = np.array([len(articles[row].full_text) for row in rows.tolist()])
    sizes, topics = shares.sum(axis=0, dtype=np.float64) / max(len(rows), 1), []
    for topic in np.argsort(-sizes, kind="stable").tolist():
        fit = shares[:, topic] * lengths / (lengths + _SHORT_TEXT)
        typical = np.flatnonzero(shares[:, topic] >= sizes[topic] if tops[topic] else [])
        best = rows[typical[np.argsort(-fit[typical], kind="stable")]]
        # Of a republished title, one copy.
        best = best[np.sort(np.unique(catalog.story[best], return_index=True)[1])][:examples]
        topics.append(
            {
                "topic": topic,
                "share": float(sizes[topic]),
                "words": tops[topic],
                "empty": not tops[topic],
                "examples": [
                    {"item": catalog.ids.names[row], "title": articles[row].headline}
                    for row in best.tolist()
                ],
                "liking": {},
            }
        )
    return {"topics": topics, "articles": len(rows)}
