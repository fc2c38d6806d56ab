"""A catalogue, its readers and what they did."""

import copy
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from broadsheet.data.catalog import Catalog
from broadsheet.data.contents import Contents
from broadsheet.data.formats.own import Tables, read_tables
from broadsheet.data.formats.table import Rows
from broadsheet.data.impressions import Impressions
from broadsheet.data.knowledge import Knowledge
from broadsheet.data.merging import merged
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.rows import parse_time
from broadsheet.data.split import held_out
from broadsheet.data.summary import summarise
from broadsheet.errors import BroadsheetError

__all__ = ["Knowledge", "Log"]


class Log(Contents):
    """Made from Polars or pandas frames, or from lists of dicts, with the options of `read`.

    >>> items = [{"item": "n1", "title": "Ferry fares rise"}]
    >>> Log(items=items, events=[{"user": "u1", "item": "n1"}])
    <Log of 1 items, 1 readers and 1 impressions>
    """

    def __init__(
        self, items: Rows, events: Rows | None = None, users: Rows | None = None, **options: Any
    ) -> None:
        tables = Tables.of(items=items, events=events, users=users)
        super().__init__(**vars(read_tables([tables], ReadOptions.of(**options))[0]))

    @classmethod
    def of(
        cls, catalog: Catalog, readers: Readers, impressions: Impressions, *rest: Any, **named: Any
    ) -> "Log":
        """A log of ready-made parts. The other arguments are the other fields of `Contents`."""
        log = cls.__new__(cls)
        Contents.__init__(log, catalog, readers, impressions, *rest, **named)
        return log

    @classmethod
    def concat(cls, logs: Iterable["Log"]) -> "Log":
        """One log of all. Later text wins, and what several of them hold counts once."""
        logs = list(logs)
        if not logs:
            raise BroadsheetError("There is no log to read. Give at least one.")
        return logs[0] if len(logs) == 1 else cls.of(**vars(merged(logs)))

    def __repr__(self) -> str:
        return (
            f"<Log of {len(self.catalog):,} items, {len(self.readers):,} readers "
            f"and {len(self.impressions):,} impressions>"
        )

    def select(self, impressions: ArrayLike) -> "Log":
        """Some impressions, by mask or by index. The catalogue and readers are shared."""
        index = np.asarray(impressions)
        if index.dtype == bool and len(index) != len(self.impressions):
            raise BroadsheetError(f"The mask needs {len(self.impressions):,} values.")
        if index.dtype != bool:
            index = np.arange(len(self.impressions))[index if index.size else slice(0)]
        selected = copy.copy(self)
        selected.impressions = self.impressions[index]
        return selected

    def split(
        self, share: float = 0.2, at: str | datetime | float | None = None, seed: int = 0
    ) -> tuple["Log", "Log"]:
        """The earlier and the later impressions: the newest `share`, or those from `at` on."""
        if at is None:
            if not 0 <= share < 1:
                raise BroadsheetError(f"The share to hold out is {share}. Give one from 0 to 1.")
            later = held_out(self.impressions, share, seed)
        elif self.impressions.timed.any():
            later = self.impressions.time >= parse_time(at, self.options.time_zone)
        else:
            raise BroadsheetError(f"There are no times in {self.source}. Split it by a share.")
        return self.select(~later), self.select(later)

    def summary(self) -> dict[str, Any]:
        """What the log holds, and what was skipped on the way, in a form that JSON can hold."""
        return summarise(self)
