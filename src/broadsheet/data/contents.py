"""What a log is made of."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.compact import counted
from broadsheet.data.event_rows import EventIds
from broadsheet.data.formats.table import Table, quoted
from broadsheet.data.impressions import Impressions
from broadsheet.data.knowledge import Knowledge
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.errors import BroadsheetError
from broadsheet.progress import note


@dataclass(eq=False, repr=False)
class Contents:
    catalog: Catalog
    readers: Readers
    impressions: Impressions
    knowledge: Knowledge = field(default_factory=Knowledge)
    like_from: float | None = None  # the rating from which a vote is a like, if there are ratings
    source: str = "the log"  # where it came from, for messages
    options: ReadOptions = field(default_factory=ReadOptions)
    report: Report = field(default_factory=Report)
    event_ids: EventIds | None = None


def catalog_of(items: pl.DataFrame, report: Report) -> Catalog:
    catalog = Catalog()
    add_items(catalog, items, report)
    return catalog


def add_items(catalog: Catalog, items: pl.DataFrame, report: Report) -> None:
    """Rows in order of first appearance, each with the text of its last."""
    known, rows = len(catalog), catalog.rows(items["item"])
    report.count("repeated_items", repeated := len(items) - (len(catalog) - known))
    catalog.upsert(items.filter(pl.Series(rows).is_last_distinct()) if repeated else items)


def record(table: Table, report: Report) -> Table:
    report.files[table.name] = report.files.get(table.name, 0) + len(table)
    report.count("empty_rows", table.empty_rows)
    return table


def check_matches(item: Array, events: str, catalog: Catalog, *others: Catalog) -> None:
    """Print the share of events whose item has a row, unless it is all, and stop below a half.

    `item` holds rows of `catalog`. The article may also be one of the `others`.
    """
    if catalog.listed.all() or not len(item):
        return
    unmatched = counted(item, len(catalog)) * ~catalog.listed
    for other in others:
        rows = np.flatnonzero(unmatched)
        there = other.ids.rows([catalog.ids.names[row] for row in rows.tolist()])
        unmatched[rows[np.append(other.listed, False)[there]]] = 0
    if (share := (len(item) - unmatched.sum()) / len(item)) == 1:
        return
    example = quoted(catalog.ids.names[unmatched.argmax()])
    rate = f"{np.floor(share * 1000) / 10:g}% of the events in {events} match an article"
    if share < 0.5:
        ids = [one.ids.names[one.listed.argmax()] for one in (catalog, *others) if one.listed.any()]
        known = f"have ids like {quoted(ids[0])}" if ids else "table has no rows"
        raise BroadsheetError(
            f"Only {rate}. The items {known}, and none is {example}. Use the same ids in both, "
            "map the right columns with --column, or give the items a url column."
        )
    note(
        f"{rate}. The other {unmatched.sum():,} are kept, "
        f"but their items, such as {example}, are never recommended."
    )
