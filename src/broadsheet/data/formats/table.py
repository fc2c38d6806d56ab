"""A table as it came, which knows how to name its rows in a message."""

import math
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NoReturn, TypeAlias, TypeVar

import polars as pl

from broadsheet import limits
from broadsheet.errors import BroadsheetError
from broadsheet.progress import track

# A Polars or pandas frame, or a list of dicts.
Rows: TypeAlias = Any
Column: TypeAlias = pl.Series | list[Any]

# Up to here, plain Python is quicker than the fixed cost of a few Polars calls.
FEW_ROWS = 64
_ROWS_PER_BLOCK = 2**18

Block = TypeVar("Block")
_MANY_ROWS = 1_000  # from which it pays to make a Series of a list first

_shortened = reprlib.Repr()
_shortened.maxstring = _shortened.maxother = 80


def quoted(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    return _shortened.repr(value)


def column_key(name: object) -> str:
    return "_".join(str(name).replace("\ufeff", "").casefold().split())


@dataclass
class Table:
    """Columns by `column_key`, each a Series or a list of values of any type."""

    name: str
    columns: dict[str, Column]
    # Each row's number in its file. Without them, rows count from 1.
    numbers: pl.Series | range | None = None
    # The cells came from a text file or a sheet, so they are strings whatever they stand for.
    untyped: bool = False
    empty_rows: int = 0
    opening: bool = True  # it is the first block of its table, or the whole

    @classmethod
    def named(cls, name: str, columns: Iterable[tuple[object, Column]], **rest: Any) -> "Table":
        keyed: dict[str, Column] = {}
        for title, column in columns:
            if (key := column_key(title)) in keyed:
                raise BroadsheetError(f"{name} has two columns called {quoted(key)}. Rename one.")
            if key:
                keyed[key] = column
        check_width(name, len(keyed))
        return cls(name, keyed, **rest)

    @classmethod
    def of(cls, rows: Rows, name: str) -> "Table":
        if isinstance(rows, Table):
            return rows
        if isinstance(rows, pl.LazyFrame):
            rows = rows.collect()
        if isinstance(rows, pl.DataFrame):
            return cls.named(name, rows.to_dict().items())
        if (pandas := sys.modules.get("pandas")) and isinstance(rows, pandas.DataFrame):
            if rows.index.name is not None and rows.index.name not in rows.columns:
                rows = rows.reset_index()
            return cls.named(name, ((title, _from_pandas(cells)) for title, cells in rows.items()))
        if not isinstance(rows, list | tuple):
            raise BroadsheetError(
                f"{name} must be a Polars or pandas frame or a list of dicts, "
                f"not {type(rows).__name__}."
            )
        columns: dict[str, Column] = {}
        keys: dict[object, list[Any]] = {}
        for at, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise BroadsheetError(f"{name}, row {at + 1}: {quoted(row)} has no named fields.")
            for title, value in row.items():
                if title not in keys:
                    check_width(name, len(keys) + 1)
                    cells = columns.setdefault(column_key(title), [None] * len(rows))
                    assert isinstance(cells, list)
                    keys[title] = cells
                keys[title][at] = value
        return cls(name, columns or ({"": [None] * len(rows)} if rows else {}))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __contains__(self, field: str) -> bool:
        return field in self.columns

    def text(self, field: str) -> pl.Series:
        """A column that is known to be a Series of strings."""
        column = self.columns[field]
        assert isinstance(column, pl.Series)
        return column

    def fail(self, at: int, cause: str) -> NoReturn:
        number = at + 1 if self.numbers is None else self.numbers[at]
        raise BroadsheetError(f"{self.name}, row {number}: {cause}") from None

    def refuse(self, wrong: pl.Series, cause: str) -> None:
        """Fail at the first row that is `wrong`, if any is."""
        if wrong.any():
            self.fail(wrong.arg_true()[0], cause)

    def distinct(self, field: str, most: int) -> list[Any]:
        """The first `most` different values of a column, nulls aside."""
        column = self.columns[field]
        if isinstance(column, pl.Series) and not column.dtype.is_object():
            return column.drop_nulls().unique(maintain_order=True).head(most).to_list()
        return list({repr(cell): cell for cell in column if cell is not None}.values())[:most]

    def convert(
        self,
        field: str,
        cell: Callable[[Any], Any],
        dtype: pl.DataType,
        shortcut: Callable[[pl.Series], pl.Series | None] | None = None,
    ) -> pl.Series:
        """A column after `cell`, which holds the rule and raises ValueError with the cause.

        `shortcut` converts the ordinary values of a long column at once, and leaves the others
        null. A column that the table lacks is all null.
        """
        column = self.columns.get(field)
        if column is None:
            return _null(field, dtype).new_from_index(0, len(self))

        def converted(values: list[Any], row_of: Callable[[int], int]) -> pl.Series:
            results: list[Any] = []
            try:
                for value in values:
                    results.append(None if value is None else cell(value))
            except (ValueError, OverflowError) as error:
                self.fail(row_of(len(results)), f"{field} {quoted(values[len(results)])} {error}")
            return _series(field, results, dtype)

        if isinstance(column, list):
            column = _as_texts(column) if len(column) > _MANY_ROWS else column
        if isinstance(column, list):
            return converted(column, int)
        if len(column) <= FEW_ROWS or column.dtype.is_nested() or column.dtype.is_object():
            return converted(column.to_list(), int)
        if isinstance(column.dtype, pl.Categorical | pl.Enum):
            column = column.cast(pl.String)
        done = shortcut(column) if shortcut else None
        if done is not None and done.null_count() == column.null_count():
            return done.alias(field)
        rest = column if done is None else column.filter(done.is_null())
        rest = rest.drop_nulls().unique(maintain_order=True)
        if not len(rest):
            return _null(field, dtype).new_from_index(0, len(self))
        results = converted(rest.to_list(), lambda at: (column == rest[at : at + 1]).arg_true()[0])
        places = column.replace_strict(rest, pl.arange(len(rest), eager=True), default=None)
        mapped = results.gather(places)
        return (mapped if done is None else done.fill_null(mapped)).alias(field)


@dataclass(frozen=True)
class Blocks:
    """A table of any length, a block of rows at a time. It can be read more than once."""

    name: str
    read: Callable[[], Iterator[Table]]  # yields at least one block
    count: float  # about how many blocks there are

    @classmethod
    def of(cls, rows: Rows, name: str) -> "Blocks":
        table = Table.of(rows, name)

        def read() -> Iterator[Table]:
            for start in range(0, len(table), _ROWS_PER_BLOCK):
                stop = min(start + _ROWS_PER_BLOCK, len(table))
                columns = {key: column[start:stop] for key, column in table.columns.items()}
                yield Table(name, columns, range(start + 1, stop + 1), opening=not start)

        if len(table) <= _ROWS_PER_BLOCK:
            return cls(name, lambda: iter([table]), 1)
        return cls(name, read, len(table) / _ROWS_PER_BLOCK)

    def __iter__(self) -> Iterator[Table]:
        return iter(self._all) if self.count <= 1 else tracked(self.read(), self.name, self.count)

    @cached_property
    def first(self) -> Table:
        return self._all[0] if self.count <= 1 else next(self.read())

    @property
    def whole(self) -> Table:
        """All blocks as one. The last has every column."""
        if len(tables := list(self)) == 1:
            return tables[0]
        columns: dict[str, Column] = {}
        for key in tables[-1].columns:
            parts = [table.columns.get(key, [None] * len(table)) for table in tables]
            typed = [part for part in parts if isinstance(part, pl.Series)]
            if len(typed) == len(parts) and len({part.dtype for part in typed}) == 1:
                columns[key] = pl.concat(typed)
            else:
                lists = (part if isinstance(part, list) else part.to_list() for part in parts)
                columns[key] = [cell for part in lists for cell in part]
        counted = [table.numbers for table in tables if isinstance(table.numbers, pl.Series)]
        return replace(
            tables[0],
            columns=columns,
            numbers=pl.concat(counted) if counted else None,
            empty_rows=sum(table.empty_rows for table in tables),
        )

    @cached_property
    def _all(self) -> list[Table]:
        return list(self.read())


def tracked(blocks: Iterator[Block], name: str, count: float) -> Iterator[Block]:
    """The blocks of a file, with a bar if there are enough to wait for."""
    return track(blocks, f"Reading {name}", math.ceil(count)) if count > 4 else blocks


def check_size(name: str, rows: int, columns: int) -> None:
    """Short and empty rows are filled up, so little text can stand for very many cells."""
    check_width(name, columns)
    if rows * columns > limits.BLOCK_CELLS:
        raise BroadsheetError(
            f"{name} has a stretch of {rows:,} rows that are mostly empty, under {columns:,} "
            "columns. Remove the empty rows or the unused columns."
        )


def check_width(name: str, columns: int) -> None:
    if columns > limits.TABLE_COLUMNS:
        raise BroadsheetError(
            f"{name} has more than {limits.TABLE_COLUMNS:,} columns. Leave out the unused ones."
        )


@lru_cache(maxsize=64)
def _null(name: str, dtype: pl.DataType) -> pl.Series:
    return pl.Series(name, [None], dtype)


def _series(name: str, values: list[Any], dtype: pl.DataType) -> pl.Series:
    if not isinstance(dtype, pl.List) or len(values) <= FEW_ROWS:
        return pl.Series(name, values, dtype)
    # Polars makes a Series of each inner list, which is many times slower than Arrow.
    import pyarrow

    return pl.Series(name, pyarrow.array(values, pyarrow.large_list(pyarrow.large_string())))


def _as_texts(cells: list[Any]) -> Column:
    """A Series, if all the cells are valid text."""
    if {str} <= set(map(type, cells)) <= {str, type(None)}:
        with suppress(UnicodeError):
            return pl.Series(cells, dtype=pl.String)
    return cells


def _from_pandas(cells: Any) -> Column:
    if cells.dtype != object and len(cells) > FEW_ROWS:
        return pl.Series(cells)
    return list(cells.astype(object).where(cells.notna(), None))
