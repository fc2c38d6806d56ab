"""Readers' attributes, which may be of any type."""

import re
from typing import Any

import polars as pl

from broadsheet.data.formats import cells
from broadsheet.data.formats.table import Table

# A leading zero marks a code, such as a postcode.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][+-][0-9][0-9]?)?")
_TRUTH = {"true": True, "false": False}


def attribute(table: Table, name: str) -> pl.Series:
    """A frame's column keeps its type. A text file's becomes numbers if all its cells are."""
    column = table.columns[name]
    if isinstance(column, pl.Series) and not table.untyped:
        if column.dtype.is_float():
            return column.fill_nan(None).alias(name)
        if column.dtype.is_integer() or column.dtype == pl.Boolean:
            return column.alias(name)
    spelt = table.convert(name, _text, pl.String())
    if not spelt.count():
        return spelt.cast(pl.Null)
    given = [value for value in spelt.drop_nulls().unique() if value.lower() not in cells.MISSING]
    if given and (table.untyped or not any(isinstance(value, str) for value in column)):
        if all(value.lower() in _TRUTH for value in given):
            return spelt.str.to_lowercase().replace_strict(_TRUTH, default=None)
        if all(map(_NUMBER.fullmatch, given)):
            numbers = spelt.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)
            whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
            return numbers.cast(pl.Int64) if whole else numbers
    return cells.in_one_spelling(spelt)


def _text(value: Any) -> str | None:
    return str(value) if hasattr(value, "isoformat") else cells.label(value)
