"""Exact search for the largest dot products, in blocks that stay in the processor's cache.

No table of all products is made. The result is the same for a target alone as among others.
"""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.retrieval.eligibility import Barred
from broadsheet.retrieval.leaders import Counts, Leaders, offer
from broadsheet.retrieval.lists import Lists
from broadsheet.topics.lanes import (
    LANES,
    aligned,
    count_at_most,
    inlined,
    load,
    loop,
    maximum,
    prefetch,
    spread,
    store,
    total,
)
from broadsheet.topics.threads import team, thread_count

# Four targets by sixteen rows are as many sums as a core can have under way.
_TARGETS, _ROWS = 4, 2 * LANES
_BLOCK_FLOATS = 6144
_MANY_TARGETS, _ROWS_PER_SCAN, _FLOATS_PER_LINE = 12, 256, 16
# A block's sums are rounded otherwise than `product`, so they only say which products to take.
_ROUNDING = np.float32(1e-4)


def best_products(
    vectors: Array, rows: Array, targets: Array, count: Counts, barred: Barred
) -> Lists:
    """For each target, the `count` best `rows` of `vectors` that are not barred, best first."""
    leaders = Leaders.empty(np.minimum(count, np.full(len(targets), len(rows))))
    targets, width = np.ascontiguousarray(targets, np.float32), vectors.shape[1]
    if len(targets) < _MANY_TARGETS:
        _scan_rows(vectors, rows, targets, leaders, barred, np.empty(_ROWS_PER_SCAN, np.float32))
        return leaders.lists()
    groups = np.resize(targets, (-(-len(targets) // _TARGETS), _TARGETS, width))
    groups = np.ascontiguousarray(groups.transpose(0, 2, 1))
    threads = min(thread_count(None, len(rows) * len(targets) // 100), len(groups))
    cuts = np.linspace(0, len(groups), threads + 1).astype(int)

    def scan(thread: int) -> None:
        block = aligned(max(_BLOCK_FLOATS // (width * _ROWS), 4), width, _ROWS)
        mine, sums = (cuts[thread], cuts[thread + 1]), aligned(_TARGETS, _ROWS)
        _scan_blocks(vectors, rows, targets, leaders, barred, groups, mine, block, sums)

    with team(threads) as run:
        run(scan)
    return leaders.lists()


@inlined
def product(vectors: Array, row: int, targets: Array, target: int) -> float:
    """Both arrays are contiguous, and equally wide."""
    width = vectors.shape[1]
    left, right, at = target * width, row * width, 0
    even = odd = spread(0)
    while at + 2 * LANES <= width:
        even += load(targets, left + at) * load(vectors, right + at)
        odd += load(targets, left + at + LANES) * load(vectors, right + at + LANES)
        at += 2 * LANES
    if at + LANES <= width:
        even += load(targets, left + at) * load(vectors, right + at)
        at += LANES
    value = total(even + odd)
    while at < width:
        value += targets[target, at] * vectors[row, at]
        at += 1
    return value  # type: ignore[no-any-return]


@inlined
def fetch(vectors: Array, row: int) -> None:
    """Ask for a row that will soon be read."""
    for at in range(0, vectors.shape[1], _FLOATS_PER_LINE):
        prefetch(vectors, row * vectors.shape[1] + at)


@loop
def _scan_rows(
    vectors: Array, rows: Array, targets: Array, leaders: Leaders, barred: Barred, values: Array
) -> None:
    # From the end: the newest tend to be the best, and then few others are offered.
    for stop in range(len(rows), 0, -len(values)):
        some = rows[max(stop - len(values), 0) : stop]
        for target in range(len(targets)):
            _products(vectors, some, targets, target, values)
            for at in range(0, len(some), LANES):
                if count_at_most(leaders.floors[target], load(values, at)):
                    for place in range(at, min(at + LANES, len(some))):
                        if values[place] >= leaders.floors[target]:
                            offer(leaders, barred, target, some[place], values[place])


@loop
def _products(vectors: Array, rows: Array, targets: Array, target: int, values: Array) -> None:
    for at, row in enumerate(rows):
        values[at] = product(vectors, row, targets, target)


@loop
def _scan_blocks(
    vectors: Array,
    rows: Array,
    targets: Array,
    leaders: Leaders,
    barred: Barred,
    groups: Array,
    mine: tuple[int, int],
    block: Array,
    sums: Array,
) -> None:
    """`groups` holds the targets in fours, and `block` rows in sixteens, each axis by axis."""
    last = len(targets) - 1
    for stop in range(len(rows), 0, -len(block) * _ROWS):
        some = rows[max(stop - len(block) * _ROWS, 0) : stop]
        for at, row in enumerate(some):
            for axis in range(vectors.shape[1]):
                block[at // _ROWS, axis, at % _ROWS] = vectors[row, axis]
        for group in range(mine[0], mine[1]):
            first = group * _TARGETS
            for panel in range(-(-len(some) // _ROWS)):
                floors = (
                    _lowered(leaders.floors[first]),
                    _lowered(leaders.floors[min(first + 1, last)]),
                    _lowered(leaders.floors[min(first + 2, last)]),
                    _lowered(leaders.floors[min(first + 3, last)]),
                )
                if not _any_reaches(groups[group], block[panel], floors, sums):
                    continue
                for target in range(first, min(first + _TARGETS, last + 1)):
                    for half in range(0, _ROWS, LANES):
                        floor, place = floors[target - first], (target - first) * _ROWS + half
                        if count_at_most(floor, load(sums, place)):
                            for lane, row in enumerate(some[panel * _ROWS + half :][:LANES]):
                                if sums[target - first, half + lane] >= floor:
                                    value = product(vectors, row, targets, target)
                                    offer(leaders, barred, target, row, value)


@inlined
def _lowered(floor: float) -> float:
    return floor - _ROUNDING * (np.float32(1) + abs(floor))  # type: ignore[return-value]


@inlined
def _any_reaches(group: Array, panel: Array, floors: tuple[float, ...], sums: Array) -> bool:
    """Whether a product reaches its target's floor. If so, they are all left in `sums`."""
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread(0)
    for axis in range(len(panel)):
        left, right = load(panel, axis * _ROWS), load(panel, axis * _ROWS + LANES)
        a0, a1 = a0 + group[axis, 0] * left, a1 + group[axis, 0] * right
        b0, b1 = b0 + group[axis, 1] * left, b1 + group[axis, 1] * right
        c0, c1 = c0 + group[axis, 2] * left, c1 + group[axis, 2] * right
        d0, d1 = d0 + group[axis, 3] * left, d1 + group[axis, 3] * right
    reached = count_at_most(floors[0], maximum(a0, a1)) + count_at_most(floors[1], maximum(b0, b1))
    reached += count_at_most(floors[2], maximum(c0, c1)) + count_at_most(floors[3], maximum(d0, d1))
    if reached:
        for at, vector in enumerate((a0, a1, b0, b1, c0, c1, d0, d1)):
            store(sums, at * LANES, vector)
    return bool(reached)
