"""MIND: `news.tsv` and `behaviors.tsv`."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import polars as pl
from polars.exceptions import PanicException, PolarsError

from broadsheet import limits
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import NO_TIME
from broadsheet.data.compact import renumber
from broadsheet.data.contents import Contents, add_items, check_matches, record
from broadsheet.data.formats import cells
from broadsheet.data.formats.folder import File, Folder
from broadsheet.data.formats.lexicon import Lexicon, first_uses
from broadsheet.data.formats.lists import ListBatches, require_room
from broadsheet.data.formats.mind_lists import Candidates, Histories
from broadsheet.data.formats.tabbed import read_tabbed
from broadsheet.data.formats.table import Table
from broadsheet.data.formats.text import block_count
from broadsheet.data.formats.times import times
from broadsheet.data.ids import Ids
from broadsheet.data.impressions import Impressions, clicked_entries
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
    catalog = Catalog()
    quoting = False
    for block in read_tabbed(news, _NEWS, least=4):
        table = record(block.table(*_NEWS), report)
        # pandas and spreadsheets put quotes around the entities when they save the file again.
        quoting = quoting or any(table.text(name).str.starts_with('"[').any() for name in _NEWS[6:])
        if quoting:
            table.columns = {name: cells.unquoted(table.text(name)) for name in _NEWS}
        add_items(catalog, _articles(table), report)
    readers, impressions = Readers(), ListBatches().finish(clicked_entries(np.zeros(0, np.int32)))
    if behaviors:
        impressions = _behaviors(behaviors, catalog, readers, options, report)
        check_matches(impressions.item, behaviors.name, catalog)
    return Contents(catalog, readers, impressions, options=options, report=report)


def _behaviors(
    file: File, catalog: Catalog, readers: Readers, options: ReadOptions, report: Report
) -> Impressions:
    batches, users, names, as_spelt = ListBatches(), Lexicon(), [], not options.anonymous
    candidates, histories = Candidates(catalog), Histories(catalog)
    for block in read_tabbed(file, _BEHAVIORS, least=5):
        table = record(block.table("impression", "user", "time"), report)
        table.refuse(
            table.text("time").str.starts_with('"'),
            "its cells are in quotes, which MIND's never are. Save the file without quoting.",
        )
        lengths, item, label = candidates.of(block)
        known, user = len(users), users.numbers(*block.spans["user"])
        start, stop = histories.of(block, user)
        if table.opening:
            scale = block_count(file)
            require_room(file, len(table) * scale, len(item) * scale, stop.max(initial=0) * scale)
        ids = cells.ids(table, "user")
        names += ids.gather(first_uses(user, known)).to_list()
        as_spelt &= ids.equals(table.text("user"))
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
    del candidates, users
    lists = batches.finish(clicked_entries(np.zeros(0, np.int32)))
    supplied = clicked_entries(
        histories.finish(lists.history_start, lists.history_stop, lists.user)
    )
    if as_spelt:
        readers.ids = Ids.unindexed(names)
    else:
        nobody = set(options.anonymous)
        rows = readers.ids.rows([None if name in nobody else name for name in names], add=True)
        renumber(lists.user, rows)
    return replace(lists, supplied=supplied)


def _mentions(table: Table, field: str) -> pl.Series:
    spelt = table.text(field).str.strip_chars().replace("", "[]")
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
    if not len(table):
        return parse_items([])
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
