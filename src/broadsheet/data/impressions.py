"""What readers did, as flat arrays over row numbers."""

import zlib
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np
import polars as pl

from broadsheet.arrays import Array, owners, spans
from broadsheet.data.clock import NO_TIME

# An event's action, which in a history is the entry's sign.
DISLIKE, SHOWN, CLICK, LIKE = -1, 0, 1, 2
UNLABELLED = -1

# One entry of a history. `dated` is false where `time` only says when the entry became known.
ENTRY = np.dtype(
    [("time", "i8"), ("item", "i4"), ("rating", "f4"), ("sign", "i1"), ("dated", "?")], align=True
)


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
    if ids.null_count() == len(ids):
        return np.zeros(len(ids), np.uint32)
    return np.array([zlib.crc32(name.encode()) if name else 0 for name in ids], np.uint32)


@dataclass(frozen=True)
class Impressions:
    """A log's rows, in input order. Impression `i` has candidates `offsets[i]:offsets[i + 1]`."""

    # One value per impression.
    id: pl.Series  # the id as typed, or null
    user: Array  # int32; -1 for nobody
    time: Array  # int64; its earliest row's, or NO_TIME
    kind: Array  # int8
    history_start: Array  # int64; the slice of `supplied` that came with it, or -1 for none
    history_stop: Array  # int64
    offsets: Array  # int64
    # One value per candidate.
    item: Array  # int32
    label: Array  # int8; 1, 0 or UNLABELLED
    rating: Array  # float32; NaN for none
    lag: Array  # int64; how long after `time` the click came
    position: Array  # int64; sorts the candidates into input order
    # ENTRY records, oldest first within a slice. A history that is shared is stored once.
    supplied: Array

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, index: Array) -> "Impressions":
        index = np.flatnonzero(index) if index.dtype == bool else index
        candidates, offsets = spans(self.offsets[index], self.offsets[index + 1])
        return Impressions(
            id=self.id.gather(index),
            offsets=offsets,
            supplied=self.supplied,
            **{name: getattr(self, name)[index] for name in PER_IMPRESSION},
            **{name: getattr(self, name)[candidates] for name in PER_CANDIDATE},
        )

    @property
    def timed(self) -> Array:
        return np.asarray(self.time != NO_TIME)

    def renumbered(self, item_rows: Array, user_rows: Array) -> "Impressions":
        """The same impressions over another catalogue and another set of readers."""
        supplied = self.supplied.copy()
        supplied["item"] = item_rows[supplied["item"]]
        user = np.append(user_rows, np.int32(-1))[self.user]
        return replace(self, user=user, item=item_rows[self.item], supplied=supplied)

    def views(self) -> Events:
        """One `SHOWN` event for each candidate of a list."""
        owner = owners(self.offsets)
        shown = np.flatnonzero(self.kind[owner] == Kind.LIST)
        owner = owner[shown]
        return Events(
            self.user[owner],
            self.item[shown],
            self.time[owner],
            np.zeros(len(shown), np.int8),
            self.rating[shown],
            impression_tags(self.id)[owner],
        )

    def actions(self) -> tuple[Events, Array]:
        """The clicks and votes, and the impression that each belongs to."""
        voted = np.repeat(self.kind == Kind.VOTE, np.diff(self.offsets))
        acted = np.flatnonzero((self.label == 1) | (voted & (self.label == 0)))
        owner = np.searchsorted(self.offsets, acted, "right") - 1
        vote = np.where(self.label[acted] == 1, LIKE, DISLIKE)
        events = Events(
            self.user[owner],
            self.item[acted],
            self.time[owner] + self.lag[acted],
            np.where(voted[acted], vote, CLICK).astype(np.int8),
            self.rating[acted],
            np.zeros(len(acted), np.uint32),
        )
        return events, owner


PER_IMPRESSION = ("user", "time", "kind", "history_start", "history_stop")
PER_CANDIDATE = ("item", "label", "rating", "lag", "position")
