"""EB-NeRD: Parquet files. Only the columns named here are read, so none from the future is."""

from dataclasses import replace

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import NO_TIME
from broadsheet.data.contents import Contents, catalog_of, check_matches, record
from broadsheet.data.formats import cells
from broadsheet.data.formats.folder import File, Folder
from broadsheet.data.formats.lists import ListBatches, clicked_entries
from broadsheet.data.formats.sheets import undamaged
from broadsheet.data.formats.table import Table
from broadsheet.data.formats.times import times
from broadsheet.data.impressions import UNLABELLED
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.data.rows import parse_items, parse_users
from broadsheet.errors import BroadsheetError

_BATCH = 200_000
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
    with undamaged(articles):
        frame = _scan(articles, ("article_id", "title"), tuple(_ARTICLE_FIELDS)).collect()
    fields = {field: frame[name] for name, field in _ARTICLE_FIELDS.items() if name in frame}
    table = record(Table.named(articles.name, fields.items()), report)
    catalog, readers = catalog_of(parse_items(table), report), Readers()
    batches, supplied = ListBatches(), clicked_entries(np.zeros(0, np.int32))
    if behaviors:
        history = folder.find("history.parquet")
        if history is None:
            raise BroadsheetError(f"{folder.name} has no history.parquet. Put it there.")
        with undamaged(history):
            supplied, bounds = _histories(history, catalog, readers, report)
        with undamaged(behaviors):
            rows = _scan(behaviors, _BEHAVIORS, ("article_ids_clicked", *_ATTRIBUTES))
            people, first = [], 1
            for batch in rows.collect_batches(chunk_size=_BATCH):
                numbers = pl.arange(first, first + len(batch), eager=True)
                table = record(replace(Table.of(batch, behaviors.name), numbers=numbers), report)
                first += len(batch)
                names = cells.ids(table, "user_id").replace(list(set(options.anonymous)), None)
                user = readers.ids.rows(names, add=True)
                time = times(table, "impression_time").fill_null(NO_TIME).to_numpy()
                start, stop = bounds[:, np.where(user < bounds.shape[1], user, -1)]
                batches.add(
                    cells.ids(table, "impression_id"),
                    user=user,
                    time=time,
                    history_start=start,
                    history_stop=_first_not_before(supplied["time"], start, stop, time),
                    **_candidates(batch, table, catalog, report),
                )
                known = batch.select(names.alias("user"), *(n for n in _ATTRIBUTES if n in batch))
                people.append(_earliest(known.with_columns(time=time).drop_nulls("user")))
        if people:
            readers.upsert(parse_users(_earliest(pl.concat(people)).drop("time")))
    impressions = batches.finish(supplied)
    check_matches(catalog, impressions.item, behaviors.name if behaviors else "", articles.name)
    return Contents(catalog, readers, impressions, options=options, report=report)


def _earliest(people: pl.DataFrame) -> pl.DataFrame:
    """Each reader as first seen, since a subscription taken out later is from the future."""
    first = people.filter(pl.col("time") == pl.col("time").min().over("user"))
    return first.unique("user", keep="first", maintain_order=True)


def _scan(file: File, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> pl.LazyFrame:
    rows = pl.scan_parquet(file.path, glob=False)
    present = rows.collect_schema().names()
    if missing := [name for name in required if name not in present]:
        raise BroadsheetError(f"{file.name} has no {missing[0]} column, as EB-NeRD's has. Add it.")
    return rows.select(name for name in present if name in required + optional)


def _flat(lists: pl.Series) -> tuple[Array, pl.Series]:
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    return lengths, lists.explode(empty_as_null=False, keep_nulls=False)


def _rows(articles: pl.Series, catalog: Catalog, name: str) -> Array:
    if articles.has_nulls():
        raise BroadsheetError(f"{name} has a null inside {articles.name}. Remove it.")
    distinct = articles.unique(maintain_order=True)
    rows = catalog.rows(cells.ids(Table(name, {"item": distinct}), "item"))
    return articles.replace_strict(distinct, rows, return_dtype=pl.Int32).to_numpy()


def _histories(
    file: File, catalog: Catalog, readers: Readers, report: Report
) -> tuple[Array, Array]:
    """All entries, and where each reader's start and stop. A last, empty slice is for the rest."""
    rows = _scan(file, _HISTORY)
    table = record(Table.of(rows.select("user_id"), file.name), report)
    user = readers.ids.rows(cells.ids(table, "user_id"), add=True)
    counts = rows.select(pl.col(_HISTORY[1:]).list.len().fill_null(0)).collect()
    table.refuse(counts[:, 0] != counts[:, 1], "its lists of articles and times differ in length.")
    offsets = offsets_of(counts[:, 0].to_numpy())
    entries, at = clicked_entries(np.broadcast_to(np.int32(0), offsets[-1])), 0
    for batch in rows.collect_batches(chunk_size=_BATCH // 20):
        lengths, articles = _flat(batch["article_id_fixed"])
        moments = Table(file.name, {"time": _flat(batch["impression_time_fixed"])[1]})
        item = _rows(articles, catalog, file.name)
        time = times(moments, "time").fill_null(NO_TIME).to_numpy()
        owner = owners(offsets_of(lengths))
        if ((np.diff(time) < 0) & (np.diff(owner) == 0)).any():
            order = np.lexsort((time, owner))
            item, time = item[order], time[order]
        part = entries[at : at + len(item)]
        part["item"], part["time"], part["dated"] = item, time, time != NO_TIME
        at += len(item)
    bounds = np.zeros((2, len(readers) + 1), np.int64)
    bounds[:, user] = offsets[:-1], offsets[1:]
    bounds[:, -1] = 0
    return entries, bounds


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
    lengths, in_view = _flat(batch["article_ids_inview"])
    table.refuse(pl.Series(lengths == 0), "article_ids_inview is empty. Remove the row.")
    item = _rows(in_view, catalog, table.name)
    label = np.full(len(item), UNLABELLED, np.int8)
    if "article_ids_clicked" in batch:
        counts, clicked = _flat(batch["article_ids_clicked"])
        shown = (owners(offsets_of(lengths)).astype(np.int64) << 32) + item
        clicks = owners(offsets_of(counts)).astype(np.int64) << 32
        distinct = pl.Series(clicks + _rows(clicked, catalog, table.name)).unique()
        hit = pl.Series(shown).is_in(distinct.implode())
        label = hit.to_numpy().astype(np.int8)
        label[np.repeat(batch["article_ids_clicked"].is_null().to_numpy(), lengths)] = UNLABELLED
        report.count("repeated_clicks", len(clicks) - len(distinct))
        report.count("clicks_out_of_view", len(distinct) - pl.Series(shown).filter(hit).n_unique())
    return {"lengths": lengths, "item": item, "label": label}
