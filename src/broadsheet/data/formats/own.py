"""A user's own tables of items, events and readers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from broadsheet.data.catalog import Catalog
from broadsheet.data.contents import Contents, catalog_of, record
from broadsheet.data.event_rows import EventCollector, EventRows
from broadsheet.data.formats.events import read_events
from broadsheet.data.formats.fields import require_fields, unused, with_fields
from broadsheet.data.formats.table import Blocks, Rows, Table, quoted
from broadsheet.data.formats.times import has_year_last, proven_order
from broadsheet.data.grouping import grouped
from broadsheet.data.impressions import LIKE
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import DEFAULT_LIKE_FROM, parse_items, parse_users
from broadsheet.errors import BroadsheetError
from broadsheet.progress import note

_TIME_FIELDS = {"items": "published", "events": "time"}
_TIME_LIKE = re.compile(r"time(stamp)?$|date|_at$|^ts$|^when$")
# With this many ratings, a scale of 1 to 5 would have shown a like.
_ENOUGH_RATINGS = 100


@dataclass(frozen=True)
class Tables:
    """One source's tables by kind, not yet read."""

    blocks: dict[str, Blocks]

    @classmethod
    def of(cls, **tables: Rows | None) -> "Tables":
        given = {kind: rows for kind, rows in tables.items() if rows is not None or kind == "items"}
        return cls({kind: Blocks.of(rows, kind) for kind, rows in given.items()})


def read_tables(
    sources: Sequence[Tables], options: ReadOptions, known: Sequence[Catalog] = ()
) -> list[Contents]:
    """Sources are read together, since a day's events mostly name the articles of earlier days."""
    for source in sources:
        require_fields({kind: one.first for kind, one in source.blocks.items()}, options)
    orders = {kind: _day_orders(sources, kind, options) for kind in _TIME_FIELDS}

    def dated(*kinds: str) -> ReadOptions:
        found = set().union(*(orders[kind] for kind in kinds))
        return options.model_copy(update={"day_order": found.pop()}) if len(found) == 1 else options

    read = [_without_events(source, dated("items")) for source in sources]
    for source, contents in zip(sources, read, strict=True):
        contents.options = dated("items", "events")
        if events := source.blocks.get("events"):
            _note_unread_time(events.first, "events", options)
            others = [one.catalog for one in reversed(read) if one is not contents]
            catalogs, report = [contents.catalog, *others, *known], contents.report
            rows = read_events(events, dated("events"), report, contents.readers, catalogs)
            contents.like_from = _like_from(rows, options, events.first.name)
            contents.impressions, contents.event_ids = grouped(rows, report)
    return read


def _without_events(source: Tables, options: ReadOptions) -> Contents:
    report, catalog, readers = Report(), Catalog(), Readers()
    if blocks := source.blocks.get("items"):
        items = record(blocks.whole, report)
        _note_unread_time(items, "items", options)
        if others := unused(with_fields(items, "items", options), "items"):
            report.unused_columns[items.name] = others
        catalog = catalog_of(parse_items(items, options=options), report)
    if blocks := source.blocks.get("users"):
        people = parse_users(record(blocks.whole, report), options=options)
        report.count("repeated_users", len(people) - people["user"].n_unique())
        readers.upsert(people)
    nothing, _ = grouped(EventCollector().finish(), report)
    return Contents(catalog, readers, nothing, like_from=options.like_from, report=report)


def _day_orders(sources: Sequence[Tables], kind: str, options: ReadOptions) -> set[str]:
    """The orders of day and month that the tables of one kind prove."""
    field, orders = _TIME_FIELDS[kind], set()

    def first_proof(tables: Iterable[Table]) -> str | None:
        proofs = (proven_order(with_fields(table, kind, options), field) for table in tables)
        return next(filter(None, proofs), None)

    for blocks in (source.blocks.get(kind) for source in sources if not options.day_order):
        if blocks and has_year_last(with_fields(blocks.first, kind, options), field):
            orders.add(first_proof([blocks.first]) or first_proof(blocks))
    return {order for order in orders if order}


def _note_unread_time(table: Table, kind: str, options: ReadOptions) -> None:
    fields, field = with_fields(table, kind, options), _TIME_FIELDS[kind]
    if field not in fields and options.column(kind, field) is None:
        for name in list(filter(_TIME_LIKE.search, unused(fields, kind)))[:1]:
            note(
                f"{table.name} has no {field} column. If {quoted(name)} is one, "
                f"pass --column {field}={quoted(name)[1:-1]}."
            )


def _like_from(events: EventRows, options: ReadOptions, name: str) -> float | None:
    ratings = np.count_nonzero(np.isfinite(events.rating))
    if options.like_from is not None or not ratings:
        return options.like_from
    if ratings >= _ENOUGH_RATINGS and not (events.action == LIKE).any():
        raise BroadsheetError(
            f"No rating in {name} reaches {DEFAULT_LIKE_FROM:g}, so the scale is probably not 1 to "
            "5. Pass --like-from with the lowest rating that is a like."
        )
    return DEFAULT_LIKE_FROM
