"""Decayed event counts that can be read as they stood at any moment.

Each event stores the running counts just after it. Reading is then one binary search and one
decay, so nothing later can leak in, and replay needs no ordered pass.
"""

from typing import NamedTuple

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.clock import END_OF_TIME, HOUR, MINUTE, NO_TIME
from broadsheet.signals.timelines import Timelines, first_at_or_after

# An event's weight falls to 1/e over each span. `decays` relies on these very values.
SPANS = {
    "2m": 2 * MINUTE,
    "10m": 10 * MINUTE,
    "1h": HOUR,
    "6h": 6 * HOUR,
    "48h": 48 * HOUR,
    "ever": np.inf,
}
_WIDTH = len(SPANS)
_COUNT = np.dtype([("time", "i8"), ("levels", "f4", _WIDTH)])


class Reading(NamedTuple):
    levels: Array  # one column per span
    last: Array  # the time of the newest event, or NO_TIME


class Counter:
    def __init__(self) -> None:
        self.timelines = Timelines(_COUNT)

    def add(self, keys: Array, times: Array, weights: Array | float = 1.0) -> None:
        if not len(keys):
            return
        entries = np.zeros(len(keys), _COUNT)
        entries["time"], entries["levels"][:, 0], entries["levels"][:, 1] = times, np.nan, weights
        lines = self.timelines
        touched, changed = lines.add(keys, entries)
        _accumulate(lines.entries, lines.start[touched], lines.length[touched], changed)

    def add_levels(self, keys: Array, times: Array, levels: Array) -> None:
        """One entry for each key, which stands for many events up to its time."""
        self.add(keys, times, 0.0)
        first = self.timelines.before(keys, times)[1]
        stop = (self.timelines.start + self.timelines.length)[keys]
        _raise(self.timelines.entries, first, stop, np.ascontiguousarray(levels))

    def read(self, keys: Array, until: Array, now: Array) -> Reading:
        """For each key, the events strictly before `until`, decayed to `now`."""
        lines, keys = self.timelines, keys.astype(np.int32, copy=False)
        return Reading(*_read(lines.entries, lines.start, lines.length, keys, until, now))

    def levels(self, keys: Array, until: int, now: int) -> dict[str, Array]:
        """By span, the counts of many keys at one moment."""
        reading = self.read(keys, np.full(len(keys), until), np.full(len(keys), now))
        return dict(zip(SPANS, reading.levels.T, strict=True))

    def has_events(self, keys: Array) -> Array:
        """At any time. A cheap way to rule out most of a large catalogue."""
        return np.asarray(np.append(self.timelines.length > 0, False).take(keys, mode="clip"))

    def first(self, keys: Array, until: Array) -> Array:
        """The time of each key's first event before `until`, or END_OF_TIME."""
        lines = self.timelines
        return _first(
            lines.entries, lines.start, lines.length, keys.astype(np.int32, copy=False), until
        )

    def hourly(self) -> tuple[Array, Array]:
        """The keys and times of enough events to tell when each key was active, to the hour."""
        keys, entries = self.timelines.flat()
        hour, needed = entries["time"] // HOUR, entries["time"] != NO_TIME
        needed[1:-1] &= (keys[:-2] != keys[2:]) | (hour[:-2] != hour[2:])
        return keys[needed], entries["time"][needed]

    def thin(self, before: int) -> None:
        """Of each key's events before a time, keep the first and last. Later counts stay exact."""
        keys, entries = self.timelines.flat()
        old = entries["time"] < before
        inner = np.zeros(len(keys), bool)
        inner[1:-1] = (keys[:-2] == keys[2:]) & old[2:]
        self.timelines.keep(~inner)


@kernel()
def decays(gap: int) -> tuple[float, float, float, float, float, float]:
    """What is left after `gap` in each of the `SPANS`, for the price of one exponential."""
    two_days = np.exp(-gap / (48 * HOUR))
    six_hours = two_days**8
    hour = six_hours**6
    ten_minutes = hour**6
    return ten_minutes**5, ten_minutes, hour, six_hours, two_days, 1.0


@kernel()
def _raise(entries: Array, first: Array, stop: Array, levels: Array) -> None:
    for key in range(len(first)):
        for at in range(first[key], stop[key]):
            for span, fading in enumerate(
                decays(entries[at]["time"] - entries[first[key]]["time"])
            ):
                entries[at]["levels"][span] += levels[key, span] * fading


@kernel()
def _accumulate(entries: Array, start: Array, length: Array, changed: Array) -> None:
    # A new entry arrives as NaN and its weight. Stored levels may stand for thinned events, so
    # they are added to, never counted again.
    stored, added = np.empty(_WIDTH, np.float32), np.empty(_WIDTH, np.float32)
    for key in range(len(start)):
        first = start[key] + changed[key]
        previous = entries[first - 1 if changed[key] else first]["time"]
        for span in range(_WIDTH):
            stored[span] = entries[first - 1]["levels"][span] if changed[key] else 0
            added[span] = 0
        for at in range(first, start[key] + length[key]):
            levels, gap = entries[at]["levels"], entries[at]["time"] - previous
            is_new, previous = np.isnan(levels[0]), entries[at]["time"]
            weight = levels[1] if is_new else 0
            for span, decay in enumerate(decays(gap)):
                stored[span] = stored[span] * decay if is_new else levels[span]
                added[span] = added[span] * decay + weight
                levels[span] = stored[span] + added[span]


@kernel()
def _read(
    entries: Array, start: Array, length: Array, keys: Array, until: Array, now: Array
) -> tuple[Array, Array]:
    levels = np.zeros((len(keys), _WIDTH), np.float32)
    last, times = np.full(len(keys), NO_TIME), entries["time"]
    for at, key in enumerate(keys):
        if not 0 <= key < len(start):
            continue
        stop = first_at_or_after(times, start[key], start[key] + length[key], until[at])
        if stop > start[key]:
            last[at] = times[stop - 1]
            for span, fading in enumerate(decays(max(now[at] - last[at], 0))):
                levels[at, span] = entries[stop - 1]["levels"][span] * fading
    return levels, last


@kernel()
def _first(entries: Array, start: Array, length: Array, keys: Array, until: Array) -> Array:
    first = np.full(len(keys), END_OF_TIME)
    for at, key in enumerate(keys):
        if key < len(start) and length[key] and entries[start[key]]["time"] < until[at]:
            first[at] = entries[start[key]]["time"]
    return first
