"""A user's own table of events, a block at a time."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from broadsheet import limits, memory
from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.compact import counted, renumber
from broadsheet.data.contents import check_matches, record
from broadsheet.data.event_rows import EventCollector, EventRows
from broadsheet.data.formats.fields import unused, with_fields
from broadsheet.data.formats.guesses import UnreadFeedback
from broadsheet.data.formats.table import Blocks, quoted
from broadsheet.data.ids import Ids
from broadsheet.data.impressions import SHOWN
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import event_columns, reader_names, without_decimals
from broadsheet.data.urls import aliases
from broadsheet.errors import BroadsheetError

# At the peak of reading, as measured on simulated logs.
_BYTES_PER_VIEW, _BYTES_PER_ACTION = 50, 85
# From here on, compiled look-ups win back the time that importing Numba takes.
_BLOCKS_WORTH_NUMBA = 20


def read_events(
    blocks: Blocks,
    options: ReadOptions,
    report: Report,
    readers: Readers,
    catalogs: Sequence[Catalog],
) -> EventRows:
    """Items get rows in the first of the catalogues, and may be articles of any."""
    name, untyped = blocks.first.name, blocks.first.untyped
    collector, feedback, visitors, pages = EventCollector(), UnreadFeedback(), Ids(), Ids()
    user_rows, item_rows = _numbering(visitors, blocks), _numbering(pages, blocks)
    for block in blocks:
        table = with_fields(record(block, report), "events", options)
        events = event_columns(table, options, report, feedback)
        if others := unused(table, "events"):
            report.unused_columns[name] = others
        if table.opening and blocks.count > 1:
            _require_room(events["action"].to_numpy(), blocks.count, name)
        user, item = user_rows(events["user"]), item_rows(events["item"])
        collector.add_frame(events.with_columns(user=user, item=item))
    feedback.refuse(name)
    del user_rows, item_rows
    rows = collector.finish()
    rows.impression_ids = without_decimals(rows.impression_ids, untyped)

    names = reader_names(pl.Series(visitors.names, dtype=pl.String), untyped)
    _refuse_thousands_marks(names, readers.ids.names, name, "users")
    rows.user = renumber(rows.user, readers.ids.rows(names, add=True))
    _refuse_shared_id(rows, readers.ids.names, name)

    found, uses = aliases(pages.names, *catalogs), counted(rows.item, len(pages))
    _refuse_thousands_marks(
        pl.Series(pages.names, dtype=pl.String), catalogs[0].ids.names, name, "items"
    )
    report.count("events_renamed", uses[pages.rows(list(found))].sum())
    rows.item = renumber(rows.item, catalogs[0].rows([found.get(one, one) for one in pages.names]))
    check_matches(rows.item, name, *catalogs)
    return rows


def _numbering(ids: Ids, blocks: Blocks) -> Callable[[pl.Series], Array]:
    if blocks.count < _BLOCKS_WORTH_NUMBA:
        return partial(ids.rows, add=True)
    from broadsheet.data.formats.lexicon import LongColumn

    return LongColumn(ids)


def _require_room(actions: Array, block_count: float, name: str) -> None:
    size = np.where(actions == SHOWN, _BYTES_PER_VIEW, _BYTES_PER_ACTION).sum() * block_count
    memory.require(
        size,
        f"Reading {name}, with about {len(actions) * block_count:,.0f} events,",
        "Export fewer days or a sample of the readers, or use a machine with more memory.",
    )


def _refuse_thousands_marks(used: pl.Series, listed: list[str], name: str, table: str) -> None:
    """Ids stay as typed, so 1,234 in one table would silently miss 1234 in the other."""
    if not len(used) or not listed:
        return
    known = pl.Series(listed)
    for one, other in ((used, known), (known, used)):
        if len(marked := one.filter(one.str.contains(r"^\d{1,3}([,.'\s]\d{3})+$"))):
            marked = marked.filter(~marked.is_in(other.implode()))
            digits = marked.str.replace_all(r"\D", "")
            missed = digits.is_in(other.implode()) & ~digits.is_in(one.implode())
            for at in missed.arg_true()[:1]:
                raise BroadsheetError(
                    f"{name} and the {table} table write one id as {quoted(marked[at])} and as "
                    f"{quoted(digits[at])}. Save the ids without thousands marks."
                )


def _refuse_shared_id(rows: EventRows, readers: list[str], name: str) -> None:
    if not len(rows) or not readers:
        return
    counts = counted(rows.user, len(readers))
    busiest, most, counts = int(counts.argmax()), counts.max(), counts[counts > 0]
    if len(counts) >= 50 and most > 0.2 * len(rows) and most > 100 * np.median(counts):
        cause = f"{most / len(rows):.0%} of the events, so it probably stands for everyone who was"
        cause += " not signed in"
    elif most > limits.HISTORY_ENTRIES:
        counts = counted(rows.user[rows.action != SHOWN], len(readers))
        if counts[busiest := int(counts.argmax())] <= limits.HISTORY_ENTRIES:
            return
        cause = f"more than {limits.HISTORY_ENTRIES:,} clicks and votes, which no person has"
    else:
        return
    who = quoted(readers[busiest])
    raise BroadsheetError(f"In {name}, user {who} has {cause}. Pass --anonymous {who[1:-1]}.")
