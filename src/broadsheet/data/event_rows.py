"""The rows of an events table as numbers, at about 20 bytes each, before they are grouped."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.clock import NO_TIME
from broadsheet.data.compact import Growing, constant, renumber

COLUMNS = {
    "user": np.int32,
    "item": np.int32,
    "time": np.int64,
    "action": np.int8,
    "rating": np.float32,
    "impression": np.int32,
    "event_id": np.uint64,
}


@dataclass
class EventRows:
    """In input order. Any column may be a constant."""

    user: Array  # -1 for nobody
    item: Array
    time: Array  # or NO_TIME
    action: Array
    rating: Array  # or NaN
    impression: Array  # its place in `impression_ids`, the same for the same id; -1 for none
    event_id: Array  # a 64-bit hash that holds within this process; 0 for none
    impression_ids: pl.Series

    def __len__(self) -> int:
        return len(self.user)

    @property
    def identity(self) -> list[Array]:
        """Rows that agree in these columns are the same event."""
        return [self.user, self.item, self.time, self.action, self.rating, self.impression]


@dataclass(frozen=True)
class EventIds:
    """A log's `event_id`s, kept so that one which another source repeats counts once."""

    by_position: Array  # of the rows that became candidates
    # A click on a shown item is a second row for its candidate. Sorted by that position.
    clicked_positions: Array
    of_clicks: Array

    def of(self, positions: Array, acted: Array) -> Array:
        ids = self.by_position[positions]
        if len(self.of_clicks):
            at = np.searchsorted(self.clicked_positions, positions).clip(0, len(self.of_clicks) - 1)
            clicked = acted & (self.clicked_positions[at] == positions)
            ids[clicked] = self.of_clicks[at[clicked]]
        return ids


class EventCollector:
    """Takes events a block at a time, so that their text is never in memory all at once."""

    def __init__(self) -> None:
        self._columns = {name: Growing(dtype) for name, dtype in COLUMNS.items()}
        self._ids = [pl.Series("id", [], pl.String)]
        self._id_count = 0

    def __len__(self) -> int:
        return len(self._columns["user"])

    def add(self, impression_ids: pl.Series, **columns: Array) -> None:
        """`columns` are those of `EventRows`, with `impression` counted within this block."""
        places = columns["impression"]
        columns["impression"] = np.where(places < 0, -1, places + self._id_count)
        self._ids.append(impression_ids.alias("id"))
        self._id_count += len(impression_ids)
        for name, column in columns.items():
            self._columns[name].add(column)

    def add_frame(self, events: pl.DataFrame) -> None:
        """From the columns of `parse_events`, with row numbers for `user` and `item`."""
        ids, event_ids = events["impression"], events["event_id"]
        starts = (ids.ne_missing(ids.shift()) & ids.is_not_null()).to_numpy()
        hashes = constant(0, len(events), np.uint64)
        if event_ids.count():
            hashes = event_ids.hash().to_numpy() * event_ids.is_not_null().to_numpy()
        self.add(
            ids.filter(starts) + "",  # a copy, since a selection keeps all the text alive
            user=events["user"].to_numpy(),
            item=events["item"].to_numpy(),
            time=events["time"].fill_null(NO_TIME).to_numpy(),
            action=events["action"].to_numpy(),
            rating=events["rating"].fill_null(np.nan).to_numpy(),
            impression=np.where(ids.is_null().to_numpy(), -1, starts.cumsum(dtype=np.int32) - 1),
            event_id=hashes,
        )

    def finish(self) -> EventRows:
        columns = {name: column.finish() for name, column in self._columns.items()}
        ids = pl.concat(self._ids, rechunk=True)
        if len(ids):
            first = pl.col("index").min().over("id")
            places = ids.to_frame().with_row_index().select(first).to_series().to_numpy()
            columns["impression"] = renumber(columns["impression"], places)
        return EventRows(**columns, impression_ids=ids)
