"""The one place where opaque string ids become row numbers."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from broadsheet.arrays import Array

UNKNOWN = -1


class Ids:
    """Rows are handed out in order of first appearance, and are never reused."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)
        self._index: dict[str, int] | None = self._indexed()

    @classmethod
    def unindexed(cls, distinct: list[str]) -> "Ids":
        """The index takes more room than the names, so it waits until a name is looked up."""
        ids = cls()
        ids.names, ids._index = distinct, None
        return ids

    @property
    def _rows(self) -> dict[str, int]:
        if self._index is None:
            self._index = self._indexed()
        return self._index

    def _indexed(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names) if name}

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def __deepcopy__(self, memo: object) -> "Ids":
        return Ids(self.names)

    def row(self, name: str | None) -> int:
        return self._rows.get(name or "", UNKNOWN)

    def rows(self, names: Sequence[str | None] | pl.Series, *, add: bool = False) -> Array:
        """The row of each name. An empty name is `UNKNOWN`, as is a new one unless `add`."""
        if isinstance(names, pl.Series) and len(names) <= 1000:
            names = names.to_list()
        if isinstance(names, pl.Series):
            distinct = names.drop_nulls().unique(maintain_order=True)
            rows = self.rows(distinct.to_list(), add=add)
            if len(distinct) == len(names):
                return rows
            mapped = names.replace_strict(distinct, rows, default=UNKNOWN, return_dtype=pl.Int32)
            return mapped.to_numpy(writable=True)
        index = self._rows
        if add:
            for name in names:
                if name and name not in index:
                    index[name] = len(self.names)
                    self.names.append(name)
        return np.array([index.get(name or "", UNKNOWN) for name in names], np.int32)

    def retire(self, name: str) -> None:
        """Cut a name loose from its row. If it comes back, it gets a new one."""
        self.names[self._rows.pop(name)] = ""
