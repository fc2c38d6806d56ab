"""Equal rows among many millions, in a fraction of the memory of a hash table or a join.

Hashes only narrow the search. The rows that they leave are compared in full.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.compact import blocks, is_constant

_ODD = np.uint64(0x9E3779B97F4A7C15)
_ROWS_COMPARED_AT_ONCE = 2**22
_UNSUSPECTED = 255


def repeats(columns: Sequence[Array], among: Array, *, keep_last: bool = False) -> Array:
    """Those rows of the mask `among` that equal an earlier one, or a later one if `keep_last`."""
    columns = [column for column in columns if not is_constant(column)] or columns[:1]
    hashes, filled = np.empty(np.count_nonzero(among), np.uint64), 0
    for block, hashed in _hashed(columns):
        hashed = hashed[among[block]]
        hashes[filled : filled + len(hashed)] = hashed
        filled += len(hashed)
    hashes.sort()
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    del hashes
    if not len(repeated):
        return np.zeros(0, np.int64)
    sieve, parts = _Sieve(repeated), min(2 * len(repeated) // _ROWS_COMPARED_AT_ONCE + 1, 250)
    part_of = np.full(len(among), _UNSUSPECTED, np.uint8)
    for block, hashed in _hashed(columns):
        suspects = np.flatnonzero(sieve.passes(hashed) & among[block])
        part_of[block][suspects] = hashed[suspects] % np.uint64(parts)
    found = []
    for part in range(parts):
        rows = np.flatnonzero(part_of == part)
        values = pl.DataFrame([_bits(column[rows]) for column in columns], orient="col").to_struct()
        distinct = values.is_last_distinct() if keep_last else values.is_first_distinct()
        found.append(rows[~distinct.to_numpy()])
    return np.concatenate(found)


def possible_matches(columns: Sequence[Array], among: Array, wanted: Sequence[Array]) -> Array:
    """The rows of the mask `among` that equal a row of `wanted`, and a few others."""
    sieve = _Sieve(_hash(wanted))
    found = [
        np.flatnonzero(sieve.passes(hashed) & among[block]) + block.start
        for block, hashed in _hashed(columns)
    ]
    return np.concatenate(found)


class _Sieve:
    """Passes the given hashes, and about one in fifty of the others."""

    def __init__(self, hashes: Array) -> None:
        bits = min(len(hashes).bit_length() + 5, 28)
        self._shift, self._holes = np.uint64(64 - bits), np.zeros(2**bits, bool)
        self._holes[self._places(hashes)] = True

    def passes(self, hashes: Array) -> Array:
        return self._holes.take(self._places(hashes))

    def _places(self, hashes: Array) -> Array:
        return (hashes >> self._shift).view(np.int64)


def _hashed(columns: Sequence[Array]) -> Iterator[tuple[slice, Array]]:
    for block in blocks(len(columns[0])):
        yield block, _hash([column[block] for column in columns])


def _hash(columns: Sequence[Array]) -> Array:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= _bits(column)
        hashes *= _ODD
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _bits(column: Array) -> Array:
    return column.view(f"u{column.itemsize}")
