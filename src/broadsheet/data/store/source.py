"""A store as a source for training."""

from os import PathLike

import polars as pl
import sqlalchemy as sa

from broadsheet.data.catalog import ITEM_SCHEMA, Catalog
from broadsheet.data.contents import Contents, catalog_of
from broadsheet.data.grouping import grouped
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import DEFAULT_LIKE_FROM
from broadsheet.data.store.records import EVENT_SCHEMA
from broadsheet.data.store.schema import head
from broadsheet.data.store.store import SPAN, Store, read_span


def read_store(location: str | PathLike[str], options: ReadOptions) -> Contents:
    """Everything in it, with served feeds as impressions.

    Its rows were checked when they were posted. Its events may name articles that only another
    source has, so no share of them needs to match.
    """
    items, events = [pl.DataFrame(schema=ITEM_SCHEMA)], [pl.DataFrame(schema=EVENT_SCHEMA)]
    hidden: list[str] = []
    with Store(location) as store, store.database.reading() as connection:
        for after in range(0, connection.execute(sa.select(head.c.seq)).scalar_one(), SPAN):
            changes = read_span(connection, after, after + SPAN)
            items.append(changes.article_frame())
            events.append(changes.event_frame())
            hidden += [state.item for state in changes.articles if state.hidden or state.deleted]
    report, frame = Report(), pl.concat(events)
    catalog = catalog_of(pl.concat(items), report)
    report.files[store.name] = len(catalog) + len(frame)
    catalog.hide(catalog.rows(hidden))  # also those whose text only another source has
    contents = contents_of(frame, catalog, report)
    contents.source, contents.options = store.name, options
    if frame["rating"].count():
        contents.like_from = DEFAULT_LIKE_FROM if options.like_from is None else options.like_from
    return contents


def contents_of(events: pl.DataFrame, catalog: Catalog, report: Report) -> Contents:
    """From events in `EVENT_SCHEMA`."""
    readers = Readers()
    numbered = events.with_columns(
        user=readers.ids.rows(events["user"], add=True), item=catalog.rows(events["item"])
    )
    impressions, event_ids = grouped(numbered, report)
    return Contents(catalog, readers, impressions, report=report, event_ids=event_ids)
