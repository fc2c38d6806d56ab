"""The candidates and histories of MIND, which are ids with spaces between them."""

from dataclasses import replace

import numpy as np
import polars as pl

from broadsheet.arrays import Array, grown, offsets_of
from broadsheet.compiled import kernel
from broadsheet.data.catalog import Catalog
from broadsheet.data.formats import cells
from broadsheet.data.formats.lexicon import Lexicon, first_uses, strings, words
from broadsheet.data.formats.lists import check_histories
from broadsheet.data.formats.tabbed import Tabbed
from broadsheet.data.formats.table import Table, quoted
from broadsheet.data.impressions import UNLABELLED


class _Words:
    """The ids in a column of lists. Each spelling is looked up once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._words = catalog, Lexicon()
        self._items = np.zeros(0, np.int32)  # by the number of the spelling

    def _read(
        self, rows: Table, data: Array, start: Array, stop: Array
    ) -> tuple[Array, Array, Table]:
        """The length of each list, the number of each word, and a table of the new words."""
        *spans, lengths = words(data, start, stop)
        known, numbers = len(self._words), self._words.numbers(data, *spans)
        at = np.searchsorted(offsets_of(lengths), first_uses(numbers, known), "right") - 1
        assert isinstance(rows.numbers, pl.Series)
        new = Table(rows.name, {"item": strings(*self._words.spans(known))}, rows.numbers[at])
        return lengths, numbers, new

    def _learn(self, new: Table, names: pl.Series) -> None:
        names = cells.ids(replace(new, columns={"item": names}), "item")
        new.refuse(names.is_null(), "an id is empty. Remove it.")
        self._items = np.append(self._items, self._catalog.rows(names))


class Candidates(_Words):
    _labels = np.zeros(0, np.int8)  # by the number of the spelling
    _labelled: bool | None = None

    def of(self, block: Tabbed) -> tuple[Array, Array, Array]:
        lengths, numbers, new = self._read(block.rows, *block.spans["candidates"])
        block.rows.refuse(pl.Series(lengths == 0), "there are no candidates. Remove the row.")
        spelt = new.text("item")
        marked, stems = spelt.str.contains(".-[01]$").to_numpy(), spelt.str.head(-2)
        if not self._labelled:
            as_labelled, as_bare = marked & self._listed(stems), self._listed(spelt)
        if self._labelled is None and len(spelt):
            # An id may itself end in -1, so the reading under which more ids are known wins.
            self._labelled = (as_labelled[numbers].sum(), marked.all()) > (
                as_bare[numbers].sum(),
                0,
            )
        if self._labelled:
            wrong, cause = ~marked, "does not end in -0 or -1, but other candidates do."
            labels = spelt.str.ends_with("1").to_numpy().astype(np.int8)
        else:
            wrong, cause = as_labelled & ~as_bare, "has a label, but other candidates have none."
            labels = np.full(len(spelt), UNLABELLED, np.int8)
        if wrong.any():
            new.fail(at := int(wrong.argmax()), f"{quoted(spelt[at])} {cause} Label all or none.")
        self._learn(new, stems if self._labelled else spelt)
        self._labels = np.append(self._labels, labels)
        return lengths, self._items.take(numbers), self._labels.take(numbers)

    def _listed(self, names: pl.Series) -> Array:
        return np.asarray(np.append(self._catalog.listed, False)[self._catalog.ids.rows(names)])


class Histories(_Words):
    """A reader's histories are mostly the same, or grow. What they share is stored once."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        self._stored, self._count = np.zeros(0, np.int32), 0
        self._latest = np.zeros((0, 2), np.int64)  # each reader's slice of `_stored`

    def of(self, block: Tabbed, user: Array) -> tuple[Array, Array]:
        """Each row's slice, which `finish` moves."""
        lengths, numbers, new = self._read(block.rows, *block.spans["history"])
        check_histories(block.rows, lengths)
        self._learn(new, new.text("item"))
        self._stored = grown(self._stored, self._count + len(numbers))
        self._latest = grown(self._latest, user.max(initial=0) + 1)
        start, self._count = _store(
            self._items.take(numbers), lengths, user, self._stored, self._count, self._latest
        )
        return start, start + lengths

    def finish(self, start: Array, stop: Array, user: Array) -> Array:
        """The articles that the slices of all rows now refer to."""
        return _share_beginnings(self._stored[: self._count], start, stop, user, len(self._latest))


@kernel()
def _store(
    items: Array, lengths: Array, user: Array, stored: Array, count: int, latest: Array
) -> tuple[Array, int]:
    start, first = np.empty(len(user), np.int64), 0
    for row, length in enumerate(lengths):
        known = latest[user[row]]
        same = length <= known[1] - known[0]
        for at in range(length):
            stored[count + at] = items[first + at]
            same = same and items[first + at] == stored[known[0] + at]
        if not same:
            known[0], known[1], count = count, count + length, count + length
        start[row], first = known[0], first + length
    return start, count


@kernel()
def _share_beginnings(items: Array, start: Array, stop: Array, user: Array, readers: int) -> Array:
    """Make each history that begins its reader's longest a slice of that. Returns what is left."""
    longest = np.zeros((readers, 2), np.int64)
    for row in range(len(user)):
        if stop[row] - start[row] > longest[user[row], 1] - longest[user[row], 0]:
            longest[user[row], 0], longest[user[row], 1] = start[row], stop[row]
    dropped = np.ones(len(items), np.bool_)
    for row in range(len(user)):
        length, other, same = stop[row] - start[row], longest[user[row], 0], True
        for at in range(length):
            same &= items[start[row] + at] == items[other + at]
        if same:
            start[row], stop[row] = other, other + length
        dropped[start[row] : stop[row]] = False
    place = np.zeros(len(items) + 1, np.uint32)
    for at in range(len(items)):
        items[place[at]] = items[at]
        place[at + 1] = place[at] + (not dropped[at])
    for row in range(len(user)):
        start[row], stop[row] = place[start[row]], place[stop[row]]
    return items[: place[-1]]
