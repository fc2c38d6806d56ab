"""Impressions as benchmarks give them: ready-made lists, each with a history."""

import numpy as np
import polars as pl

from broadsheet import limits, memory
from broadsheet.arrays import Array, offsets_of
from broadsheet.data.compact import Growing, constant, written_out
from broadsheet.data.formats.folder import File
from broadsheet.data.formats.table import Table
from broadsheet.data.impressions import ENTRY, Impressions, Kind

_TYPES = {
    "user": np.int32,
    "time": np.int64,
    "history_start": np.int64,
    "history_stop": np.int64,
    "lengths": np.int32,
    "item": np.int32,
    "label": np.int8,
}
# With its share of the readers' ids and of the temporaries, as measured on simulated logs.
_BYTES_PER_IMPRESSION = 150


class ListBatches:
    """Collects a file a batch at a time, so that its text is never in memory all at once."""

    def __init__(self) -> None:
        self._ids = [pl.Series("id", [], pl.String)]
        self._columns = {name: Growing(dtype) for name, dtype in _TYPES.items()}

    def add(self, ids: pl.Series, **columns: Array) -> None:
        self._ids.append(ids.alias("id") + "")  # a copy, without the text that it was cut from
        for name, column in columns.items():
            self._columns[name].add(column)

    def finish(self, supplied: Array) -> Impressions:
        columns = {name: written_out(column.finish()) for name, column in self._columns.items()}
        offsets = offsets_of(columns.pop("lengths"))
        return Impressions(
            id=pl.concat(self._ids, rechunk=False),
            kind=np.full(len(offsets) - 1, Kind.LIST, np.int8),
            offsets=offsets,
            first_position=offsets[:-1],
            rating=constant(np.nan, offsets[-1], np.float32),
            lag=constant(0, offsets[-1], np.int32),
            drift=constant(0, offsets[-1], np.int32),
            supplied=supplied,
            **columns,
        )


def check_histories(table: Table, lengths: Array) -> None:
    table.refuse(
        pl.Series(lengths > limits.HISTORY_ENTRIES),
        f"the history has more than {limits.HISTORY_ENTRIES:,} articles. Keep its newest.",
    )


def require_room(file: File, impressions: float, candidates: float, entries: float) -> None:
    memory.require(
        impressions * _BYTES_PER_IMPRESSION + candidates * 5 + entries * (ENTRY.itemsize + 4),
        f"Reading {file.name}",
        "Give a part of its rows, or use a machine with more memory.",
    )
