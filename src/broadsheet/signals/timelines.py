"""Many growing lists of records, each in time order, in one flat array."""

from typing import Any

import numpy as np

from broadsheet.arrays import Array, expect, grown, offsets_of, owners, segment_sums
from broadsheet.compiled import kernel
from broadsheet.data.compact import taken_segments


class Timelines:
    """Key `k` owns `entries[start[k]:start[k] + length[k]]`.

    A record begins with an int64 `time` and is a whole number of 8-byte words, so that one
    kernel serves every record type. Equal times keep their order of arrival.
    """

    def __init__(self, record: np.dtype[Any]) -> None:
        self.entries = np.zeros(0, record)
        self.start = np.zeros(0, np.int64)
        self.length = np.zeros(0, np.int64)
        self._capacity = np.zeros(0, np.int64)
        self._used = 0

    def add(self, keys: Array, entries: Array) -> tuple[Array, Array]:
        """Insert entries in any order. Returns the keys touched and where each one changed."""
        if len(keys) > len(self.start):
            counts = np.bincount(keys)
            touched = np.flatnonzero(counts)
            counts = counts[touched]
        else:
            touched, counts = np.unique(keys.astype(np.int64), return_counts=True)
        self._reserve(touched, counts)
        changed = self.length[touched]
        keys = keys.astype(np.int32, copy=False)
        _insert(self._words, self.start, self.length, keys, _words(entries), touched, changed)
        return touched, changed

    def before(self, keys: Array, until: Array) -> tuple[Array, Array]:
        """The slice of `entries` that each key has strictly before its time."""
        return _before(self._words, self.start, self.length, keys.astype(np.int32), until)

    def flat(self, keys: slice = slice(None)) -> tuple[Array, Array]:
        """Every entry of some keys and its key's place among them, by key and then by time."""
        start, length = self.start[keys], self.length[keys]
        return owners(offsets_of(length)), taken_segments(self.entries, start, start + length)

    def keep(self, mask: Array) -> None:
        """Keep only some of the entries, in the order of `flat`."""
        lengths = segment_sums(mask, offsets_of(self.length))
        self.restore({"length": lengths, "words": _words(self.flat()[1][mask])})

    def clear(self, key: int) -> None:
        if key < len(self.start):
            self._words[self.start[key] : self.start[key] + self._capacity[key]] = 0
            self.length[key] = 0

    def dump(self) -> dict[str, Array]:
        return {"length": self.length, "words": _words(self.flat()[1])}

    def restore(self, saved: dict[str, Array]) -> None:
        self.entries = saved["words"].reshape(-1).view(self.entries.dtype)
        self.length = expect(saved["length"], "i8", None).copy()
        self._capacity = self.length.copy()
        self.start, self._used = offsets_of(self.length)[:-1], len(self.entries)
        # The kernels do not check bounds, and a saved file may come from anywhere.
        if self.length.min(initial=0) < 0 or self.length.sum(dtype=float) != self._used:
            raise ValueError("timeline lengths do not match their entries")

    @property
    def _words(self) -> Array:
        return _words(self.entries)

    def _reserve(self, keys: Array, extra: Array) -> None:
        count = int(keys.max(initial=-1)) + 1
        self.start, self.length = grown(self.start, count), grown(self.length, count)
        self._capacity = grown(self._capacity, count)
        needed = self.length[keys] + extra
        full = needed > self._capacity[keys]
        if not full.any():
            return
        moving = keys[full]
        self._capacity[moving] = needed[full] + self.length[moving] // 2
        source = self._words
        if self._used + self._capacity[moving].sum() > len(self.entries):
            # Repacking everything also closes the holes that earlier moves left.
            moving, self._used = np.arange(len(self.start)), 0
            self.entries = np.zeros(self._capacity.sum() * 3 // 2, self.entries.dtype)
        bounds = self._used + offsets_of(self._capacity[moving])
        _move(source, self._words, self.start[moving], bounds, self.length[moving])
        self.start[moving], self._used = bounds[:-1], int(bounds[-1])


def _words(entries: Array) -> Array:
    return entries.view(np.int64).reshape(len(entries), entries.itemsize // 8)


@kernel()
def first_at_or_after(times: Array, low: int, high: int, time: int) -> int:
    if high > low and times[high - 1] < time:
        return high  # the usual case in live use
    while low < high:
        middle = (low + high) // 2
        if times[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low


@kernel()
def _move(source: Array, target: Array, old: Array, new: Array, length: Array) -> None:
    for key in range(len(old)):
        for at in range(length[key]):
            for word in range(source.shape[1]):
                target[new[key] + at, word] = source[old[key] + at, word]


@kernel()
def _insert(
    pool: Array, start: Array, length: Array, keys: Array, new: Array, touched: Array, old: Array
) -> None:
    for at in range(len(keys)):
        for word in range(pool.shape[1]):
            pool[start[keys[at]] + length[keys[at]], word] = new[at, word]
        length[keys[at]] += 1
    times = pool[:, 0]
    for at in range(len(touched)):
        low = start[touched[at]]
        high, earliest, ordered = low + length[touched[at]], times[low + old[at]], True
        for position in range(max(low + old[at], low + 1), high):
            ordered &= times[position - 1] <= times[position]
            earliest = min(earliest, times[position])
        if not ordered:
            first = first_at_or_after(times, low, low + old[at], earliest + 1)
            tail = pool[first:high].copy()
            for rank, source in enumerate(np.argsort(tail[:, 0], kind="mergesort")):
                for word in range(pool.shape[1]):
                    pool[first + rank, word] = tail[source, word]
            old[at] = first - low


@kernel()
def _before(
    pool: Array, start: Array, length: Array, keys: Array, until: Array
) -> tuple[Array, Array]:
    low, high = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    for at, key in enumerate(keys):
        if 0 <= key < len(start):
            low[at] = start[key]
            high[at] = first_at_or_after(pool[:, 0], low[at], low[at] + length[key], until[at])
    return low, high
