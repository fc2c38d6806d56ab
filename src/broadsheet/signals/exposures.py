"""What each reader has been shown."""

import copy
from typing import Any

import numpy as np

from broadsheet.arrays import Array, grown, offsets_of, owners, spans
from broadsheet.compiled import kernel
from broadsheet.data.clock import DAY
from broadsheet.data.compact import taken_segments
from broadsheet.signals.shown import ShownLists
from broadsheet.signals.timelines import Timelines, first_at_or_after

# A list has the articles `items[start:start + size]`.
LIST = np.dtype([("time", "i8"), ("start", "i8"), ("size", "i4"), ("impression", "u4")])
# How many of a reader's lists, on either side of an event, are searched for its impression.
_IMPRESSION_REACH = 500


class Exposures:
    """A timeline of lists for each reader, keyed by row plus one. `items` is only appended to."""

    def __init__(self) -> None:
        self.lists = Timelines(LIST)
        self.items = np.zeros(0, np.int32)
        self._used = 0

    def __len__(self) -> int:
        return int(self.lists.flat()[1]["size"].sum())

    def __deepcopy__(self, memo: object) -> "Exposures":
        """The copy shares `items`, and has no spare room, so it moves before it writes."""
        twin = copy.copy(self)
        twin.lists, twin.items = copy.deepcopy(self.lists), self.items[: self._used]
        return twin

    def add(self, new: ShownLists) -> None:
        entries = np.zeros(len(new), LIST)
        entries["time"], entries["impression"] = new.time, new.impression
        entries["start"], entries["size"] = self._used + new.offsets[:-1], new.sizes
        self.lists.add(new.user + 1, entries)
        if self._used:
            self.items = grown(self.items, self._used + len(new.item))
            self.items[self._used : self._used + len(new.item)] = new.item
        else:
            self.items = new.item.astype(np.int32, copy=False)
        self._used += len(new.item)

    def known(self, new: ShownLists) -> Array:
        """A mask of views: the same reader and item, at the same time or in the same impression."""
        lines, heads = self.lists, (new.user + 1, new.time, new.impression)
        return _known(
            lines.entries, lines.start, lines.length, self.items, *heads, new.offsets, new.item
        )

    def pieces(self, new: ShownLists) -> tuple[Array, Array]:
        """The articles that arrived earlier as part of these very lists, and the list of each."""
        low, high = (self.lists.before(new.user + 1, new.time + end)[1] for end in (0, 1))
        asking = np.flatnonzero(high > low)
        if not len(asking):
            return self.items[:0], asking
        # Thousands of anonymous lists may share one moment, so they are joined, not paired.
        moments, first = np.unique(low[asking], return_index=True)
        positions, offsets = spans(moments, high[asking[first]])
        old = self.lists.entries[positions]
        keys = moments[owners(offsets)] << 32 | old["impression"]
        order, wanted = np.argsort(keys, kind="stable"), low[asking] << 32 | new.impression[asking]
        found, offsets = spans(*(np.searchsorted(keys[order], wanted + end) for end in (0, 1)))
        pieces = old[order[found]]
        return self._items_of(pieces), np.repeat(asking[owners(offsets)], pieces["size"])

    def drop(self, before: int) -> None:
        self.lists.keep(self.lists.flat()[1]["time"] >= before)
        self.restore(self.dump())

    def dump(self) -> dict[str, Any]:
        """Without the articles of lists that were dropped, or whose reader was forgotten."""
        lines = self.lists.dump()
        entries = lines["words"].reshape(-1).view(LIST)
        items = self._items_of(entries)
        entries["start"] = offsets_of(entries["size"])[:-1]
        return {**lines, "items": items}

    def restore(self, saved: dict[str, Any]) -> None:
        self.lists.restore(saved)
        self.items, self._used = saved["items"].astype(np.int32, copy=False), len(saved["items"])
        start, size = self.lists.entries["start"], self.lists.entries["size"]
        if self.items.ndim != 1 or ((start < 0) | (size < 0) | (start > self._used - size)).any():
            raise ValueError("a shown list lies outside its articles")

    def _items_of(self, entries: Array) -> Array:
        return taken_segments(self.items, entries["start"], entries["start"] + entries["size"])


@kernel()
def _known(
    lists: Array,
    start: Array,
    length: Array,
    items: Array,
    keys: Array,
    time: Array,
    tag: Array,
    offsets: Array,
    new_items: Array,
) -> Array:
    known, times = np.zeros(len(new_items), np.bool_), lists["time"]
    for new, key in enumerate(keys):
        if key >= len(start):
            continue
        low, high = start[key], start[key] + length[key]
        first = first_at_or_after(times, low, high, time[new])
        last = first_at_or_after(times, first, high, time[new] + 1)
        if tag[new]:
            first, last = max(low, first - _IMPRESSION_REACH), min(high, last + _IMPRESSION_REACH)
        for at in range(first, last):
            old, gap = lists[at], abs(times[at] - time[new])
            if old["impression"] == tag[new]:
                same = gap < DAY
            else:
                same = gap == 0 and not (tag[new] and old["impression"])
            if same and old["size"]:
                shown = np.sort(items[old["start"] : old["start"] + old["size"]])
                for view in range(offsets[new], offsets[new + 1]):
                    place = min(np.searchsorted(shown, new_items[view]), len(shown) - 1)
                    known[view] |= shown[place] == new_items[view]
    return known
