"""Counting the views of whole logs, which are too many to store a running count for each.

The counter gets one entry per article, at its last view in the log, and that serves every later
moment. Only a read from within the log's own time needs an index, which is built on first use.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from broadsheet.arrays import Array, offsets_of
from broadsheet.compiled import kernel
from broadsheet.data.clock import END_OF_TIME, HOUR, NO_TIME
from broadsheet.signals.counter import SPANS, Counter, Reading, decays
from broadsheet.signals.timelines import first_at_or_after

# What a view weighs: one, or one over the length of its list.
AS_VIEW, AS_CHANCE = 0, 1
_WIDTH = len(SPANS)
# The index keeps the running counts at every so many views of an article.
_STRIDE = 8
# An article's counts just after its view `stop - 1`.
_PLACE = np.dtype([("stop", "i8"), ("time", "i8"), ("counts", "f8", _WIDTH)])
_PLACES_KEPT = 2**15
_VIEWS_OF_A_LARGE_LOG, _SHARE_AT_THE_END = 1_000_000, 1 / 32


class _Index(NamedTuple):
    bounds: Array  # article `i` was in the lists `numbers[bounds[i]:bounds[i + 1]]`
    numbers: Array
    levels: Array  # by weight, the counts just after `numbers[k * _STRIDE]`


class LoggedViews:
    """Lists in time order, without their readers. They never change, so copies share them."""

    def __init__(self, time: Array, offsets: Array, item: Array) -> None:
        self.time, self.offsets, self.item = time, offsets, item
        self.articles = int(item.max()) + 1
        self.first, self.last = int(time[0]), int(time[-1])

    def __deepcopy__(self, memo: object) -> "LoggedViews":
        return self

    def with_end_apart(self) -> list["LoggedViews"]:
        """Later queries read just behind the last click. Only the end is then indexed for them."""
        cut = len(self.time) - int(len(self.time) * _SHARE_AT_THE_END)
        if len(self.item) < _VIEWS_OF_A_LARGE_LOG or cut == len(self.time):
            return [self]
        at = self.offsets[cut]
        return [
            LoggedViews(self.time[:cut], self.offsets[: cut + 1], self.item[:at]),
            LoggedViews(self.time[cut:], self.offsets[cut:] - at, self.item[at:]),
        ]

    def totals(self) -> tuple[Array, Array, Array, Array]:
        """The articles, the times of their first and last views, and by weight the counts then."""
        first, last, levels = _totals(self.time, self.offsets, self.item, self.articles)
        seen = np.flatnonzero(first < END_OF_TIME)
        return seen, first[seen], last[seen], levels[:, seen]

    def complete(
        self, reading: Reading, weight: int, keys: Array, until: Array, now: Array
    ) -> None:
        """Add what a counter's reading lacks: the views before `until`, if others come after."""
        bounds, numbers, levels = self.index
        lists, index = (self.time, self.offsets), (bounds, numbers, levels[weight])
        _complete(reading.levels, reading.last, *lists, weight, *index, keys, until, now)

    def hourly(self) -> tuple[Array, Array]:
        """The article and time of each article's first and last view in each hour."""
        return _hourly(self.time, self.offsets, self.item, self.articles)

    @cached_property
    def index(self) -> _Index:
        bounds = offsets_of(_counts(self.item, self.articles))
        return _Index(bounds, *_index(self.time, self.offsets, self.item, bounds))

    def dump(self) -> dict[str, Any]:
        return {"time": self.time, "offsets": self.offsets, "item": self.item}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "LoggedViews":
        time, offsets = (saved[name].astype(np.int64, copy=False) for name in ("time", "offsets"))
        item = saved["item"].astype(np.int32, copy=False)
        # The kernels do not check bounds, and a saved file may come from anywhere.
        fits = (len(time) + 1, 0, len(item)) == (len(offsets), offsets[0], offsets[-1])
        fits &= len(time) > 0
        if not (fits and (offsets[:-1] < offsets[1:]).all() and (time[:-1] <= time[1:]).all()):
            raise ValueError("the lists of a log do not match their articles")
        return cls(time.reshape(len(time)), offsets.reshape(len(offsets)), item.reshape(len(item)))


class ViewCounter(Counter):
    """A counter of single views, and of the `logs` that it shares with the other weight's."""

    def __init__(self, logs: list[LoggedViews], weight: int) -> None:
        super().__init__()
        self._logs, self._weight = logs, weight

    def read(self, keys: Array, until: Array, now: Array) -> Reading:
        reading = super().read(keys, until, now)
        if self._logs and len(keys):
            keys, low, high = keys.astype(np.int32, copy=False), int(until.min()), int(until.max())
            for log in self._logs:
                if low <= log.last and high > log.first:
                    log.complete(reading, self._weight, keys, until, now)
        return reading

    def add_totals(self, keys: Array, first: Array, last: Array, levels: Array) -> None:
        self.add(keys, first, 0.0)
        self.add_levels(keys, last, levels[self._weight])

    def hourly(self) -> tuple[Array, Array]:
        keys, times = zip(super().hourly(), *(log.hourly() for log in self._logs), strict=True)
        return np.concatenate(keys), np.concatenate(times)


@kernel()
def _counts(item: Array, articles: int) -> Array:
    counts = np.zeros(articles, np.int64)
    for article in item:
        counts[article] += 1
    return counts


@kernel()
def _take_view(levels: Array, last: Array, article: int, time: int, size: int) -> None:
    fading = decays(time - last[article])
    for span in range(_WIDTH):
        levels[article, AS_VIEW, span] = levels[article, AS_VIEW, span] * fading[span] + 1
        levels[article, AS_CHANCE, span] = (
            levels[article, AS_CHANCE, span] * fading[span] + 1 / size
        )
    last[article] = time


@kernel()
def _totals(time: Array, offsets: Array, item: Array, articles: int) -> tuple[Array, Array, Array]:
    first, last = np.full(articles, END_OF_TIME), np.full(articles, NO_TIME)
    running = np.zeros((articles, 2, _WIDTH))
    for number in range(len(time)):
        for article in item[offsets[number] : offsets[number + 1]]:
            first[article] = min(first[article], time[number])
            _take_view(running, last, article, time[number], offsets[number + 1] - offsets[number])
    return first, last, running.transpose(1, 0, 2)


@kernel()
def _index(time: Array, offsets: Array, item: Array, bounds: Array) -> tuple[Array, Array]:
    numbers, filled = np.empty(len(item), np.int32), bounds[:-1].copy()
    levels = np.empty((2, len(item) // _STRIDE + 1, _WIDTH), np.float32)
    running, last = np.zeros((len(filled), 2, _WIDTH)), np.full(len(filled), NO_TIME)
    for number in range(len(time)):
        for article in item[offsets[number] : offsets[number + 1]]:
            _take_view(running, last, article, time[number], offsets[number + 1] - offsets[number])
            at = filled[article]
            numbers[at], filled[article] = number, at + 1
            for span in range(0 if at % _STRIDE else _WIDTH):
                levels[AS_VIEW, at // _STRIDE, span] = running[article, AS_VIEW, span]
                levels[AS_CHANCE, at // _STRIDE, span] = running[article, AS_CHANCE, span]
    return numbers, levels


@kernel()
def _complete(
    levels: Array,
    last: Array,
    time: Array,
    offsets: Array,
    weight: int,
    bounds: Array,
    numbers: Array,
    marks: Array,
    keys: Array,
    until: Array,
    now: Array,
) -> None:
    # A file's queries ask for the same articles at later and later moments, so each article's place
    # is remembered. The sums are the same as from its last mark, to the bit.
    lists, places = 0, np.zeros(min(len(keys), _PLACES_KEPT), _PLACE)
    for at, key in enumerate(keys):
        if at == 0 or until[at] != until[at - 1]:
            lists = first_at_or_after(time, 0, len(time), until[at])
        if not 0 <= key < len(bounds) - 1:
            continue
        low, high, place = bounds[key], bounds[key + 1], places[key % len(places)]
        known = place["stop"]
        if not (low < known <= high and numbers[known - 1] < lists):
            known = low
        near = min(known + _STRIDE, high)
        near = high if near < high and numbers[near] < lists else near
        stop = first_at_or_after(numbers, known, near, lists)
        if not low < stop < high:
            continue
        mark, counts = (stop - 1) // _STRIDE * _STRIDE, place["counts"]
        if known == low or known <= mark:
            known, place["time"] = max(mark + 1, low), time[numbers[max(mark, low)]]
            for span in range(_WIDTH):
                counts[span] = marks[mark // _STRIDE, span] if mark >= low else 0
        for number in numbers[known:stop]:
            share = 1 / (offsets[number + 1] - offsets[number]) if weight == AS_CHANCE else 1.0
            for span, fading in enumerate(decays(time[number] - place["time"])):
                counts[span] = counts[span] * fading + share
            place["time"] = time[number]
        place["stop"] = stop
        # A reading stands at `now`, or at its newest event if that is later.
        stood = max(now[at], last[at])
        last[at] = max(last[at], place["time"])
        moment = max(now[at], last[at])
        if moment > stood:
            for span, fading in enumerate(decays(moment - stood)):
                levels[at, span] *= fading
        for span, fading in enumerate(decays(moment - place["time"])):
            levels[at, span] += counts[span] * fading


@kernel()
def _hourly(time: Array, offsets: Array, item: Array, articles: int) -> tuple[Array, Array]:
    # Untouched pages cost nothing, and most articles are seen many times an hour.
    keys, times = np.empty(2 * len(item), np.int32), np.empty(2 * len(item), np.int64)
    closing, count = np.full(articles, -1), 0
    for number in range(np.searchsorted(time, NO_TIME, "right"), len(time)):
        for article in item[offsets[number] : offsets[number + 1]]:
            if closing[article] < 0 or times[closing[article]] // HOUR != time[number] // HOUR:
                keys[count], keys[count + 1], times[count] = article, article, time[number]
                closing[article], count = count + 1, count + 2
            times[closing[article]] = time[number]
    return keys[:count], times[:count]
