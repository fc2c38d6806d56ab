"""EB-NeRD: Parquet files. Only the columns named here are read, so none from the future is."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import NO_TIME
from broadsheet.data.contents import Contents, catalog_of, check_matches, record
from broadsheet.data.formats import cells
from broadsheet.data.formats.folder import File, Folder, undamaged
from broadsheet.data.formats.lists import ListBatches, check_histories, require_room
from broadsheet.data.formats.parquet import ParquetFile
from broadsheet.data.formats.table import Table, tracked
from broadsheet.data.formats.times import times
from broadsheet.data.impressions import ENTRY, UNLABELLED, Impressions, clicked_entries
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import parse_items, parse_users
from broadsheet.errors import BroadsheetError

# Of two columns for one field, the later is preferred.
_ARTICLE_FIELDS = {
    "article_id": "item",
    "title": "title",
    "subtitle": "abstract",
    "body": "body",
    "category": "category",
    "category_str": "category",
    "subcategory": "subcategory",
    "ner_clusters": "entities",
    "entity_groups": "entity_types",
    "published_time": "published",
    "url": "url",
}
_ATTRIBUTES = ("age", "gender", "postcode", "is_subscriber", "is_sso_user", "device_type")
_BEHAVIORS = ("impression_id", "user_id", "impression_time", "article_ids_inview")
_HISTORY = ("user_id", "article_id_fixed", "impression_time_fixed")


def read_ebnerd(folder: Folder, options: ReadOptions) -> Contents:
    report = Report("ebnerd")
    articles, behaviors = folder.find_nearby("articles.parquet"), folder.find("behaviors.parquet")
    if articles is None:
        raise BroadsheetError(
            f"{folder.name} has no articles.parquet. Put it there or one folder up."
        )
    rows = _opened(articles, ("article_id", "title"), tuple(_ARTICLE_FIELDS))
    frame = pl.concat(block for block, _ in rows)
    fields = {field: frame[name] for name, field in _ARTICLE_FIELDS.items() if name in frame}
    table = record(Table.named(articles.name, fields.items()), report)
    items = parse_items(table, options=ReadOptions(time_zone=options.time_zone))
    nothing = ListBatches().finish(clicked_entries(np.zeros(0, np.int32)))
    read = Contents(catalog_of(items, report), Readers(), nothing, options=options, report=report)
    if behaviors:
        if (history := folder.find("history.parquet")) is None:
            raise BroadsheetError(f"{folder.name} has no history.parquet. Put it there.")
        read.impressions = _behaviors(behaviors, history, read)
        check_matches(read.impressions.item, behaviors.name, read.catalog)
    return read


def _behaviors(file: File, history: File, read: Contents) -> Impressions:
    rows = _opened(file, _BEHAVIORS, ("article_ids_clicked", *_ATTRIBUTES))
    past, options = _opened(history, _HISTORY), read.options
    require_room(file, rows.rows, rows.values, past.values / 2)
    with undamaged(history):
        supplied, bounds = _histories(past, history, read)
    batches, people = ListBatches(), []
    with undamaged(file):
        for batch, table in _blocks(rows, file, read.report):
            names = cells.ids(table, "user_id").replace(list(set(options.anonymous)), None)
            user = read.readers.ids.rows(names, add=True)
            time = _times(table, "impression_time", options)
            start, stop = bounds[:, np.where(user < bounds.shape[1], user, -1)]
            batches.add(
                cells.ids(table, "impression_id"),
                user=user,
                time=time,
                history_start=start,
                history_stop=_first_not_before(supplied["time"], start, stop, time),
                **_candidates(batch, table, read.catalog, read.report),
            )
            known = batch.select(names.alias("user"), *(n for n in _ATTRIBUTES if n in batch))
            people.append(_earliest(known.with_columns(time=time).drop_nulls("user")))
    read.readers.upsert(parse_users(_earliest(pl.concat(people)).drop("time")))
    return batches.finish(supplied)


def _blocks(rows: ParquetFile, file: File, report: Report) -> Iterator[tuple[pl.DataFrame, Table]]:
    for batch, first in tracked(iter(rows), file.path.name, rows.block_count):
        numbers = range(first, first + len(batch))
        yield batch, record(replace(Table.of(batch, file.name), numbers=numbers), report)


def _times(table: Table, field: str, options: ReadOptions) -> Array:
    return times(table, field, options.day_order, options.time_zone).fill_null(NO_TIME).to_numpy()


def _earliest(people: pl.DataFrame) -> pl.DataFrame:
    """Each reader as first seen, since a subscription taken out later is from the future."""
    first = people.filter(pl.col("time") == pl.col("time").min().over("user"))
    return first.unique("user", keep="first", maintain_order=True)


def _opened(file: File, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> ParquetFile:
    rows = ParquetFile(file, required + optional)
    if missing := [name for name in required if name not in rows.names]:
        raise BroadsheetError(f"{file.name} has no {missing[0]} column, as EB-NeRD's has. Add it.")
    return rows


def _flat(lists: pl.Series, name: str) -> tuple[Array, pl.Series]:
    if not isinstance(lists.dtype, pl.List):
        raise BroadsheetError(f"In {name}, {lists.name} must hold lists, as EB-NeRD's does.")
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    return lengths, lists.explode(empty_as_null=False, keep_nulls=False)


def _rows(articles: pl.Series, catalog: Catalog, name: str) -> Array:
    distinct = articles.unique(maintain_order=True)
    names = cells.ids(Table(name, {"item": distinct}), "item")
    if names.has_nulls():
        raise BroadsheetError(f"{name} has a null inside {articles.name}. Remove it.")
    if not len(articles):
        return np.zeros(0, np.int32)
    return articles.replace_strict(distinct, catalog.rows(names), return_dtype=pl.Int32).to_numpy()


def _histories(rows: ParquetFile, file: File, read: Contents) -> tuple[Array, Array]:
    """All entries, and where each reader's start and stop. A last, empty slice is for the rest."""
    entries, users, counts = bytearray(), [], []
    for batch, table in _blocks(rows, file, read.report):
        lengths, articles = _flat(batch["article_id_fixed"], file.name)
        dated, moments = _flat(batch["impression_time_fixed"], file.name)
        table.refuse(
            pl.Series(lengths != dated), "its lists of articles and times differ in length."
        )
        check_histories(table, lengths)
        item = _rows(articles, read.catalog, file.name)
        time = _times(Table(file.name, {"time": moments}), "time", read.options)
        owner = owners(offsets_of(lengths))
        if ((np.diff(time) < 0) & (np.diff(owner) == 0)).any():
            order = np.lexsort((time, owner))
            item, time = item[order], time[order]
        part = clicked_entries(item)
        part["time"], part["dated"] = time, time != NO_TIME
        entries += part.view(np.uint8).data
        users.append(read.readers.ids.rows(cells.ids(table, "user_id"), add=True))
        counts.append(lengths)
    offsets, bounds = offsets_of(np.concatenate(counts)), np.zeros((2, len(read.readers) + 1), "i8")
    bounds[:, np.concatenate(users)] = offsets[:-1], offsets[1:]
    bounds[:, -1] = 0
    return np.frombuffer(entries, ENTRY), bounds


def _first_not_before(sorted_times: Array, start: Array, stop: Array, time: Array) -> Array:
    """A binary search within each slice."""
    low, high = start.copy(), stop.copy()
    while len(open_ := np.flatnonzero(low < high)):
        middle = (low[open_] + high[open_]) // 2
        before = sorted_times[middle] < time[open_]
        low[open_[before]] = middle[before] + 1
        high[open_[~before]] = middle[~before]
    return low


def _candidates(
    batch: pl.DataFrame, table: Table, catalog: Catalog, report: Report
) -> dict[str, Array]:
    lengths, in_view = _flat(batch["article_ids_inview"], table.name)
    table.refuse(pl.Series(lengths == 0), "article_ids_inview is empty. Remove the row.")
    item = _rows(in_view, catalog, table.name)
    label = np.full(len(item), UNLABELLED, np.int8)
    if "article_ids_clicked" in batch:
        counts, clicked = _flat(batch["article_ids_clicked"], table.name)
        shown = (owners(offsets_of(lengths)).astype(np.int64) << 32) + item
        clicks = owners(offsets_of(counts)).astype(np.int64) << 32
        distinct = pl.Series(clicks + _rows(clicked, catalog, table.name)).unique()
        hit = pl.Series(shown).is_in(distinct.implode())
        label = hit.to_numpy().astype(np.int8)
        label[np.repeat(batch["article_ids_clicked"].is_null().to_numpy(), lengths)] = UNLABELLED
        report.count("repeated_clicks", len(clicks) - len(distinct))
        report.count("clicks_out_of_view", len(distinct) - pl.Series(shown).filter(hit).n_unique())
    return {"lengths": lengths, "item": item, "label": label}
