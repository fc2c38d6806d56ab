"""Checking items, readers and events. Files, frames and requests all pass through here.

Each function takes a Polars or pandas frame or a list of dicts. It returns every row, in input
order, or raises `BroadsheetError` with the first bad row and the cause.
"""

import re
from collections.abc import Collection, Mapping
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
from broadsheet.data.formats.fields import refuse_unread_readers, require, unused, with_fields
from broadsheet.data.formats.guesses import UnreadFeedback
from broadsheet.data.formats.table import Rows, Table, quoted
from broadsheet.data.formats.times import moment, times
from broadsheet.data.impressions import CLICK, DISLIKE, LIKE, SHOWN
from broadsheet.data.options import TEXT_FIELDS, ReadOptions
from broadsheet.data.report import Report
from broadsheet.errors import BroadsheetError

DEFAULT_LIKE_FROM = 4.0

_DEFAULTS = ReadOptions()
_SKIP, _UNSTATED = 9, 8
_ACTIONS = {"click": CLICK, "shown": SHOWN, "like": LIKE, "dislike": DISLIKE}
_SESSION = "\0"  # which no id holds
_NULLS = ("NA", "N/A", "NULL", "null", "None", "NaN", "nan", "\\N")
_LABELS = ("category", "subcategory")


def parse_time(value: str | datetime | int | float, zone: str | None = None) -> int:
    """Microseconds since 1970. A number's size tells its unit, from seconds to nanoseconds."""
    try:
        time = moment(value, zone=zone)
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
        times(table, "published", options.day_order, options.time_zone),
        *(cells.texts(table, field) for field in (*TEXT_FIELDS, "url")),
        *(
            cells.in_one_spelling(table.convert(field, cells.label, pl.String()))
            for field in _LABELS
        ),
        *entities(table),
    ]
    by_name = {column.name: column for column in columns}
    return pl.DataFrame([by_name[name] for name in ITEM_SCHEMA])


def parse_users(rows: Rows, *, options: ReadOptions = _DEFAULTS) -> pl.DataFrame:
    """A string `user` column, and the attributes under lower-case names."""
    table = with_fields(Table.of(rows, "users"), "users", options)
    require(table, "users", "user")
    attributes = [attribute(table, name) for name in table.columns if name != "user"]
    user = without_decimals(_required_ids(table, "user"), table.untyped)
    return pl.DataFrame([user, *attributes])


def parse_events(
    rows: Rows, *, like_from: float | None = None, options: ReadOptions = _DEFAULTS
) -> pl.DataFrame:
    """Columns user, item, time, action, rating, impression and event_id, not yet grouped."""
    table, feedback = with_fields(Table.of(rows, "events"), "events", options), UnreadFeedback()
    require(table, "events", "item")
    refuse_unread_readers(table)
    if like_from is not None:
        options = options.model_copy(update={"like_from": like_from})
    events = event_columns(table, options, Report(), feedback)
    feedback.refuse(table.name)
    if "session" in table:
        events = events.with_columns(reader_names(events["user"], untyped=False))
    return events


def event_columns(
    table: Table, options: ReadOptions, report: Report, feedback: UnreadFeedback
) -> pl.DataFrame:
    """What each row says by itself. `user` is yet to pass through `reader_names`."""
    rating = table.convert("rating", cells.number, pl.Float32())
    if options.column("events", "event") != "":
        feedback.add(table, unused(table, "events"), rating.has_nulls())
    action = _actions(table, rating, options)
    skipped = action == _SKIP
    item = cells.ids(table, "item")
    if item.has_nulls():
        table.refuse(item.is_null() & pl.Series(~skipped), "item is empty. Fill it in.")
    event_id = _optional_ids(table, "event_id")
    columns = [
        _visitors(table, options, report),
        item,
        times(table, "time", options.day_order, options.time_zone),
        pl.Series("action", action),
        rating,
        _optional_ids(table, "impression"),
        without_decimals(event_id, table.untyped and "event_id" in table),
    ]
    report.count("skipped_events", skipped.sum())
    return pl.DataFrame(columns).filter(~skipped) if skipped.any() else pl.DataFrame(columns)


def reader_names(visitors: pl.Series, untyped: bool) -> pl.Series:
    """The readers' ids, from all that one table's `user` column holds after `event_columns`."""
    is_session = visitors.str.starts_with(_SESSION).fill_null(False)
    if not is_session.any():
        return without_decimals(visitors, untyped)
    user = without_decimals(visitors.set(is_session, None), untyped)
    session = without_decimals(visitors.set(~is_session, None).str.slice(1), untyped)
    # Sessions and readers may both be numbered from 1.
    taken = session.is_in(user.drop_nulls().implode()).fill_null(False)
    return user.zip_with(~is_session, ("session:" + session).zip_with(taken, session))


def without_decimals(names: pl.Series, untyped: bool) -> pl.Series:
    """pandas saves a column of whole numbers as 7.0 when one of its cells is empty."""
    if untyped and names.str.ends_with(".0").all() and names.str.contains(r"^\d+\.0$").all():
        return names.str.strip_suffix(".0")
    return names


def _required_ids(table: Table, field: str) -> pl.Series:
    names = cells.ids(table, field)
    if names.has_nulls():
        table.refuse(names.is_null(), f"{field} is empty. Fill it in, or remove the row.")
    return names


def _optional_ids(table: Table, field: str) -> pl.Series:
    """R and databases write NA or NULL in an empty cell, which would join unrelated rows."""
    names = cells.ids(table, field)
    return _without(names, _NULLS) if table.untyped and field in table else names


def _without(names: pl.Series, unwanted: Collection[str]) -> pl.Series:
    found = names.is_in(list(unwanted)).fill_null(False) if unwanted else None
    return names if found is None or not found.any() else names.set(found, None)


def _visitors(table: Table, options: ReadOptions, report: Report) -> pl.Series:
    """Each row's user, or else its session behind a mark."""
    nobody = [*options.anonymous, *(f"{name}.0" for name in options.anonymous if table.untyped)]
    user = _without(cells.ids(table, "user"), nobody)
    if "session" not in table or not user.has_nulls():
        return user
    session = _without(_optional_ids(table, "session"), nobody)
    filled = user.zip_with(user.is_not_null(), _SESSION + session)
    report.count("events_from_sessions", user.null_count() - filled.null_count())
    return filled


def _actions(table: Table, rating: pl.Series, options: ReadOptions) -> Array:
    like_from = options.like_from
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
