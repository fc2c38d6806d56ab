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
    """The best in order, so that the rest is sorted only if it is needed."""
    # Reordering looks a whole tier ahead, so its tiers must be the same for every page.
    head = CANDIDATES if rules.reorders or rules.filters else 2 * rules.k * rules.page
    cut = np.partition(scores, -head)[-head] if len(rows) > head else -np.inf
    for compare in (np.greater_equal, np.less):
        at = compare(scores, cut).nonzero()[0]
        if rules.filters:
            at = at[rules.passing(context.catalog, rows[at])]
        at = at[np.lexsort((-rows[at], -scores[at]))]
        yield rows[at], scores[at]


def page_of(tiers: Tiers, context: Context, query: Batch, rules: FeedRules) -> list[Pick]:
    distinct = _one_copy_each(tiers, context)
    if rules.reorders:
        picks = _reordered(distinct, context, query, rules)
    else:
        picks = (
            pick for rows, scores in distinct for pick in map(Pick, rows.tolist(), scores.tolist())
        )
    last = min(rules.page * rules.k, len(context.catalog))
    return list(islice(picks, min((rules.page - 1) * rules.k, last), last))


def _one_copy_each(tiers: Tiers, context: Context) -> Tiers:
    """Long tiers come in pieces, so that no more of them is looked at than is needed."""
    seen: set[int] = set()
    for rows, scores in tiers:
        for begin in range(0, len(rows), _TIER):
            kept = []
            for at, story in enumerate(
                context.catalog.story[rows[begin : begin + _TIER]].tolist(), begin
            ):
                if story < 0 or story not in seen:
                    seen.add(story)
                    kept.append(at)
            yield rows.take(kept), scores.take(kept)


def _reordered(tiers: Tiers, context: Context, query: Batch, rules: FeedRules) -> Iterator[Pick]:
    user = int(query.user[0])
    reader = zlib.crc32(context.readers.ids.names[user].encode()) if user >= 0 else 0
    random = np.random.default_rng([rules.seed, reader])
    on_page: Counter[int] = Counter()
    placed = 0
    for rows, scores in tiers:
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
