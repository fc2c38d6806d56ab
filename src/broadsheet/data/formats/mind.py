"""MIND: tab-separated, with no header and no quoting."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from polars.exceptions import PanicException, PolarsError

from broadsheet import limits
from broadsheet.arrays import Array, offsets_of
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import NO_TIME
from broadsheet.data.contents import Contents, catalog_of, check_matches, record
from broadsheet.data.formats import cells
from broadsheet.data.formats.delimited import utf8
from broadsheet.data.formats.folder import File, Folder
from broadsheet.data.formats.lists import ListBatches, clicked_entries
from broadsheet.data.formats.table import Table, quoted
from broadsheet.data.formats.times import times
from broadsheet.data.impressions import UNLABELLED
from broadsheet.data.knowledge import Knowledge
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import parse_items
from broadsheet.errors import BroadsheetError

_BLOCK_BYTES = 8 * 2**20
_NEWS = ("item", "category", "subcategory", "title", "abstract", "url", "entities", "more_entities")
_BEHAVIORS = ("impression", "user", "time", "history", "candidates")
_ENTITIES = pl.List(pl.Struct({"WikidataId": pl.String, "Type": pl.String}))


def read_mind(folder: Folder, options: ReadOptions) -> Contents:
    report = Report("mind")
    news, behaviors = folder.find_nearby("news.tsv"), folder.find("behaviors.tsv")
    if news is None:
        raise BroadsheetError(f"{folder.name} has no news.tsv. Put it there or one folder up.")
    articles = [_articles(record(table, report)) for table in _tables(news, _NEWS, least=4)]
    catalog, readers = catalog_of(pl.concat([parse_items([]), *articles]), report), Readers()
    words, histories, batches = _Words(catalog), _Histories(), ListBatches()
    for table in _tables(behaviors, _BEHAVIORS, least=5) if behaviors else ():
        record(table, report)
        lengths, item, label = words.candidates(table)
        start, stop = histories.add(table.text("history"), words)
        user = cells.ids(table, "user").replace(list(set(options.anonymous)), None)
        batches.add(
            cells.ids(table, "impression"),
            user=readers.ids.rows(user, add=True),
            time=times(table, "time", options.day_order or "mdy").fill_null(NO_TIME).to_numpy(),
            history_start=start,
            history_stop=stop,
            lengths=lengths,
            item=item,
            label=label,
        )
    read = np.concatenate(histories.items)
    del histories  # its hashes make room for the entries
    impressions = batches.finish(clicked_entries(read))
    check_matches(catalog, impressions.item, behaviors.name if behaviors else "", news.name)
    return Contents(catalog, readers, impressions, options=options, report=report)


def read_knowledge(folder: Folder) -> Knowledge:
    knowledge = Knowledge(
        _vectors(folder.find_nearby("entity_embedding.vec")),
        _vectors(folder.find_nearby("relation_embedding.vec")),
    )
    if triples := folder.find_nearby("triples.tsv"):
        for table in _tables(triples, ("head", "relation", "tail"), least=3):
            knowledge.triples += zip(*(table.text(name) for name in table.columns), strict=True)
    return knowledge


def _lines(file: File) -> Iterator[Table]:
    """The lines that are not empty, a block at a time."""
    first = 1
    with file.path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            block = utf8(block + stream.readline(limits.ROW_BYTES + 1), file.name, first)
            lines = pl.Series([block[:-1]]).cast(pl.String).str.split("\n").explode()
            filled = lines.str.contains(r"\S")
            numbers = filled.arg_true() + first
            empty = len(lines) - len(numbers)
            yield Table(file.name, {"line": lines.filter(filled)}, numbers, empty_rows=empty)
            first += len(lines)


def _tables(file: File, names: tuple[str, ...], least: int) -> Iterator[Table]:
    for table in _lines(file):
        parts = table.text("line").str.splitn("\t", len(names) + 1).struct.unnest().get_columns()
        table.refuse(
            parts[least - 1].is_null() | (parts[-1].str.strip_chars() != ""),
            f"expected {len(names)} cells with tabs between them, and no header: "
            f"{', '.join(names)}. Correct or remove the row.",
        )
        yield replace(table, columns=dict(zip(names, parts, strict=False)))


def _mentions(table: Table, field: str) -> pl.Series:
    spelt = table.text(field).str.strip_chars().replace("", None).fill_null("[]")
    cause = "entities must be a JSON list of objects with WikidataId and Type. Correct the cell."
    # Polars would overflow its stack on deep nesting.
    table.refuse(spelt.str.count_matches(r"[\[{]") > limits.ENTITY_BRACKETS, cause)

    def decoded(rows: int) -> pl.Series | None:
        try:
            return spelt.head(rows).str.json_decode(_ENTITIES)
        except (PolarsError, PanicException):
            return None

    if (mentions := decoded(len(spelt))) is None:
        table.fail(
            bisect_left(range(len(spelt)), True, key=lambda n: decoded(n + 1) is None), cause
        )
    return mentions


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


def _split(column: pl.Series) -> tuple[Array, pl.Series]:
    """How many words each cell has, and all of them."""
    lists = column.str.split(" ")
    lengths, words = lists.list.len().to_numpy().astype(np.int64), lists.explode()
    empty = words.str.len_bytes() == 0
    if empty.any():
        at = np.searchsorted(offsets_of(lengths), empty.arg_true().to_numpy(), "right") - 1
        return lengths - np.bincount(at, minlength=len(lengths)), words.filter(~empty)
    return lengths, words


class _Words:
    """Looks up ids, bare or with a label, in one pass over a table of every spelling."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        names = pl.Series(catalog.ids.names, dtype=pl.String)
        self._bare = pl.Enum(names)
        self._with_label = pl.Enum(pl.concat([names + "-0", names + "-1"]))
        self._known = len(names)
        self._labelled: bool | None = None

    def rows(self, words: pl.Series) -> Array:
        rows = _places(words, self._bare)
        if (unknown := rows < 0).any():
            rows[unknown] = self.catalog.rows(words.filter(unknown))
        return rows

    def candidates(self, table: Table) -> tuple[Array, Array, Array]:
        lengths, words = _split(table.text("candidates"))
        table.refuse(pl.Series(lengths == 0), "there are no candidates. Remove the row.")

        def refuse(wrong: Array, cause: str) -> None:
            if len(wrong):
                row = int(np.searchsorted(offsets_of(lengths), wrong[0], "right")) - 1
                table.fail(row, f"{quoted(words[int(wrong[0])])} {cause} Label all or none.")

        if self._labelled is None and len(words):
            # An id may itself end in -1, so the reading under which more ids are known wins.
            labelled, bare = (
                (_places(words, e) >= 0).sum() for e in (self._with_label, self._bare)
            )
            self._labelled = labelled > bare or (
                labelled == bare and words.str.contains(".-[01]$").all()
            )
        if not self._labelled:
            unknown = np.flatnonzero(_places(words, self._bare) < 0)
            stray = unknown[_places(words.gather(unknown), self._with_label) >= 0]
            refuse(stray, "has a label, but other candidates have none.")
            return lengths, self.rows(words), np.full(len(words), UNLABELLED, np.int8)
        item = _places(words, self._with_label)
        label = (item >= self._known).astype(np.int8)
        item -= label * np.int32(self._known)
        if len(unknown := np.flatnonzero(item < 0)):
            others = words.gather(unknown)
            unmarked = unknown[~others.str.contains(".-[01]$").to_numpy()]
            refuse(unmarked, "does not end in -0 or -1, but other candidates do.")
            item[unknown] = self.catalog.rows(others.str.head(-2))
            label[unknown] = others.str.ends_with("1").to_numpy()
        return lengths, item, label


def _places(words: pl.Series, spellings: pl.Enum) -> Array:
    places = words.cast(spellings, strict=False).to_physical().cast(pl.Int32)
    return places.fill_null(-1).to_numpy(writable=True)


class _Histories:
    """Each distinct history once, known again by a 128-bit hash of its text."""

    def __init__(self) -> None:
        self.items = [np.zeros(0, np.int32)]
        self._numbers: dict[int, int] = {}
        self._offsets = np.zeros(1, np.int64)

    def add(self, column: pl.Series, words: _Words) -> tuple[Array, Array]:
        hashes = zip(column.hash(1).to_list(), column.hash(2).to_list(), strict=True)
        known, seen = len(self._numbers), self._numbers
        numbers = np.array([seen.setdefault(a << 64 | b, len(seen)) for a, b in hashes], np.int64)
        distinct, first = np.unique(numbers, return_index=True)
        lengths, read = _split(column.gather(first[distinct >= known]))
        self.items.append(words.rows(read))
        self._offsets = np.append(self._offsets, self._offsets[-1] + np.cumsum(lengths))
        return self._offsets[numbers], self._offsets[numbers + 1]


def _vectors(file: File | None) -> dict[str, Array]:
    vectors: dict[str, Array] = {}
    size = None
    for table in _lines(file) if file else ():
        if not len(table):
            continue
        lines = table.text("line").str.strip_chars()
        parts = lines.str.split("\t" if "\t" in lines[0] else " ")
        size = size or len(parts[0]) - 1
        numbers = parts.list.slice(1).cast(pl.List(pl.Float32), strict=False)
        table.refuse(parts.list.len() != max(size, 1) + 1, f"expected an id and {size} numbers.")
        values = numbers.explode().to_numpy(writable=True).reshape(-1, size)
        table.refuse(pl.Series(~np.isfinite(values).all(axis=1)), "a value is not a number.")
        vectors.update(zip(parts.list.first(), values, strict=True))
    return vectors
