"""What each query's reader has read and voted on."""

from dataclasses import dataclass

import numpy as np

from broadsheet.arrays import Array, offsets_of
from broadsheet.compiled import kernel
from broadsheet.data.compact import taken_segments
from broadsheet.data.impressions import CLICK, DISLIKE, ENTRY, clicked_entries

# A vote further back than this no longer overrules a later click on the same item.
_VOTE_REACH = 2000


@dataclass(frozen=True)
class History:
    """Query `q` has `entries[start[q]:stop[q]]`, oldest first. Slices may overlap."""

    entries: Array
    start: Array
    stop: Array

    @classmethod
    def of(cls, items: Array) -> "History":
        """One query's history of clicks."""
        entries = clicked_entries(items)
        return cls(entries, np.zeros(1, np.int64), np.full(1, len(items), np.int64))

    def __getitem__(self, queries: Array | slice) -> "History":
        return History(self.entries, self.start[queries], self.stop[queries])

    def where(self, own: Array, other: "History") -> "History":
        """These histories for the queries of a mask, and the other's for the rest."""
        first, second = self[own]._packed(), other[~own]._packed()
        start, stop = np.empty((2, len(own)), np.int64)
        start[own], stop[own] = first.start, first.stop
        start[~own], stop[~own] = (
            second.start + len(first.entries),
            second.stop + len(first.entries),
        )
        return History(np.concatenate([first.entries, second.entries], dtype=ENTRY), start, stop)

    def _packed(self) -> "History":
        """Without the entries that no query has. Those that queries share are kept once."""
        order = np.argsort(self.start, kind="stable")
        start, reach = self.start[order], np.maximum.accumulate(self.stop[order])
        added_from = np.maximum(start, np.append(0, reach[:-1]))
        moved = np.empty(len(order), np.int64)
        moved[order] = offsets_of(reach - added_from)[:-1] - (added_from - start)
        entries = taken_segments(self.entries, added_from, reach)
        return History(entries, moved, moved + self.stop - self.start)

    def touched(self, query: int) -> Array:
        """Every item that one query's reader has read or voted on."""
        return self.entries["item"][self.start[query] : self.stop[query]]

    def holds(self, items: Array) -> Array:
        """For one item per query, whether it is among the newest entries of that history."""
        return _holds(self.entries, self.start, self.stop, items)

    def latest(self, limit: int | None = None, *, liked: bool = False) -> tuple[Array, Array]:
        """Each query's newest `limit` distinct items, oldest first, as entries and offsets.

        The latest vote on an item gives its sign. `liked` leaves out the dislikes.
        """
        entries, lengths = _resolve(self.entries, self.start, self.stop, limit or 2**40, liked)
        return entries, offsets_of(lengths)

    def padded(self, limit: int) -> Array:
        """The newest `limit` liked items of each query, oldest first, padded behind with -1."""
        entries, offsets = self.latest(limit, liked=True)
        lengths = np.diff(offsets)
        items = np.full((len(lengths), max(1, lengths.max(initial=0))), -1, np.int64)
        items[np.arange(items.shape[1]) < lengths[:, None]] = entries["item"]
        return items


@kernel()
def _holds(entries: Array, start: Array, stop: Array, items: Array) -> Array:
    held = np.zeros(len(items), np.bool_)
    for query, item in enumerate(items):
        for at in range(max(start[query], stop[query] - _VOTE_REACH), stop[query]):
            held[query] |= entries[at]["item"] == item
    return held


@kernel()
def _resolve(
    entries: Array, start: Array, stop: Array, limit: int, liked: bool
) -> tuple[Array, Array]:
    room, longest = 0, 1
    for query in range(len(start)):
        room += min(stop[query] - start[query], limit)
        longest = max(longest, min(stop[query] - start[query], limit + _VOTE_REACH))
    resolved, lengths = np.empty(room, entries.dtype), np.zeros(len(start), np.int64)
    # An open-addressed table from item to its place in `found`, cleared by stamping the query.
    size = 1 << int(np.log2(longest) + 2)
    stamp, place = np.full(size, -1, np.int64), np.empty(size, np.int64)
    found = np.empty(longest, entries.dtype)
    written = 0
    for query in range(len(start)):
        count = 0
        for at in range(stop[query] - 1, max(start[query], stop[query] - longest) - 1, -1):
            entry = entries[at]
            slot = (entry["item"] * 2654435761) & (size - 1)
            while stamp[slot] == query and found[place[slot]]["item"] != entry["item"]:
                slot = (slot + 1) & (size - 1)
            if stamp[slot] != query:
                stamp[slot], place[slot], found[count] = query, count, entry
                count += 1
            elif found[place[slot]]["sign"] == CLICK and entry["sign"] != CLICK:
                found[place[slot]]["sign"] = entry["sign"]
                found[place[slot]]["rating"] = entry["rating"]
        kept = 0
        for at in range(count):
            if kept < limit and not (liked and found[at]["sign"] == DISLIKE):
                found[kept] = found[at]
                kept += 1
        for at in range(kept):
            resolved[written + at] = found[kept - 1 - at]
        lengths[query] = kept
        written += kept
    return resolved[:written], lengths
