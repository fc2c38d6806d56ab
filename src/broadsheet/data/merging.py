"""Several sources as one."""

import copy
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.clock import NO_TIME
from broadsheet.data.compact import constant, joined, segment_blocks, taken
from broadsheet.data.contents import Contents
from broadsheet.data.event_rows import EventCollector, EventIds, EventRows
from broadsheet.data.grouping import grouped
from broadsheet.data.impressions import (
    PER_CANDIDATE,
    PER_IMPRESSION,
    SHOWN,
    UNLABELLED,
    Impressions,
    Kind,
)
from broadsheet.data.readers import Readers
from broadsheet.data.repeats import repeats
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
    lists, collector, ends = [], EventCollector(), []
    for source in sources:
        if source is not sources[0]:
            catalog.upsert(source.catalog.to_frame().filter("listed"))
            catalog.hide(catalog.rows(source.catalog.ids.names)[source.catalog.hidden])
        user_rows = readers.ids.rows(source.readers.ids.names, add=True)
        readers.upsert(source.readers.table)
        part = source.impressions.renumbered(catalog.rows(source.catalog.ids.names), user_rows)
        supplied = part.history_start >= 0
        if supplied.any():
            lists.append(part[supplied])
        _ungroup(part[~supplied], source.event_ids, collector)
        ends.append(len(collector))
    events = collector.finish()
    regrouped, event_ids = grouped(events, report, _without_overlap(events, ends, report))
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


def _ungroup(
    impressions: Impressions, event_ids: EventIds | None, collector: EventCollector
) -> None:
    """Add the events that `grouped` turns into these impressions again."""
    if not len(impressions):
        return
    # Lists whose rows interleave go in one step, which puts their rows back in input order.
    later = np.minimum.accumulate(impressions.first_position[::-1])[::-1]
    apart = np.maximum.accumulate(impressions.last_position)[:-1] < later[1:]
    bounds = np.flatnonzero(np.concatenate([[True], apart, [True]]))
    for runs, _ in segment_blocks(impressions.offsets[bounds]):
        part = impressions[bounds[runs.start] : bounds[runs.stop]]
        owner, (actions, _), (acted, _) = owners(part.offsets), part.actions(), part.acted()
        shown = np.flatnonzero(part.kind[owner] == Kind.LIST)
        at = np.concatenate([shown, acted])
        order = part.position[at].argsort(kind="stable")
        at, is_act = at[order], order >= len(shown)
        owner = owner[at]
        collector.add(
            part.id if part.id.count() else part.id.clear(),
            user=part.user[owner],
            item=part.item[at],
            time=part.time[owner] + part.lag[at] * is_act,
            action=np.append(np.full(len(shown), SHOWN, np.int8), actions.action)[order],
            rating=taken(part.rating, at),
            impression=np.where(part.id.is_null().to_numpy()[owner], -1, owner),
            event_id=event_ids.of(part.position[at], is_act)
            if event_ids
            else constant(0, len(at), np.uint64),
        )


def _without_overlap(events: EventRows, ends: list[int], report: Report) -> Array:
    """A mask that keeps the first source's copy of each timed event, and so the input order.

    Identical events by nobody all count within a source, so the nth of them matches the nth.
    """
    nobody, nth = np.flatnonzero(events.user < 0), constant(0, len(events), np.int32)
    if len(nobody):
        source = np.searchsorted(ends, nobody, "right")
        rows = pl.DataFrame([source, *(column[nobody] for column in events.identity)], orient="col")
        nth = np.zeros(len(events), np.int32)
        nth[nobody] = rows.select(pl.int_range(pl.len()).over(rows.columns)).to_series()
    again = repeats([*events.identity, nth], events.time != NO_TIME)
    again = again[(events.user[again] >= 0) | (events.event_id[again] == 0)]
    report.count("duplicate_events", len(again))
    kept = np.ones(len(events), bool)
    kept[again] = False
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
    return [part[mask] for part, mask in zip(parts, masks, strict=True)]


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
        rows += int(part.last_position.max(initial=-1)) + 1
    return Impressions(
        id=pl.concat([part.id for part in parts]),
        offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        **{
            name: joined([getattr(part, name) for part in shifted])
            for name in (*PER_IMPRESSION, *PER_CANDIDATE, "supplied")
        },
    )
