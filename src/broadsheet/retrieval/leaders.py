"""Keeping each query's best articles so far, whatever finds them.

A score and a row share one integer, whose order is by score and then by row. So of equals the
newest wins, and the result does not depend on the order in which articles were offered.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.retrieval.eligibility import Barred, is_barred
from broadsheet.retrieval.lists import Lists
from broadsheet.topics.lanes import inlined

Counts: TypeAlias = Array | int  # for each query, or for all; at least 1

_VACANT = -(2**63)


class Leaders(NamedTuple):
    """Query `q` has a heap in `heaps[offsets[q]:offsets[q + 1]]`, with its worst on top."""

    heaps: Array
    offsets: Array
    floors: Array  # a lower score need not be offered

    @classmethod
    def empty(cls, counts: Array) -> "Leaders":
        return cls(*_empty(counts))

    def lists(self) -> Lists:
        """Best first. It uses up the heaps."""
        return Lists(*_drained(self.heaps, self.offsets))


def best_scored(lists: Lists, count: Counts, barred: Barred) -> Lists:
    """The `count` best of each list that are not barred, best first."""
    leaders = Leaders.empty(np.minimum(lists.lengths, count))
    _offer_all(leaders, barred, lists)
    return leaders.lists()


@inlined
def entry_of(score: float, row: int) -> int:
    bits = np.float32(score + np.float32(0)).view(np.int32)  # the sum turns -0 into 0
    return np.int64(bits ^ 0x7FFFFFFF if bits < 0 else bits) << 32 | row  # type: ignore[return-value]


@inlined
def score_of(entry: int) -> float:
    bits = entry >> 32
    return np.int32(bits ^ 0x7FFFFFFF if bits < 0 else bits).view(np.float32)  # type: ignore[return-value]


@inlined
def row_of(entry: int) -> int:
    return entry & 0xFFFFFFFF


@inlined
def offer(leaders: Leaders, barred: Barred, query: int, row: int, score: float) -> None:
    heaps, top, entry = leaders.heaps, leaders.offsets[query], entry_of(score, row)
    if entry > heaps[top] and not is_barred(barred, query, row):
        _replace_top(heaps, top, leaders.offsets[query + 1] - top, entry)
        if heaps[top] != _VACANT:
            leaders.floors[query] = score_of(heaps[top])


@inlined
def _replace_top(heaps: Array, top: int, size: int, entry: int) -> None:
    at, child = 0, 1
    while child < size:
        child += heaps[top + min(child + 1, size - 1)] < heaps[top + child]
        if heaps[top + child] >= entry:
            break
        heaps[top + at], at, child = heaps[top + child], child, 2 * child + 1
    heaps[top + at] = entry


@kernel()
def _empty(counts: Array) -> tuple[Array, Array, Array]:
    offsets = np.zeros(len(counts) + 1, np.int64)
    for query, count in enumerate(counts):
        offsets[query + 1] = offsets[query] + max(count, 1)
    return np.full(offsets[-1], _VACANT), offsets, np.full(len(counts), -np.inf, np.float32)


@kernel()
def _offer_all(leaders: Leaders, barred: Barred, lists: Lists) -> None:
    for query in range(len(leaders.floors)):
        for at in range(lists.offsets[query + 1] - 1, lists.offsets[query] - 1, -1):
            if lists.scores[at] >= leaders.floors[query]:
                offer(leaders, barred, query, lists.rows[at], lists.scores[at])


@kernel()
def _drained(heaps: Array, offsets: Array) -> tuple[Array, Array, Array]:
    rows, scores = np.empty(len(heaps), np.int32), np.empty(len(heaps), np.float32)
    ends, count = np.zeros_like(offsets), 0
    for query in range(len(offsets) - 1):
        top = offsets[query]
        for size in range(offsets[query + 1] - top - 1, 0, -1):
            worst = heaps[top]
            _replace_top(heaps, top, size, heaps[top + size])
            heaps[top + size] = worst
        for entry in heaps[top : offsets[query + 1]]:
            if entry != _VACANT:
                rows[count], scores[count] = row_of(entry), score_of(entry)
                count += 1
        ends[query + 1] = count
    return rows[:count], ends, scores[:count]
