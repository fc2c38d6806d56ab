"""Checking items, readers and events. Files, frames and requests all pass through here.

Each function takes a Polars or pandas frame or a list of dicts. It returns every row, in input
order, or raises `BroadsheetError` with the first bad row and the cause.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.catalog import ITEM_SCHEMA
from broadsheet.data.formats import cells
from broadsheet.data.formats.attributes import attribute
from broadsheet.data.formats.entities import entities
from broadsheet.data.formats.fields import (
    refuse_unread_feedback,
    refuse_unread_readers,
    require,
    with_fields,
)
from broadsheet.data.formats.table import Rows, Table, quoted
from broadsheet.data.formats.times import moment, times
from broadsheet.data.impressions import CLICK, DISLIKE, LIKE, SHOWN
from broadsheet.data.options import TEXT_FIELDS, ReadOptions
from broadsheet.data.report import Report
from broadsheet.data.urls import resolve_urls
from broadsheet.errors import BroadsheetError

__all__ = ["parse_events", "parse_items", "parse_time", "parse_users", "resolve_urls"]

DEFAULT_LIKE_FROM = 4.0

_DEFAULTS = ReadOptions()
_SKIP, _UNSTATED = 9, 8
_ACTIONS = {"click": CLICK, "shown": SHOWN, "like": LIKE, "dislike": DISLIKE}
_LABELS = ("category", "subcategory")


def parse_time(value: str | datetime | int | float) -> int:
    """Microseconds since 1970. A number's size tells its unit, from seconds to nanoseconds."""
    try:
        time = moment(value)
    except (ValueError, OverflowError) as error:
        raise BroadsheetError(f"The time {quoted(value)} {error}") from None
    if time is None:
        raise BroadsheetError("The time is empty. Write it like 2025-03-31T14:05:00Z.")
    return time


def parse_items(rows: Rows, *, options: ReadOptions = _DEFAULTS) -> pl.DataFrame:
    """Articles in `ITEM_SCHEMA`."""
    table = with_fields(Table.of(rows, "items"), "items", options)
    require(table, "items", "item")
    require(table, "items", *TEXT_FIELDS)
    columns = [
        _required_ids(table, "item"),
        times(table, "published", options.day_order),
        *(cells.texts(table, field) for field in (*TEXT_FIELDS, "url")),
        *(cells.in_one_case(table.convert(field, cells.label, pl.String())) for field in _LABELS),
        *entities(table),
    ]
    by_name = {column.name: column for column in columns}
    return pl.DataFrame([by_name[name] for name in ITEM_SCHEMA])


def parse_users(rows: Rows, *, options: ReadOptions = _DEFAULTS) -> pl.DataFrame:
    """A string `user` column, and the attributes under lower-case names."""
    table = with_fields(Table.of(rows, "users"), "users", options)
    require(table, "users", "user")
    attributes = [attribute(table, name) for name in table.columns if name != "user"]
    return pl.DataFrame([_without_decimals(table, _required_ids(table, "user")), *attributes])


def parse_events(
    rows: Rows,
    *,
    like_from: float | None = None,
    options: ReadOptions = _DEFAULTS,
    report: Report | None = None,
) -> pl.DataFrame:
    """Columns user, item, time, action, rating, impression and event_id, not yet grouped."""
    table = with_fields(Table.of(rows, "events"), "events", options)
    require(table, "events", "item")
    report = report or Report()
    rating = table.convert("rating", cells.number, pl.Float32())
    refuse_unread_readers(table)
    if rating.has_nulls() and options.column("events", "event") != "":
        refuse_unread_feedback(table)
    like_from = options.like_from if like_from is None else like_from
    action = _actions(table, rating, like_from, options)
    skipped = action == _SKIP
    item = cells.ids(table, "item")
    if item.has_nulls():
        table.refuse(item.is_null() & pl.Series(~skipped), "item is empty. Fill it in.")
    columns = [
        _readers(table, options, report),
        item,
        times(table, "time", options.day_order),
        pl.Series("action", action),
        rating,
        _optional_ids(table, "impression"),
        _optional_ids(table, "event_id"),
    ]
    report.count("skipped_events", skipped.sum())
    return pl.DataFrame(columns).filter(~skipped) if skipped.any() else pl.DataFrame(columns)


def _required_ids(table: Table, field: str) -> pl.Series:
    names = cells.ids(table, field)
    if names.has_nulls():
        table.refuse(names.is_null(), f"{field} is empty. Fill it in, or remove the row.")
    return names


def _optional_ids(table: Table, field: str) -> pl.Series:
    """R and databases write NA or NULL in an empty cell, which would join unrelated rows."""
    names = cells.ids(table, field)
    if table.untyped and field in table:
        names = names.replace(["NA", "N/A", "NULL", "null", "None", "NaN", "nan", "\\N"], None)
    return _without_decimals(table, names)


def _without_decimals(table: Table, names: pl.Series) -> pl.Series:
    """pandas saves a column of whole numbers as 7.0 when one of its cells is empty."""
    if table.untyped and names.str.ends_with(".0").all() and names.str.contains(r"^\d+\.0$").all():
        return names.str.strip_suffix(".0")
    return names


def _readers(table: Table, options: ReadOptions, report: Report) -> pl.Series:
    user = _without_decimals(table, cells.ids(table, "user"))
    if options.anonymous:
        user = user.replace(list(set(options.anonymous)), None)
    if "session" not in table or not user.has_nulls():
        return user
    session = _optional_ids(table, "session")
    if options.anonymous:
        session = session.replace(list(set(options.anonymous)), None)
    if user.null_count() < len(user):
        # Sessions and readers may both be numbered from 1.
        taken = session.is_in(user.drop_nulls().unique().implode()).fill_null(False)
        session = ("session:" + session).zip_with(taken, session)
    filled = user.zip_with(user.is_not_null(), session)
    report.count("events_from_sessions", user.null_count() - filled.null_count())
    return filled


def _actions(
    table: Table, rating: pl.Series, like_from: float | None, options: ReadOptions
) -> Array:
    actions = _ACTIONS | {"rating": _UNSTATED, "": _UNSTATED}
    mapped: dict[str, str] = {}
    for name, spellings in options.values.items():
        for spelt in map(_event_key, spellings):
            if mapped.setdefault(spelt, name) != name:
                raise BroadsheetError(f"--value maps {quoted(spelt)} to two events. Choose one.")
            actions[spelt] = _ACTIONS.get(name, _SKIP)
    stated = table.convert("event", partial(_action, actions=actions), pl.Int8())
    action: Array = np.nan_to_num(stated.to_numpy(), nan=_UNSTATED).astype(np.int8)
    if rating.null_count() < len(rating):
        stars = rating.to_numpy()
        rated = ~np.isnan(stars) & ((action == _UNSTATED) | (action == CLICK))
        if like_from is None and (off_scale := rated & ((stars < 1) | (stars > 5))).any():
            table.fail(
                at := int(off_scale.argmax()),
                f"rating {stars[at]:g} is not on a scale of 1 to 5. "
                "Pass --like-from with the lowest rating that is a like.",
            )
        liked = stars[rated] >= np.float32(DEFAULT_LIKE_FROM if like_from is None else like_from)
        action[rated] = np.where(liked, LIKE, DISLIKE)
    action[action == _UNSTATED] = CLICK
    return action


def _event_key(value: Any) -> str:
    spelt = (cells.text(value) or "").casefold().replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^\+?(-?\d+)([.,]0+)?$", r"\1", spelt)


def _action(value: Any, actions: Mapping[str, int]) -> int:
    if (key := _event_key(value)) not in actions:
        raise ValueError(
            "is not click, shown, like or dislike. Map it, as in --value like=1,dislike=-1, "
            "or leave such rows out with --value skip=VALUE."
        )
    return actions[key]
