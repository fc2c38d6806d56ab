"""Turning scores into a feed.

A feed is one fixed sequence for a query: filters take from it and pages cut it, so neither
changes the order.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from broadsheet.arrays import Array
from broadsheet.models.base import Context, Model
from broadsheet.models.batch import Batch
from broadsheet.recommender.rules import FeedRules
from broadsheet.retrieval.candidates import CANDIDATES

_TIER = 2000
_FEW_VIEWS = 20

Tiers = Iterator[tuple[Array, Array]]


class Pick(NamedTuple):
    row: int
    score: float
    exploring: bool = False


def ranked_tiers(model: Model[Any], query: Batch, eligible: Array, rules: FeedRules) -> Tiers:
    """Rows and scores, best first: the retrieved, and then, if asked for, the rest by age."""
    catalog = model.context.catalog
    if model.exhaustive:
        yield from sorted_tiers(
            model.context, eligible, model.score(query.with_items(eligible)), rules
        )
        return
    retrieved = model.retrieve(query, eligible)
    yield from sorted_tiers(
        model.context, retrieved, model.score(query.with_items(retrieved)), rules
    )
    rest = np.setdiff1d(eligible, retrieved, assume_unique=True)
    freshness = model.context.retriever.freshness(query.activity, rest, int(query.clicks_until[0]))
    rest = rest[np.argsort(freshness, kind="stable")[::-1]]
    for at in range(0, len(rest), _TIER):
        rows = rest[at : at + _TIER]
        if len(rows := rows[rules.passing(catalog, rows)]):
            yield from sorted_tiers(model.context, rows, model.score(query.with_items(rows)), rules)


def sorted_tiers(context: Context, rows: Array, scores: Array, rules: FeedRules) -> Tiers:
    """The best few hundred in order, so that the rest is sorted only if it is needed."""
    cut = np.partition(scores, -CANDIDATES)[-CANDIDATES] if len(rows) > CANDIDATES else -np.inf
    for tier in (scores >= cut, scores < cut):
        at = np.flatnonzero(tier)
        at = at[rules.passing(context.catalog, rows[at])]
        at = at[np.lexsort((-rows[at], -scores[at]))]
        yield rows[at], scores[at]


def page_of(tiers: Tiers, context: Context, query: Batch, rules: FeedRules) -> list[Pick]:
    distinct = _one_copy_each(tiers, context)
    if rules.category_cap or rules.diversity or rules.explore:
        picks = _reordered(distinct, context, query, rules)
    else:
        picks = (Pick(int(r), float(s)) for tier in distinct for r, s in zip(*tier, strict=True))
    last = min(rules.page * rules.k, len(context.catalog))
    return list(islice(picks, min((rules.page - 1) * rules.k, last), last))


def _one_copy_each(tiers: Tiers, context: Context) -> Tiers:
    seen = np.zeros(0, np.int64)
    for rows, scores in tiers:
        story = context.catalog.story[rows]
        stories, first = np.unique(np.where(story < 0, -1 - rows, story), return_index=True)
        keep = np.sort(first[~np.isin(stories, seen)] if len(seen) else first)
        yield rows[keep], scores[keep]
        seen = np.concatenate([seen, stories])


def _reordered(tiers: Tiers, context: Context, query: Batch, rules: FeedRules) -> Iterator[Pick]:
    user = int(query.user[0])
    reader = zlib.crc32(context.readers.ids.names[user].encode()) if user >= 0 else 0
    random = np.random.default_rng([rules.seed, reader])
    on_page: Counter[int] = Counter()
    placed = 0
    for tier_rows, tier_scores in tiers:
        for begin in range(0, len(tier_rows), _TIER):
            rows, scores = tier_rows[begin : begin + _TIER], tier_scores[begin : begin + _TIER]
            category = context.catalog.category[rows]
            # From the rank, not the score, so that one setting means the same for every model.
            merit = 1 - np.log1p(np.arange(len(rows))) / np.log1p(len(rows))
            vectors = context.text.matrix[rows] if rules.diversity else np.zeros((len(rows), 0))
            little_seen = _little_seen(query, rows)
            left, likeness = np.ones(len(rows), bool), np.zeros(len(rows))
            for _ in range(len(rows)):
                if placed % rules.k == 0:
                    on_page.clear()
                    likeness[:] = 0
                cap = rules.category_cap or rules.k
                full = [row for row, count in on_page.items() if count >= cap and row >= 0]
                allowed = left & ~np.isin(category, full)
                allowed = allowed if allowed.any() else left
                new = np.flatnonzero(allowed & little_seen)
                exploring = random.random() < rules.explore and len(new) > 0
                value = (1 - rules.diversity * 0.999) * merit - rules.diversity * likeness
                at = random.choice(new) if exploring else np.where(allowed, value, -np.inf).argmax()
                yield Pick(int(rows[at]), float(scores[at]), exploring)
                left[at], placed = False, placed + 1
                on_page[int(category[at])] += 1
                likeness = np.maximum(likeness, vectors @ vectors[at])


def _little_seen(query: Batch, rows: Array) -> Array:
    until, now = int(query.clicks_until[0]), int(query.time[0])
    views = query.activity.views.levels(rows, until, now)["ever"]
    clicks = query.activity.clicks.levels(rows, until, now)["ever"]
    return np.asarray(views + clicks < _FEW_VIEWS)
