"""MIND: `news.tsv` and `behaviors.tsv`."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import polars as pl
from polars.exceptions import PanicException, PolarsError

from broadsheet import limits
from broadsheet.arrays import Array, grown, offsets_of
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import NO_TIME
from broadsheet.data.compact import Growing, renumber
from broadsheet.data.contents import Contents, catalog_of, check_matches, record
from broadsheet.data.formats import cells
from broadsheet.data.formats.folder import File, Folder
from broadsheet.data.formats.lexicon import Lexicon, strings, words
from broadsheet.data.formats.lists import ListBatches, check_histories, require_room
from broadsheet.data.formats.tabbed import Tabbed, read_tabbed
from broadsheet.data.formats.table import Table, quoted
from broadsheet.data.formats.text import block_count
from broadsheet.data.formats.times import times
from broadsheet.data.impressions import UNLABELLED, Impressions, clicked_entries
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import parse_items
from broadsheet.errors import BroadsheetError

_NEWS = ("item", "category", "subcategory", "title", "abstract", "url", "entities", "more_entities")
_BEHAVIORS = ("impression", "user", "time", "history", "candidates")
_ENTITIES = pl.List(pl.Struct({"WikidataId": pl.String, "Type": pl.String}))


def read_mind(folder: Folder, options: ReadOptions) -> Contents:
    report = Report("mind")
    news, behaviors = folder.find_nearby("news.tsv"), folder.find("behaviors.tsv")
    if news is None:
        raise BroadsheetError(f"{folder.name} has no news.tsv. Put it there or one folder up.")
    tables = (record(block.table(*_NEWS), report) for block in read_tabbed(news, _NEWS, least=4))
    catalog = catalog_of(pl.concat([parse_items([]), *map(_articles, tables)]), report)
    readers, impressions = Readers(), ListBatches().finish(clicked_entries(np.zeros(0, np.int32)))
    if behaviors:
        impressions = _behaviors(behaviors, catalog, readers, options, report)
        check_matches(impressions.item, behaviors.name, catalog)
    return Contents(catalog, readers, impressions, options=options, report=report)


def _behaviors(
    file: File, catalog: Catalog, readers: Readers, options: ReadOptions, report: Report
) -> Impressions:
    batches, users, spellings = ListBatches(), Lexicon(), [pl.Series(dtype=pl.String)]
    candidates, histories = _Candidates(catalog), _Histories(catalog)
    for block in read_tabbed(file, _BEHAVIORS, least=5):
        table = record(block.table("impression", "user", "time"), report)
        lengths, item, label = candidates.of(block)
        start, stop = histories.of(block)
        if table.opening:
            scale = block_count(file)
            require_room(file, len(table) * scale, len(item) * scale, stop.max(initial=0) * scale)
        known, user = len(users), users.numbers(*block.spans["user"])
        spellings.append(cells.ids(table, "user").gather(_first_uses(user, known)))
        time = times(table, "time", options.day_order or "mdy", options.time_zone)
        batches.add(
            cells.ids(table, "impression"),
            user=user,
            time=time.fill_null(NO_TIME).to_numpy(),
            history_start=start,
            history_stop=stop,
            lengths=lengths,
            item=item,
            label=label,
        )
    read = histories.items.finish()
    del candidates, histories, users  # their text makes room for the entries
    names = pl.concat(spellings).replace(list(set(options.anonymous)), None)
    rows, impressions = readers.ids.rows(names, add=True), batches.finish(clicked_entries(read))
    return replace(impressions, user=renumber(impressions.user, rows))


def _first_uses(numbers: Array, known: int) -> Array:
    """Where a lexicon gave out each of its numbers from `known` on."""
    highest = np.maximum.accumulate(np.append(known - 1, numbers))
    return np.flatnonzero(np.diff(highest))


def _mentions(table: Table, field: str) -> pl.Series:
    spelt = table.text(field).str.strip_chars().replace("", "[]")
    table.refuse(
        spelt.str.starts_with('"['),
        "its cells were put in quotes when the file was saved again, which MIND's never are. "
        "Use the file as published, or save it without quoting.",
    )
    cause = "entities must be a JSON list of objects with WikidataId and Type. Correct the cell."
    # Polars would overflow its stack on deep nesting.
    table.refuse(spelt.str.count_matches(r"[\[{]") > limits.ENTITY_BRACKETS, cause)

    def decoded(rows: int) -> pl.Series | None:
        try:
            mentions = spelt.head(rows).str.json_decode(_ENTITIES)
        except (PolarsError, PanicException):
            return None
        return mentions if len(mentions) == rows else None

    if (mentions := decoded(len(spelt))) is None:
        table.fail(
            bisect_left(range(len(spelt)), True, key=lambda n: decoded(n + 1) is None), cause
        )
    return mentions.alias(field)


def _articles(table: Table) -> pl.DataFrame:
    mentions = [_mentions(table, field) for field in ("entities", "more_entities")]
    entity = pl.element().struct.field("WikidataId")
    both = pl.concat_list(pl.all()).list.eval(
        pl.element().filter(entity.is_not_null() & entity.is_first_distinct())
    )
    entities = pl.DataFrame(mentions).select(
        entities=both.list.eval(entity),
        entity_types=both.list.eval(pl.element().struct.field("Type").fill_null("")),
    )
    text = {name: table.columns[name] for name in _NEWS[:6]}
    return parse_items(replace(table, columns=text)).with_columns(entities)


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
        at = np.searchsorted(offsets_of(lengths), _first_uses(numbers, known), "right") - 1
        assert isinstance(rows.numbers, pl.Series)
        new = Table(rows.name, {"item": strings(*self._words.spans(known))}, rows.numbers[at])
        return lengths, numbers, new

    def _learn(self, new: Table, names: pl.Series) -> None:
        names = cells.ids(replace(new, columns={"item": names}), "item")
        new.refuse(names.is_null(), "an id is empty. Remove it.")
        self._items = np.append(self._items, self._catalog.rows(names))


class _Candidates(_Words):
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


class _Histories(_Words):
    """Each distinct history once."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        self.items = Growing(np.int32)
        self._texts, self._offsets = Lexicon(), np.zeros(1, np.int64)

    def of(self, block: Tabbed) -> tuple[Array, Array]:
        known, texts = len(self._texts), self._texts.numbers(*block.spans["history"])
        assert isinstance(block.rows.numbers, pl.Series)
        rows = replace(block.rows, numbers=block.rows.numbers[_first_uses(texts, known)])
        lengths, numbers, new = self._read(rows, *self._texts.spans(known))
        check_histories(rows, lengths)
        self._learn(new, new.text("item"))
        self._offsets = grown(self._offsets, len(self._texts) + 1)
        self._offsets[known : len(self._texts) + 1] = len(self.items) + offsets_of(lengths)
        self.items.add(self._items.take(numbers))
        return self._offsets[texts], self._offsets[texts + 1]
