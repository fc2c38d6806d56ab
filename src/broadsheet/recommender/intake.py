"""Live events, from rows as users write them to rows as the counters take them."""

import hashlib
import time
from itertools import islice

import numpy as np
import polars as pl

from broadsheet import limits
from broadsheet.arrays import Array
from broadsheet.data.clock import DAY, NO_TIME, to_datetime
from broadsheet.data.impressions import Events, impression_tags
from broadsheet.errors import BroadsheetError
from broadsheet.models.base import Context
from broadsheet.signals.activity import Activity


class EventIntake:
    """Remembers the newest event ids, so that a retried event counts once."""

    def __init__(self) -> None:
        self._ids: dict[int, None] = {}

    def observe(self, events: pl.DataFrame, context: Context, activity: Activity) -> None:
        """`events` is a frame that `parse_events` gave."""
        refuse_far_future(_times(events), activity.clock, "events")
        if events["event_id"].null_count() < len(events):
            new = list(map(self._is_new, events["event_id"].to_list()))
            events = events if all(new) else events.filter(pl.Series(new))
        activity.observe(numbered(events, context))

    def dump(self) -> Array:
        return np.array(list(self._ids), np.uint64)

    def restore(self, saved: Array) -> None:
        self._ids = dict.fromkeys(saved.tolist())

    def _is_new(self, event_id: str | None) -> bool:
        if event_id is None:
            return True
        key = int.from_bytes(hashlib.blake2b(event_id.encode(), digest_size=8).digest())
        if key in self._ids:
            return False
        self._ids[key] = None
        if len(self._ids) > 1.25 * limits.EVENT_IDS_REMEMBERED:
            excess = len(self._ids) - limits.EVENT_IDS_REMEMBERED
            self._ids = dict.fromkeys(islice(self._ids, excess, None))
        return True


def refuse_far_future(times: Array, clock: int, source: str) -> None:
    """The newest event sets the clock, so one mistyped year would make every article too old."""
    timed = times[times != NO_TIME]
    if not len(timed):
        return
    usual = clock if clock != NO_TIME else int(np.median(timed))
    latest = max(time.time_ns() // 1000 + DAY, usual + limits.DAYS_AHEAD * DAY)
    if timed.max() > latest:
        raise BroadsheetError(
            f"{source}: event {times.argmax() + 1:,} is dated {to_datetime(timed.max()):%Y-%m-%d}, "
            "in the future and far after the others. Correct its time, or remove it."
        )


def numbered(events: pl.DataFrame, context: Context) -> Events:
    """From the frame that `parse_events` gives. New readers and articles get rows."""
    return Events(
        user=context.readers.ids.rows(events["user"], add=True),
        item=context.catalog.rows(events["item"]),
        time=_times(events),
        action=events["action"].to_numpy(writable=True),
        rating=events["rating"].to_numpy(writable=True),
        impression=impression_tags(events["impression"]),
    )


def _times(events: pl.DataFrame) -> Array:
    """`fill_null` starts Polars's query engine, which takes longer than a whole event should."""
    times = events["time"]
    if times.null_count() == len(times):
        return np.full(len(times), NO_TIME)
    return (times.fill_null(NO_TIME) if times.has_nulls() else times).to_numpy(writable=True)
