"""Which articles may be served at all, and which a reader has had already.

The copies of a title are one story, and an article without a title is a story of its own.
"""

from typing import NamedTuple

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, NO_TIME
from broadsheet.retrieval.lists import Lists, compressed
from broadsheet.topics.lanes import inlined


def eligible_rows(
    catalog: Catalog, now: int, max_age: int | None, read: Array | None = None
) -> Array:
    """In order: listed, not hidden, neither too old nor too new, and no story that was `read`."""
    newest = END_OF_TIME if now == NO_TIME else now
    oldest = NO_TIME if now == NO_TIME or max_age is None else max(now - max_age, NO_TIME)
    rows = _current(catalog.facts, oldest, newest)
    return rows if read is None else unread(catalog, rows, read)


def unread(catalog: Catalog, rows: Array, read: Array) -> Array:
    if not len(read):
        return rows
    return Barred.of(catalog, Lists.of(read)).removed_from(Lists.of(rows)).rows


class Barred(NamedTuple):
    """For each query, a set of stories: a hash table in `table[offsets[q]:offsets[q + 1]]`."""

    facts: Array
    table: Array
    offsets: Array

    @classmethod
    def of(cls, catalog: Catalog, had: Lists) -> "Barred":
        facts = catalog.facts
        return cls(facts, *_tables(facts, had.rows, had.offsets))

    def removed_from(self, lists: Lists) -> Lists:
        return Lists(*_unbarred(self, lists))


def without_copies(catalog: Catalog, lists: Lists) -> Lists:
    """Of each story in a list, the first."""
    return Lists(*_first_copies(catalog.facts, lists))


@inlined
def is_barred(barred: Barred, query: int, row: int) -> bool:
    start, stop = barred.offsets[query], barred.offsets[query + 1]
    return bool(barred.table[_slot(barred.table, start, stop, _story(barred.facts, row))])


@inlined
def _story(facts: Array, row: int) -> int:
    """Never 0, which marks an empty slot."""
    story = facts[row]["story"]
    return int(story + 1 if story >= 0 else -row - 1)


@inlined
def _slot(table: Array, start: int, stop: int, story: int) -> int:
    """Where the story is, or else would go. The table's size is a power of two."""
    mask = stop - start - 1
    at = (story * 2654435761 >> 12) & mask
    while table[start + at] and table[start + at] != story:
        at = (at + 1) & mask
    return start + at


@inlined
def _room(count: int) -> int:
    size = 2
    while size <= 2 * count:
        size *= 2
    return size


@kernel()
def _tables(facts: Array, rows: Array, offsets: Array) -> tuple[Array, Array]:
    bounds = np.zeros(len(offsets), np.int64)
    for query in range(len(offsets) - 1):
        bounds[query + 1] = bounds[query] + _room(offsets[query + 1] - offsets[query])
    table = np.zeros(bounds[-1], np.int32)
    for query in range(len(offsets) - 1):
        for at in range(offsets[query], offsets[query + 1]):
            story = _story(facts, rows[at])
            table[_slot(table, bounds[query], bounds[query + 1], story)] = story
    return table, bounds


@kernel()
def _unbarred(barred: Barred, lists: Lists) -> tuple[Array, Array, Array]:
    kept = np.empty(len(lists.rows), np.bool_)
    for query in range(len(lists.offsets) - 1):
        for at in range(lists.offsets[query], lists.offsets[query + 1]):
            kept[at] = not is_barred(barred, query, lists.rows[at])
    return compressed(lists, kept)


@kernel()
def _first_copies(facts: Array, lists: Lists) -> tuple[Array, Array, Array]:
    kept = np.empty(len(lists.rows), np.bool_)
    for query in range(len(lists.offsets) - 1):
        told = np.zeros(_room(lists.offsets[query + 1] - lists.offsets[query]), np.int32)
        for at in range(lists.offsets[query], lists.offsets[query + 1]):
            story = _story(facts, lists.rows[at])
            slot = _slot(told, 0, len(told), story)
            kept[at], told[slot] = not told[slot], story
    return compressed(lists, kept)


@kernel()
def _current(facts: Array, oldest: int, newest: int) -> Array:
    rows, count = np.empty(len(facts), np.int32), 0
    for row in range(len(facts)):
        fact = facts[row]
        in_time = (oldest <= fact["published"] <= newest) | (fact["published"] == NO_TIME)
        rows[count] = row
        count += fact["listed"] & in_time & (not fact["hidden"])
    return rows[:count]
