"""Several sources as one."""

import copy
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of
from broadsheet.data.compact import joined
from broadsheet.data.contents import Contents
from broadsheet.data.grouping import SAME_EVENT, grouped, ungrouped
from broadsheet.data.impressions import PER_CANDIDATE, PER_IMPRESSION, UNLABELLED, Impressions
from broadsheet.data.readers import Readers
from broadsheet.data.report import Report
from broadsheet.errors import BroadsheetError


def merged(sources: Sequence[Contents]) -> Contents:
    """Later text and attributes win, and what several sources hold counts once."""
    thresholds = {source.like_from for source in sources if source.like_from is not None}
    if len(thresholds) > 1:
        raise BroadsheetError("The logs differ in like_from. Read them all with the same one.")
    reports = {id(source.report): source.report for source in sources}
    report = reduce(operator.or_, reports.values(), Report(sources[0].report.layout))
    catalog, readers = copy.deepcopy(sources[0].catalog), Readers()
    lists, events = [], []
    for source in sources:
        if source is not sources[0]:
            catalog.upsert(source.catalog.to_frame().filter("listed"))
            catalog.hide(catalog.rows(source.catalog.ids.names)[source.catalog.hidden])
        user_rows = readers.ids.rows(source.readers.ids.names, add=True)
        readers.upsert(source.readers.table)
        part = source.impressions.renumbered(catalog.rows(source.catalog.ids.names), user_rows)
        supplied = part.history_start >= 0
        if supplied.any():
            lists.append(_only(part, supplied))
        events.append(ungrouped(_only(part, ~supplied), source.event_ids))
    regrouped, event_ids = grouped(_without_overlap(events, report), report)
    # Those from events come first, so that their positions still find their event ids.
    parts = [regrouped, *_unrepeated(lists, report)]
    return Contents(
        catalog,
        readers,
        _end_to_end(parts) if lists else regrouped,
        reduce(operator.or_, (source.knowledge for source in sources)),
        next(iter(thresholds), None),
        " + ".join(dict.fromkeys(source.source for source in sources)),
        sources[0].options,
        report,
        event_ids,
    )


def _only(impressions: Impressions, kept: Array) -> Impressions:
    return impressions if kept.all() else impressions[kept]


def _without_overlap(sources: list[pl.DataFrame], report: Report) -> pl.DataFrame:
    """The first source's copy of each timed event, which keeps the input order.

    Identical events by nobody all count within a source, so the nth of them matches the nth.
    """
    events = pl.concat(source.with_columns(source=pl.lit(at)) for at, source in enumerate(sources))
    nth = pl.int_range(pl.len()).over(*SAME_EVENT, "source").alias("nth")
    same = pl.struct(*SAME_EVENT, nth if (events["user"] < 0).any() else pl.lit(0))
    apart = pl.col("time").is_null() | (pl.col("user") < 0) & pl.col("event_id").is_not_null()
    kept = events.filter(apart | same.is_first_distinct()).drop("source")
    report.count("duplicate_events", len(events) - len(kept))
    return kept


def _unrepeated(parts: list[Impressions], report: Report) -> list[Impressions]:
    """Each source's ready-made lists, without those of an earlier one. Labelled copies win."""
    if len(parts) < 2:
        return parts
    keys = pl.concat(
        pl.DataFrame(
            {
                "id": part.id,
                "user": part.user,
                "time": part.time,
                "length": np.diff(part.offsets),
                "items": np.add.reduceat(part.item, part.offsets[:-1], dtype=np.int32),
                "bare": part.label[part.offsets[:-1]] == UNLABELLED,
            }
        ).with_columns(source=pl.lit(at))
        for at, part in enumerate(parts)
    )
    rank = pl.col("bare").cast(pl.Int64) * len(parts) + pl.col("source")
    best = rank.min().over("id", "user", "time", "length", "items")
    kept = keys.select(rank == best).to_series().to_numpy()
    report.count("repeated_impressions", (~kept).sum())
    masks = np.split(kept, np.cumsum([len(part) for part in parts])[:-1])
    return [_only(part, mask) for part, mask in zip(parts, masks, strict=True)]


def _end_to_end(parts: list[Impressions]) -> Impressions:
    parts = [part for part in parts if len(part)] or parts[:1]
    shifted, entries, rows = [], 0, 0
    for part in parts:
        shift = np.where(part.history_start >= 0, entries, 0)
        shifted.append(
            replace(
                part,
                history_start=part.history_start + shift,
                history_stop=part.history_stop + shift,
                first_position=part.first_position + rows,
            )
        )
        entries += len(part.supplied)
        ends = part.first_position + np.diff(part.offsets) + part.drift[part.offsets[1:] - 1]
        rows += int(ends.max(initial=0))
    return Impressions(
        id=pl.concat([part.id for part in parts]),
        offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        **{
            name: joined([getattr(part, name) for part in shifted])
            for name in (*PER_IMPRESSION, *PER_CANDIDATE, "supplied")
        },
    )
