"""What readers did, as flat arrays over row numbers."""

import zlib
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of, spans
from broadsheet.data.clock import NO_TIME
from broadsheet.data.compact import taken, taken_segments

# An event's action, which in a history is the entry's sign.
DISLIKE, SHOWN, CLICK, LIKE = -1, 0, 1, 2
UNLABELLED = -1

# One entry of a history. `dated` is false where `time` only says when the entry became known.
ENTRY = np.dtype(
    [("time", "i8"), ("item", "i4"), ("rating", "f4"), ("sign", "i1"), ("dated", "?")], align=True
)


def clicked_entries(items: Array) -> Array:
    """History entries for clicks at no known time."""
    entries = np.zeros(len(items), ENTRY)
    entries["item"], entries["sign"] = items, CLICK
    entries["time"], entries["rating"] = NO_TIME, np.nan
    return entries


class Kind(IntEnum):
    LIST = 0  # articles shown together; a label of 1 is a click
    VOTE = 1  # one article; a label of 1 is a like, and 0 a dislike
    CLICK = 2  # one clicked article, with nothing known of what else was on offer


@dataclass(frozen=True)
class Events:
    """Single events. `user` is -1 for nobody, `rating` NaN for none, and `impression` a tag."""

    user: Array
    item: Array
    time: Array
    action: Array
    rating: Array
    impression: Array

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, index: Array) -> "Events":
        return Events(*(getattr(self, field.name)[index] for field in fields(self)))


def impression_tags(ids: pl.Series) -> Array:
    """A number for each impression id, enough to tell one reader's apart; 0 for none."""
    if not ids.has_nulls():
        return np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint32, len(ids))
    tags = np.zeros(len(ids), np.uint32)
    if ids.null_count() < len(ids):
        tags[ids.is_not_null().to_numpy()] = impression_tags(ids.drop_nulls())
    return tags


@dataclass(frozen=True)
class Impressions:
    """A log's rows, in input order. Impression `i` has candidates `offsets[i]:offsets[i + 1]`.

    `rating`, `lag` and `drift` are mostly read-only constants that take no room (see `compact`).
    """

    # One value per impression.
    id: pl.Series  # the id as typed, or null
    user: Array  # int32; -1 for nobody
    time: Array  # int64; its earliest row's, or NO_TIME
    kind: Array  # int8
    history_start: Array  # int64; the slice of `supplied` that came with it, or -1 for none
    history_stop: Array  # int64
    first_position: Array  # int64; the `position` of its first candidate
    offsets: Array  # int64
    # One value per candidate.
    item: Array  # int32
    label: Array  # int8; 1, 0 or UNLABELLED
    rating: Array  # float32; NaN for none
    lag: Array  # int32 or int64; how long after `time` the click came
    drift: Array  # int32; how many other rows lie between its list's first row and its own
    # ENTRY records, oldest first within a slice. A history that is shared is stored once.
    supplied: Array

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, index: Array | slice) -> "Impressions":
        """By mask, index or slice. Consecutive impressions are a view, and others a copy."""
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step == 1:
                return self._between(start, max(start, stop))
            index = np.arange(start, stop, step)
        index = np.flatnonzero(index) if index.dtype == bool else index
        if len(index) and index[0] >= 0 and (np.diff(index) == 1).all():
            return self._between(int(index[0]), int(index[-1]) + 1)
        first, last = self.offsets[:-1][index], self.offsets[1:][index]
        unnamed = self.id.null_count() == len(self)
        return Impressions(
            id=self.id.clear(len(index)) if unnamed else self.id.gather(index),
            offsets=offsets_of(last - first),
            supplied=self.supplied,
            **{name: taken(getattr(self, name), index) for name in PER_IMPRESSION},
            **{name: taken_segments(getattr(self, name), first, last) for name in PER_CANDIDATE},
        )

    def _between(self, start: int, stop: int) -> "Impressions":
        offsets = self.offsets[start : stop + 1]
        return Impressions(
            id=self.id.slice(start, stop - start),
            offsets=offsets - offsets[0] if start else offsets,
            supplied=self.supplied,
            **{name: getattr(self, name)[start:stop] for name in PER_IMPRESSION},
            **{name: getattr(self, name)[offsets[0] : offsets[-1]] for name in PER_CANDIDATE},
        )

    @property
    def timed(self) -> Array:
        return np.asarray(self.time != NO_TIME)

    @property
    def position(self) -> Array:
        """Sorts the candidates into input order. Made on each call, at 8 bytes a candidate."""
        position = spans(self.first_position, self.first_position + np.diff(self.offsets))[0]
        position += self.drift
        return position

    @property
    def last_position(self) -> Array:
        """The `position` of each impression's last candidate."""
        lengths, drift = np.diff(self.offsets), self.drift[self.offsets[1:] - 1]
        return np.asarray(self.first_position + lengths - 1 + drift)

    @property
    def in_input_order(self) -> bool:
        """Whether `position` is sorted already, as it is unless the rows of lists interleave."""
        return bool((self.last_position[:-1] < self.first_position[1:]).all())

    def renumbered(self, item_rows: Array, user_rows: Array) -> "Impressions":
        """The same impressions over another catalogue and another set of readers."""
        user = taken(np.append(user_rows, np.int32(-1)), self.user)
        if np.array_equal(item_rows, np.arange(len(item_rows))):
            return replace(self, user=user)
        supplied = self.supplied.copy()
        supplied["item"] = taken(item_rows, supplied["item"])
        return replace(self, user=user, item=taken(item_rows, self.item), supplied=supplied)

    def acted(self) -> tuple[Array, Array]:
        """The candidates that were clicked or voted on, and the impression of each."""
        mask = self.label == 1
        votes = self.offsets[:-1][self.kind == Kind.VOTE]
        mask[votes] = self.label[votes] != UNLABELLED
        acted = np.flatnonzero(mask)
        return acted, np.searchsorted(self.offsets, acted, "right") - 1

    def actions(self) -> tuple[Events, Array]:
        """The clicks and votes, and the impression that each belongs to."""
        acted, owner = self.acted()
        vote = np.where(self.label[acted] == 1, np.int8(LIKE), np.int8(DISLIKE))
        events = Events(
            self.user[owner],
            self.item[acted],
            self.time[owner] + self.lag[acted],
            np.where(self.kind[owner] == Kind.VOTE, vote, np.int8(CLICK)),
            self.rating[acted],
            np.zeros(len(acted), np.uint32),
        )
        return events, owner


PER_IMPRESSION = ("user", "time", "kind", "history_start", "history_stop", "first_position")
PER_CANDIDATE = ("item", "label", "rating", "lag", "drift")
