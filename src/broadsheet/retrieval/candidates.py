"""The candidates for a feed: trending, fresh, and near each of the reader's interests."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.clock import END_OF_TIME, NO_TIME
from broadsheet.data.history import History
from broadsheet.retrieval.eligibility import Barred
from broadsheet.retrieval.lists import Lists
from broadsheet.retrieval.nearest import NearestTexts
from broadsheet.signals.activity import Activity
from broadsheet.signals.similarity import dot

CANDIDATES = 500
_TRENDING, _POPULAR, _SHOWN, _FRESH = 100, 50, 70, 80
_INTERESTS, _CLICKS = 4, 50
# A chart is longer than the places it fills, for the readers who have read its top.
_SPARE = 200


class Retriever:
    """For one moment. What is the same for every reader is worked out once."""

    def __init__(
        self, nearest: NearestTexts, activity: Activity, eligible: Array, now: int, until: int
    ) -> None:
        self._nearest, self._eligible = nearest, eligible.astype(np.int32, copy=False)
        self._catalog = nearest.text.catalog
        clicked = eligible[activity.clicks.has_events(eligible)]
        levels = activity.clicks.levels(clicked, until, now)
        # After a quiet spell every fast count is zero, so the slower ones break its ties.
        trending = levels["1h"] + 0.1 * levels["6h"] + 0.001 * levels["48h"]
        popular = levels["48h"] + 0.001 * levels["ever"]
        shown = eligible[activity.views.has_events(eligible)]
        views = activity.views.levels(shown, until, now)["1h"]
        limit = np.full(len(eligible), until)
        self._born = _born(
            self._catalog.facts,
            self._eligible,
            activity.views.first(eligible, limit),
            activity.clicks.first(eligible, limit),
            nearest.text.training_rows,
        )
        self._popular = clicked[_best(popular, CANDIDATES + _SPARE, above=0)]
        self._charts = [
            (clicked[_best(trending, _TRENDING + _SPARE, above=0)], _TRENDING),
            (self._popular[: _POPULAR + _SPARE], _POPULAR),
            (shown[_best(views, _SHOWN + _SPARE, above=0)], _SHOWN),
            (eligible[_best(self._born, _FRESH + _SPARE, above=NO_TIME)], _FRESH),
        ]

    def retrieve(self, history: History, read: Lists) -> Lists:
        """For each history, up to `CANDIDATES` eligible rows, of no story that was `read`."""
        barred = Barred.of(self._catalog, read)

        def unread(chart: Array, places: int) -> Lists:
            return barred.removed_from(Lists.of(chart).repeated(read.queries)).cut(0, places)

        chosen = self._merged(*(unread(chart, places) for chart, places in self._charts))
        near = self._near(history, read, CANDIDATES - chosen.lengths)
        return self._merged(chosen, near, unread(self._popular, CANDIDATES))

    def newest_first(self) -> Array:
        """The eligible rows."""
        return np.asarray(self._eligible[np.argsort(self._born, kind="stable")[::-1]])

    def _near(self, history: History, read: Lists, room: Array) -> Lists:
        """A reader's interests share the room evenly."""
        entries, offsets = history.latest(_CLICKS, liked=True)
        interests, reader = _interests(self._nearest.text.matrix, entries["item"].copy(), offsets)
        ends = np.searchsorted(reader, np.arange(len(offsets)))
        shares = room[reader] // np.diff(ends)[reader]
        barred = Barred.of(self._catalog, read.only(reader))
        found = self._nearest.rough(interests, self._eligible, shares, barred)
        return found._replace(offsets=found.offsets[ends])

    def _merged(self, *parts: Lists) -> Lists:
        return Lists.of(*_merged(parts, len(self._catalog), CANDIDATES))


@kernel()
def _interests(vectors: Array, liked: Array, offsets: Array) -> tuple[Array, Array]:
    """The centres of a few clusters of each history, and whose they are.

    The first is seeded by the newest click, and each other by the click that covers most besides.
    """
    centres = np.zeros((_INTERESTS * (len(offsets) - 1), vectors.shape[1]), np.float32)
    reader, found = np.empty(len(centres), np.int64), 0
    for query in range(len(offsets) - 1):
        clicks = liked[offsets[query] : offsets[query + 1]]
        likeness = np.empty((len(clicks), len(clicks)), np.float32)
        for one, row in enumerate(clicks):
            for other in range(one + 1):
                likeness[one, other] = dot(vectors[row], vectors[clicks[other]])
                likeness[other, one] = likeness[one, other]
        covered, cluster = np.full(len(clicks), -np.inf, np.float32), np.zeros_like(clicks)
        seed = len(clicks) - 1
        for number in range(min(_INTERESTS, len(clicks))):
            most = 0.0
            for one in range(len(clicks)):
                if likeness[seed, one] > covered[one]:
                    covered[one], cluster[one] = likeness[seed, one], number
            for one in range(len(clicks)):
                gain = 0.0
                for other in range(len(clicks)):
                    gain += max(likeness[one, other] - covered[other], 0)
                if gain > most:
                    most, seed = gain, one
        for number in range(_INTERESTS):
            for one, row in enumerate(clicks):
                if cluster[one] == number:
                    for axis in range(vectors.shape[1]):
                        centres[found, axis] += vectors[row, axis]
            reader[found] = query
            found += centres[found].any()
    return centres[:found], reader[:found]


@kernel()
def _merged(parts: tuple[Lists, ...], articles: int, most: int) -> tuple[Array, Array]:
    """For each query, the first distinct rows of its list in each part."""
    offsets, taken = np.zeros_like(parts[0].offsets), np.zeros(articles, np.bool_)
    rows, count = np.empty(most * (len(offsets) - 1), np.int32), 0
    for query in range(len(offsets) - 1):
        for part in parts:
            for row in part.rows[part.offsets[query] : part.offsets[query + 1]]:
                if count - offsets[query] < most and not taken[row]:
                    rows[count], taken[row], count = row, True, count + 1
        for row in rows[offsets[query] : count]:
            taken[row] = False
        offsets[query + 1] = count
    return rows[:count], offsets


@kernel()
def _born(facts: Array, items: Array, shown: Array, clicked: Array, trained: int) -> Array:
    """When each was published, or else first shown or clicked; NO_TIME if not yet."""
    born = np.empty(len(items), np.int64)
    for at, item in enumerate(items):
        published, first = facts[item]["published"], min(shown[at], clicked[at])
        # What arrived after training and has not been seen is newest, in its order of arrival.
        unseen = END_OF_TIME + item if item >= trained else NO_TIME
        born[at] = published if published != NO_TIME else unseen if first == END_OF_TIME else first
    return born


def _best(values: Array, count: int, above: float) -> Array:
    """The positions of the largest values above a floor, best first."""
    top = np.flatnonzero(values > above)
    if len(top) > count:
        top = top[np.argpartition(values[top], -count)[-count:]]
    return top[np.argsort(values[top], kind="stable")[::-1]]
