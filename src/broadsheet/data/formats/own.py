"""A user's own tables of items, events and readers."""

import re

import polars as pl

from broadsheet.data.contents import Contents, catalog_of, check_matches, record
from broadsheet.data.formats.fields import require, unused, with_fields
from broadsheet.data.formats.table import Rows, Table, quoted
from broadsheet.data.grouping import grouped
from broadsheet.data.impressions import LIKE
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import DEFAULT_LIKE_FROM, parse_events, parse_items, parse_users
from broadsheet.data.urls import resolve_urls
from broadsheet.errors import BroadsheetError
from broadsheet.progress import note

_TIME_LIKE = re.compile(r"time(stamp)?$|date|_at$|^ts$|^when$")
# With this many ratings, a scale of 1 to 5 would have shown a like.
_ENOUGH_RATINGS = 100


def from_tables(
    items: Rows, events: Rows | None, users: Rows | None, options: ReadOptions
) -> Contents:
    report = Report()
    items = _noted(Table.of(items, "items"), "items", options, report)
    catalog = catalog_of(parse_items(items, options=options), report)
    readers = Readers()
    if users is not None:
        people = parse_users(record(Table.of(users, "users"), report), options=options)
        report.count("repeated_users", len(people) - people["user"].n_unique())
        readers.upsert(people)

    table = Table.of([] if events is None else events, "events")
    if events is not None:
        require(with_fields(table, "events", options), "events", "user", "session")
        _noted(table, "events", options, report)
    parsed = parse_events(table, options=options if table.columns else ReadOptions(), report=report)
    _refuse_shared_id(parsed["user"], table.name)
    resolved = resolve_urls(parsed, catalog)
    if resolved is not parsed:
        report.count("events_renamed", len((resolved["item"] != parsed["item"]).arg_true()))
    item = catalog.rows(resolved["item"])
    check_matches(catalog, item, table.name, items.name)
    numbered = resolved.with_columns(user=readers.ids.rows(resolved["user"], add=True), item=item)
    like_from = _like_from(parsed, options, table.name)
    del events, table, parsed, resolved  # the text takes several times the room of the numbers
    impressions, event_ids = grouped(numbered, report)
    return Contents(
        catalog,
        readers,
        impressions,
        like_from=like_from,
        options=options,
        report=report,
        event_ids=event_ids,
    )


def _noted(table: Table, kind: str, options: ReadOptions, report: Report) -> Table:
    fields = with_fields(table, kind, options)
    if others := unused(fields, kind):
        report.unused_columns[table.name] = others
    field = "time" if kind == "events" else "published"
    if field not in fields and options.column(kind, field) is None:
        for name in list(filter(_TIME_LIKE.search, others))[:1]:
            note(
                f"{table.name} has no {field} column. If {quoted(name)} is one, "
                f"pass --column {field}={quoted(name)[1:-1]}."
            )
    return record(table, report)


def _refuse_shared_id(user: pl.Series, name: str) -> None:
    counts = user.drop_nulls().value_counts(name="events", sort=True)
    if len(counts) < 50:
        return
    busiest, events = counts.row(0)
    if events > 0.2 * len(user) and events > 100 * counts.select(pl.median("events")).item():
        raise BroadsheetError(
            f"In {name}, user {quoted(busiest)} has {events / len(user):.0%} of the events, so it "
            f"probably stands for everyone who was not signed in. "
            f"Pass --anonymous {quoted(busiest)[1:-1]}."
        )


def _like_from(events: pl.DataFrame, options: ReadOptions, name: str) -> float | None:
    if options.like_from is not None or not events["rating"].count():
        return options.like_from
    if events["rating"].count() >= _ENOUGH_RATINGS and not (events["action"] == LIKE).any():
        raise BroadsheetError(
            f"No rating in {name} reaches {DEFAULT_LIKE_FROM:g}, so the scale is probably not 1 to "
            "5. Pass --like-from with the lowest rating that is a like."
        )
    return DEFAULT_LIKE_FROM
