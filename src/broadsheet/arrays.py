"""Array types, and the few operations on ragged arrays that every layer needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

_SEGMENTS_PER_PASS = 2**15


def offsets_of(lengths: Array) -> Array:
    """Where each of some consecutive segments starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(offsets: Array) -> Array:
    """The segment that each element belongs to."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def run_offsets(*columns: Array) -> Array:
    """The offsets of the runs of consecutive rows that agree in every column."""
    changes = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.append(np.flatnonzero(np.append(True, changes)), len(columns[0]))


def spans(start: Array, stop: Array) -> tuple[Array, Array]:
    """The positions in every `range(start, stop)`, end to end, and their offsets."""
    lengths = stop - start
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(start - offsets[:-1], lengths), offsets


def segment_sums(values: Array, offsets: Array) -> Array:
    """The number of true values, or the sum of the integers, in each segment."""
    sums = np.empty(len(offsets) - 1, np.int64)
    for first in range(0, len(sums), _SEGMENTS_PER_PASS):
        bounds = offsets[first : first + _SEGMENTS_PER_PASS + 1]
        running = offsets_of(values[bounds[0] : bounds[-1]])
        sums[first : first + _SEGMENTS_PER_PASS] = np.diff(running[bounds - bounds[0]])
    return sums


def grown(array: Array, rows: int, fill: float = 0) -> Array:
    """`array` if it has `rows` rows, or else a copy with room to spare."""
    if len(array) >= rows:
        return array
    shape = (max(rows, len(array) * 5 // 4), *array.shape[1:])
    larger = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    larger[: len(array)] = array
    return larger


def expect(array: Array, dtype: str, *shape: int | None) -> Array:
    """Check an array from a saved model, which may be a stranger's. None allows any length."""
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(shape)
    if not fits or any(n not in (None, size) for n, size in zip(shape, array.shape, strict=True)):
        raise ValueError(f"an array is not of type {dtype} and shape {shape}")
    return array
