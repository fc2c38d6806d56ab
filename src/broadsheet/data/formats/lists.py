"""Impressions as benchmarks give them: ready-made lists, each with a history."""

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of
from broadsheet.data.clock import NO_TIME
from broadsheet.data.impressions import CLICK, ENTRY, Impressions, Kind

_TYPES = {
    "user": np.int32,
    "time": np.int64,
    "history_start": np.int64,
    "history_stop": np.int64,
    "lengths": np.int64,
    "item": np.int32,
    "label": np.int8,
}


class ListBatches:
    """Collects a file a batch at a time, so that its text is never in memory all at once."""

    def __init__(self) -> None:
        self._ids = [pl.Series("id", [], pl.String)]
        # These grow in place, where joining a list of batches would need the room twice.
        self._columns = {name: bytearray() for name in _TYPES}

    def add(self, ids: pl.Series, **columns: Array) -> None:
        # A slice of a line would keep the line's whole block alive.
        self._ids.append(pl.Series("id", ids.to_list(), pl.String))
        for name, column in columns.items():
            self._columns[name] += np.asarray(column, _TYPES[name]).tobytes()

    def finish(self, supplied: Array) -> Impressions:
        columns: dict[str, Array] = {
            name: np.frombuffer(self._columns[name], _TYPES[name]) for name in _TYPES
        }
        candidates = len(columns["item"])
        offsets = offsets_of(columns.pop("lengths"))
        return Impressions(
            id=pl.concat(self._ids, rechunk=True),
            kind=np.full(len(columns["user"]), Kind.LIST, np.int8),
            offsets=offsets,
            first_position=offsets[:-1],
            rating=np.broadcast_to(np.float32("nan"), candidates),
            lag=np.broadcast_to(np.int64(0), candidates),
            drift=np.broadcast_to(np.int32(0), candidates),
            supplied=supplied,
            **columns,
        )


def clicked_entries(items: Array) -> Array:
    """History entries for clicks at no known time."""
    entries = np.zeros(len(items), ENTRY)
    entries["item"], entries["sign"] = items, CLICK
    entries["time"], entries["rating"] = NO_TIME, np.nan
    return entries
