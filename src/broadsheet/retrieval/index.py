"""Approximate search by walking links between like articles. It needs no USearch."""

import heapq
import math
from typing import Any

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.retrieval.eligibility import Barred
from broadsheet.retrieval.exact import best_products, fetch, product
from broadsheet.retrieval.leaders import (
    Counts,
    Leaders,
    best_scored,
    entry_of,
    offer,
    row_of,
    score_of,
)
from broadsheet.retrieval.lists import Lists
from broadsheet.topics.lanes import prefetch

# A walk visits about so many articles for each that it keeps, each at some scanned rows' cost.
_VISITS_PER_FIND, _ROWS_PER_VISIT = 13, 2
_LEAST_BREADTH = 300


class Index:
    """The links never change. Articles that came or `changed` since are searched exactly."""

    def __init__(self, links: Array, changed: Array | None = None) -> None:
        self.links = links
        self.changed = np.zeros(0, np.int32) if changed is None else changed

    def __deepcopy__(self, memo: object) -> "Index":
        return Index(self.links, self.changed)

    @property
    def breadth(self) -> int:
        """How many to search for, so that nearly all of the nearest 100 are among them."""
        return max(_LEAST_BREADTH, 3 * math.isqrt(len(self.links)) // 2)

    def refresh(self, rows: Array) -> None:
        self.changed = np.union1d(self.changed, rows[rows < len(self.links)]).astype(np.int32)

    def wins(self, rows: Array) -> bool:
        """Whether a walk is likely to beat a scan. It also has to pass what is not eligible."""
        linked = int(np.searchsorted(rows, np.int32(len(self.links))))
        visits = _VISITS_PER_FIND * self.breadth * len(self.links) / max(linked, 1)
        return _ROWS_PER_VISIT * (visits + self._starts) < linked - len(self.changed)

    def search(
        self, vectors: Array, rows: Array, targets: Array, count: Counts, barred: Barred
    ) -> Lists:
        """Like `best_products`, for ascending `rows`. A larger `count` also finds better."""
        targets, counts = np.ascontiguousarray(targets, np.float32), np.full(len(targets), count)
        linked, leaders = np.searchsorted(rows, np.int32(len(self.links))), Leaders.empty(counts)
        stride, budget = len(self.links) // self._starts, int(linked // _ROWS_PER_VISIT)
        lost = _walk(self.links, vectors, rows[:linked], targets, leaders, barred, stride, budget)
        found, unlinked = leaders.lists(), rows[linked:]
        if len(self.changed):
            places = np.searchsorted(rows, self.changed)
            eligible = self.changed[rows.take(places, mode="clip") == self.changed]
            unlinked = np.concatenate([eligible, unlinked])
        if len(unlinked):
            # The walk scores by today's vectors, but its links do not lead to an edited article.
            found = found.where(~np.isin(found.rows, self.changed))
            scanned = best_products(vectors, unlinked, targets, counts, barred)
            found = best_scored(found.then(scanned), count, barred)
        if len(again := np.flatnonzero(lost | (found.lengths < count))):
            exact = best_products(vectors, rows, targets, count, barred)
            found = found.replacing(again, exact.only(again))
        return found

    def dump(self) -> dict[str, Any]:
        return {"links": self.links, "changed": self.changed}

    @classmethod
    def restore(cls, saved: dict[str, Any], articles: int) -> "Index":
        links, changed = saved["links"], saved["changed"]
        # The walk checks no bounds, and a saved model may come from anywhere.
        if not (
            (links.dtype, links.ndim, changed.dtype, changed.ndim) == ("i4", 2, "i4", 1)
            and 0 < len(links) <= articles
            and -1 <= links.min() <= links.max() < len(links)
        ):
            raise ValueError("the index does not match the articles")
        return cls(links, np.unique(changed))

    @property
    def _starts(self) -> int:
        """A walk sets out from so many articles, evenly spread."""
        return math.isqrt(len(self.links))


@kernel()
def _walk(
    links: Array,
    vectors: Array,
    rows: Array,
    targets: Array,
    leaders: Leaders,
    barred: Barred,
    stride: int,
    budget: int,
) -> Array:
    """Best first, through any article, until none in reach beats the worst that is kept.

    Returns which walks gave up, as when all that is eligible lies far from the target.
    """
    lost, width = np.zeros(len(targets), np.bool_), vectors.shape[1]
    for target in range(len(targets)):
        seen, visits = np.zeros(len(links), np.bool_), 0
        ahead = np.zeros(max(len(links) // stride + 1, links.shape[1]), np.int32)
        frontier, count = [0][:0], 0
        for row in range(0, len(links), stride):
            ahead[count], seen[row], count = row, True, count + 1
        while True:
            for at in range(count):
                if at + 1 < count:
                    fetch(vectors, ahead[at + 1])
                row = ahead[at]
                value = product(vectors, row, targets, target)
                if value >= leaders.floors[target]:
                    heapq.heappush(frontier, -entry_of(value, row))
                    if _holds(rows, len(links), row):
                        offer(leaders, barred, target, row, value)
            visits += count
            lost[target] = visits > budget
            if lost[target] or not frontier or score_of(-frontier[0]) < leaders.floors[target]:
                break
            count = 0
            for row in links[row_of(-heapq.heappop(frontier))]:
                if row >= 0 and not seen[row]:
                    prefetch(vectors, row * width)
                    ahead[count], seen[row], count = row, True, count + 1
    return lost


@kernel()
def _holds(rows: Array, limit: int, row: int) -> bool:
    """For distinct `rows` below `limit`, in order: the few that are missing bound the search."""
    near = rows[max(row - (limit - len(rows)), 0) : row + 1]
    place = np.searchsorted(near, row)
    return bool(place < len(near) and near[place] == row)
