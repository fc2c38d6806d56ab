"""Ids, texts, numbers and lists, from whatever a cell holds."""

import ast
import json
import math
import re
import unicodedata
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from broadsheet import limits
from broadsheet.data.formats.table import Table

# What exports write for an empty cell. As an id or a text, each stands for itself.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "<na>"})

_ROUNDED_ID = r"^\d\.\d+[eE]\+\d\d$"
_ODD_IN_ID = "[^!-*,-~]"  # a space, a plus sign, or anything but printable ASCII
_NO_BREAK = "\N{NO-BREAK SPACE}"
_DECIMAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def text(value: Any) -> str | None:
    """A cell as trimmed text. A whole number has no decimals, even if it came as a float."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        if len(value) > limits.FIELD_CHARACTERS:
            raise ValueError(f"is longer than {limits.FIELD_CHARACTERS:,} characters. Shorten it.")
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise ValueError("holds half of a surrogate pair. Send valid Unicode.")
        return value.replace("\r\n", "\n").replace("\0", "").strip() or None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Integral | UUID):
        return str(value)
    if isinstance(value, Real | Decimal):
        if math.isnan(value):
            return None
        return str(math.floor(value) if math.isfinite(value) and value % 1 == 0 else value)
    raise ValueError(f"is a {type(value).__name__}. Give text or a number.")


def prose(value: Any) -> str | None:
    """Text with plain spaces and composed accents, whatever saved it. Ids stay as typed instead."""
    spelt = text(value)
    return spelt and unicodedata.normalize("NFC", spelt.replace(_NO_BREAK, " "))


def identifier(value: Any) -> str | None:
    name = text(value)
    if name is None:
        return None
    if len(name) > limits.ID_CHARACTERS:
        raise ValueError(f"is longer than {limits.ID_CHARACTERS:,} characters. Use a shorter id.")
    if (isinstance(value, float) and abs(value) >= 2**53) or re.match(_ROUNDED_ID, name):
        raise ValueError("was rounded as a number and lost digits. Export the ids as text.")
    return name


def number(value: Any) -> float | None:
    spelt = text(value)
    if spelt is None or spelt.lower() in MISSING:
        return None
    spelt = spelt.replace("\N{MINUS SIGN}", "-")
    if _GROUPED.fullmatch(spelt):
        raise ValueError("may have a decimal comma or a thousands mark. Write it without a comma.")
    if not _DECIMAL.fullmatch(spelt) or abs(parsed := float(spelt.replace(",", "."))) > 1e38:
        raise ValueError("is not a number. Write one such as 4 or 3.5, or leave it empty.")
    return parsed


def members(value: Any) -> list[Any]:
    """A list, one spelt in JSON or Python, or names between semicolons, bars or commas."""
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    spelt = text(value) or ""
    if not (spelt.startswith("[") and spelt.endswith("]")):
        return re.split("[;|]" if re.search("[;|]", spelt) else ",", spelt)
    try:
        try:
            return list(json.loads(spelt))
        except json.JSONDecodeError:
            return list(ast.literal_eval(spelt))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise ValueError('is not a list. Write ["a", "b"] or a; b.') from None


def label(value: Any) -> str | None:
    """A category. Of a list of them, the first."""
    if isinstance(value, list | tuple | np.ndarray):
        return next(filter(None, (prose(one) for one in value if one is not None)), None)
    return prose(value)


def ids(table: Table, field: str) -> pl.Series:
    return table.convert(field, identifier, pl.String(), _plain_ids)


def texts(table: Table, field: str) -> pl.Series:
    return table.convert(field, prose, pl.String(), _plain_texts)


def unquoted(column: pl.Series) -> pl.Series:
    """Cells without the quotes that a CSV writer put around them."""
    inner = column.str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"', literal=True)
    return inner.fill_null(column)


def in_one_spelling(labels: pl.Series) -> pl.Series:
    """Labels that differ only in case, width or a last full stop, in their commonest spelling."""

    def key(spelt: str) -> str:
        return unicodedata.normalize("NFKC", spelt).casefold().rstrip(".")

    if len(labels) < 2:
        return labels
    counts = labels.alias("label").drop_nulls().value_counts().sort("count", "label")
    commonest = {key(spelt): spelt for spelt in counts["label"]}
    if len(commonest) == len(counts):
        return labels
    return labels.replace({spelt: commonest[key(spelt)] for spelt in counts["label"]})


def _plain_ids(column: pl.Series) -> pl.Series | None:
    if column.dtype.is_integer():
        return column.cast(pl.String)
    if column.dtype == pl.String:
        # One search through all the cells costs a fraction of one search in each.
        shortest, longest = (lengths := column.str.len_bytes()).min(), lengths.max()
        fit = shortest != 0 and isinstance(longest, int) and longest <= limits.ID_CHARACTERS
        if fit and not column.str.join("").str.contains(_ODD_IN_ID)[0]:
            return column
    return _plain(column, limits.ID_CHARACTERS, rf"\r|\x00|{_ROUNDED_ID}")


def _plain_texts(column: pl.Series) -> pl.Series | None:
    plain = _plain(column, limits.FIELD_CHARACTERS, r"\r|\x00")
    if plain is None or plain.str.len_bytes().equals(plain.str.len_chars()):
        return plain
    return plain.str.replace_all(_NO_BREAK, " ").str.normalize("NFC")


def _plain(column: pl.Series, longest: int, odd: str) -> pl.Series | None:
    if column.dtype != pl.String:
        return None
    cell = pl.first().str.strip_chars()
    plain = cell.str.len_bytes().is_between(1, longest) & ~cell.str.contains(odd)
    return column.to_frame().select(pl.when(plain).then(cell)).to_series()
