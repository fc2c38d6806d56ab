"""Long columns that take no more room than their values need.

A constant column is one value with a stride of zero. It reads like any array, but NumPy's indexing
and joining would write it out in full, so they go through the functions here.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from broadsheet.arrays import Array, offsets_of, spans

# Temporaries of this many values stay in the processor's cache.
BLOCK = 2**18


def constant(value: Any, length: int, dtype: DTypeLike) -> Array:
    return np.broadcast_to(np.array(value, dtype), length)


def is_constant(column: Array) -> bool:
    return column.strides == (0,) and len(column) > 0


def squeezed(column: Array) -> Array:
    """The column as a constant, if it is one."""
    if not len(column) or is_constant(column):
        return column
    bits = column.view(f"u{column.itemsize}")
    return constant(column[0], len(column), column.dtype) if bits.min() == bits.max() else column


def taken(column: Array, index: Array | slice) -> Array:
    """`column[index]`, without the copy in int64 that NumPy makes of a narrower index."""
    if isinstance(index, slice):
        return column[index]
    if is_constant(column):
        count = int(np.count_nonzero(index)) if index.dtype == bool else len(index)
        return constant(column[0], count, column.dtype)
    if index.dtype == bool or len(index) <= BLOCK:
        return column[index]
    values = np.empty(len(index), column.dtype)
    for block in blocks(len(index)):
        values[block] = column[index[block]]
    return values


def taken_segments(column: Array, start: Array, stop: Array) -> Array:
    """Every `column[start:stop]`, end to end, without an index as long as the result."""
    offsets = offsets_of(stop - start)
    if is_constant(column) and offsets[-1] > BLOCK:
        return np.broadcast_to(column[:1], offsets[-1])
    values = np.empty(offsets[-1], column.dtype)
    for segments, elements in segment_blocks(offsets):
        values[elements] = column[spans(start[segments], stop[segments])[0]]
    return values


def renumber(column: Array, numbers: Array) -> Array:
    """`numbers[column]`, where -1 stays -1. It overwrites the column, unless that is constant."""
    numbers = np.append(numbers, -1).astype(column.dtype)
    if is_constant(column):
        return constant(numbers[column[0]], len(column), column.dtype)
    for block in blocks(len(column)):
        column[block] = numbers.take(column[block])
    return column


def counted(column: Array, size: int) -> Array:
    """How often each number below `size` occurs. -1 is left out."""
    counts, step = np.zeros(size + 1, np.int64), max(BLOCK, size)
    for start in range(0, len(column), step):
        counts += np.bincount(column[start : start + step] + 1, minlength=size + 1)
    return counts[1:]


def joined(columns: Sequence[Array]) -> Array:
    filled = [column for column in columns if len(column)] or columns[:1]
    if len(filled) == 1:
        return filled[0]
    if all(map(is_constant, filled)) and len({column[:1].tobytes() for column in filled}) == 1:
        return constant(filled[0][0], sum(map(len, filled)), filled[0].dtype)
    # Left to itself, NumPy would drop the padding of records.
    return np.concatenate(filled, dtype=filled[0].dtype if filled[0].dtype.names else None)


def blocks(length: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK, length)) for start in range(0, length, BLOCK))


def segment_blocks(offsets: Array) -> Iterator[tuple[slice, slice]]:
    """Runs of whole segments with about `BLOCK` elements: the segments, and their elements."""
    first = 0
    while first < len(offsets) - 1:
        last = max(first + 1, int(np.searchsorted(offsets, offsets[first] + BLOCK, "right")) - 1)
        yield slice(first, last), slice(int(offsets[first]), int(offsets[last]))
        first = last


class Growing:
    """A column that arrives in parts. It grows in place, where joining needs the room twice."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._bytes = bytearray()
        self._repeats = 0  # while all values are equal, `_bytes` has the one, and this its count

    def __len__(self) -> int:
        return self._repeats or len(self._bytes) // self._dtype.itemsize

    def add(self, values: Array) -> None:
        values = np.asarray(values, self._dtype)
        if not len(values):
            return
        if self._repeats or not self._bytes:
            first = bytearray(values[:1].tobytes())
            if is_constant(squeezed(values)) and first == (self._bytes or first):
                self._bytes, self._repeats = first, self._repeats + len(values)
                return
            self._bytes, self._repeats = self._bytes * self._repeats, 0
        self._bytes += np.ascontiguousarray(values).data

    def finish(self) -> Array:
        values = np.frombuffer(self._bytes, self._dtype)
        self._bytes = bytearray()
        return np.broadcast_to(values, self._repeats) if self._repeats else values


def written_out(column: Array) -> Array:
    """An ordinary array, as compiled code expects."""
    return column if column.flags.writeable else column.copy()
