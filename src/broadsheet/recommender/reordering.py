"""Category caps, diversity and exploration. They move articles within a tier, and drop none."""

import zlib

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.models.base import Context
from broadsheet.models.batch import Batch
from broadsheet.recommender.rules import FeedRules
from broadsheet.retrieval.lists import Lists
from broadsheet.signals.similarity import dot

_FEW_VIEWS = 20


def reordered(
    feeds: Lists,
    tier_ends: list[Array],
    context: Context,
    queries: Batch,
    rules: FeedRules,
    length: int,
) -> tuple[Array, Array]:
    """For the first `length` places of each feed: where its article was, and if it explores."""
    places, exploring = np.arange(len(feeds.rows)), np.zeros(len(feeds.rows), bool)
    category, ends = context.catalog.category[feeds.rows], np.column_stack(tier_ends)
    vectors = context.text.matrix if rules.diversity else np.zeros((0, 0), np.float32)
    little_seen = _little_seen(queries, feeds.rows) if rules.explore else exploring.copy()
    page = min(rules.k, len(context.catalog) + 1)
    settings = page, min(rules.category_cap or page, page), rules.diversity * 1.0
    for query, user in enumerate(queries.user.tolist()):
        own = slice(feeds.offsets[query], feeds.offsets[query + 1])
        draws = np.full(min(length, own.stop - own.start), np.inf)
        if rules.explore:
            reader = zlib.crc32(context.readers.ids.names[user].encode()) if user >= 0 else 0
            random = np.random.default_rng([rules.seed, reader])
            draws = random.random(len(draws)) / max(rules.explore, 1e-300)
        articles = feeds.rows[own], category[own], little_seen[own]
        _arrange(*articles, ends[query], vectors, draws, *settings, places[own], exploring[own])
    return places, exploring


def _little_seen(queries: Batch, rows: Array) -> Array:
    until, now = int(queries.clicks_until[0]), int(queries.time[0])
    rows, place = np.unique(rows, return_inverse=True)
    views = queries.activity.views.levels(rows, until, now)["ever"]
    clicks = queries.activity.clicks.levels(rows, until, now)["ever"]
    return np.asarray(views + clicks < _FEW_VIEWS)[place]


@kernel()
def _arrange(
    rows: Array,
    category: Array,
    little_seen: Array,
    tier_ends: Array,
    vectors: Array,
    draws: Array,
    page: int,
    cap: int,
    diversity: float,
    places: Array,
    exploring: Array,
) -> None:
    """Fills one place for each draw. A draw below 1 explores, and also says with which article."""
    origin, begin = places.copy(), 0
    left, likeness = np.ones(len(rows), np.bool_), np.zeros(len(rows))
    on_page, merit = np.zeros(len(rows), np.int64), np.empty(len(rows))
    for end in tier_ends:
        for at in range(begin, end):
            # From the rank, not the score, so that one setting means the same for every model.
            merit[at] = (1 - diversity * 0.999) * (1 - np.log1p(at - begin) / np.log1p(end - begin))
        for place in range(begin, min(end, len(draws))):
            if place % page == 0:
                on_page[:], likeness[:] = 0, 0
            allowed = np.flatnonzero(left[begin:end] & (on_page[begin:end] < cap)) + begin
            if not len(allowed):
                allowed = np.flatnonzero(left[begin:end]) + begin
            new = allowed[little_seen[allowed]]
            exploring[place] = draws[place] < 1 and len(new) > 0
            if exploring[place]:
                pick = new[int(draws[place] * len(new))]
            else:
                pick = allowed[np.argmax(merit[allowed] - diversity * likeness[allowed])]
            places[place], left[pick] = origin[pick], False
            for at in range(begin, len(rows)):
                on_page[at] += category[at] == category[pick] >= 0
            for at in range(begin, end if diversity else begin):
                likeness[at] = max(likeness[at], dot(vectors[rows[at]], vectors[rows[pick]]))
        begin = end
