"""The figures that `inspect` prints."""

from typing import Any

import numpy as np

from broadsheet.data.clock import NO_TIME, to_datetime
from broadsheet.data.compact import counted, segment_blocks
from broadsheet.data.contents import Contents
from broadsheet.data.impressions import UNLABELLED, Kind


def summarise(log: Contents) -> dict[str, Any]:
    catalog, rows = log.catalog, log.impressions
    lengths = np.diff(rows.offsets)
    positives, unlabelled = np.zeros((2, len(rows)), np.int32)
    ratings = 0
    for some, candidates in segment_blocks(rows.offsets):
        label, starts = rows.label[candidates], rows.offsets[some] - candidates.start
        positives[some] = np.add.reduceat(label == 1, starts, dtype=np.int32)
        unlabelled[some] = np.add.reduceat(label == UNLABELLED, starts, dtype=np.int32)
        ratings += int(np.isfinite(rows.rating[candidates]).sum())
    lists, votes = rows.kind == Kind.LIST, rows.kind == Kind.VOTE
    has_text = np.array([bool(a.title or a.abstract or a.body) for a in catalog.articles], bool)
    uses = counted(rows.item, len(catalog))
    times = rows.time[rows.timed]
    span = [to_datetime(time) for time in (times.min(), times.max())] if len(times) else [None] * 2
    first, last = (moment.isoformat() if moment else None for moment in span)
    counts = {
        "items": catalog.listed.sum(),
        "items_without_text": (catalog.listed & ~has_text).sum(),
        "items_without_row": (~catalog.listed).sum(),
        "items_with_published": (catalog.published != NO_TIME).sum(),
        "categories": len(catalog.categories),
        "users": np.count_nonzero(counted(rows.user, len(log.readers))),
        "users_with_attributes": len(log.readers.table),
        "impressions": lists.sum(),
        "candidates": lengths[lists].sum(),
        "unlabelled_candidates": unlabelled.sum(),
        "impressions_with_one_label": (
            lists & (unlabelled == 0) & ((positives == 0) | (positives == lengths))
        ).sum(),
        "clicks": positives[~votes].sum(),
        "clicks_outside_impressions": (rows.kind == Kind.CLICK).sum(),
        "likes": positives[votes].sum(),
        "dislikes": (lengths - positives - unlabelled)[votes].sum(),
        "ratings": ratings,
        "events_without_reader": lengths[rows.user < 0].sum(),
        "events_without_time": lengths[~rows.timed].sum(),
        "events_without_item_row": uses[~catalog.listed].sum(),
        "events_without_item_text": uses[catalog.listed & ~has_text].sum(),
        "history_entries": len(rows.supplied),
        "entity_vectors": len(log.knowledge.entity_vectors),
    }
    return {
        "source": log.source,
        "layout": log.report.layout,
        "files": dict(log.report.files),
        **{name: int(count) for name, count in counts.items()},
        "match_rate": float(uses[catalog.listed].sum() / uses.sum()) if uses.any() else None,
        "first_time": first,
        "last_time": last,
        "like_from": log.like_from,
        "adjusted": dict(log.report.counts),
        "unused_columns": dict(log.report.unused_columns),
    }
