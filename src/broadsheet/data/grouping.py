"""From single events to impressions.

A list is named by its first `shown` row, and an event that stands alone by its own row. Views, the
bulk of a log, stay in flat arrays. Only clicks, and the few views that they may match, are joined.
"""

import numpy as np
import polars as pl

from broadsheet.arrays import Array, spans
from broadsheet.data.clock import END_OF_TIME, MINUTE, NO_TIME
from broadsheet.data.compact import (
    Growing,
    blocks,
    constant,
    is_constant,
    joined,
    segment_blocks,
    squeezed,
    taken,
    written_out,
)
from broadsheet.data.event_rows import EventCollector, EventIds, EventRows
from broadsheet.data.impressions import CLICK, DISLIKE, ENTRY, SHOWN, UNLABELLED, Impressions, Kind
from broadsheet.data.repeats import possible_matches, repeats
from broadsheet.data.report import Report

CLICK_WINDOW = 30 * MINUTE

_NOBODY = pl.col("user") < 0
_NAMED = pl.col("impression") >= 0


def grouped(
    events: EventRows | pl.DataFrame, report: Report, kept: Array | None = None
) -> tuple[Impressions, EventIds | None]:
    """The impressions that the `kept` rows make. A frame is one for `EventCollector.add_frame`."""
    if isinstance(events, pl.DataFrame):
        collector = EventCollector()
        collector.add_frame(events)
        events = collector.finish()
    kept = np.ones(len(events), bool) if kept is None else kept
    _drop_repeats(events, kept, report)
    list_of = _lists(events, kept & (events.action == SHOWN), report)
    alone = kept & (events.action != SHOWN)
    viewed, clicked = _join_clicks(events, list_of, alone, report)
    for block in blocks(len(events)):
        np.copyto(list_of[block], np.arange(block.start, block.stop), where=alone[block])
    members, offsets, heads = _by_list(list_of)

    act_of = list_of  # its room now takes the row of each member's click or vote
    for block in blocks(len(events)):
        act_of[block] = np.where(alone[block], np.arange(block.start, block.stop), -1)
    act_of[viewed] = clicked
    labelled = len(clicked) > 0 or bool(alone.any())
    ids = EventIds(events.event_id, viewed, events.event_id[clicked])
    impressions = _impressions(events, members, offsets, heads, act_of, labelled)
    return impressions, ids if events.event_id.any() else None


def _drop_repeats(events: EventRows, kept: Array, report: Report) -> None:
    def drop(cause: str, columns: list[Array], among: Array, keep_last: bool) -> None:
        if among.any():
            rows = repeats(columns, among, keep_last=keep_last)
            kept[rows] = False
            report.count(cause, len(rows))

    drop("repeated_event_ids", [events.event_id], kept & (events.event_id != 0), False)
    drop("duplicate_events", events.identity, kept & (events.user >= 0), True)
    undated = kept & (events.user >= 0) & (events.time == NO_TIME)
    undated &= (events.action != SHOWN) & (events.action != CLICK)
    drop("replaced_votes", [events.user, events.item], undated, True)


def _frame(events: EventRows, rows: Array, *names: str) -> pl.DataFrame:
    columns = {name: getattr(events, name)[rows] for name in names}
    return pl.DataFrame({"row": rows.astype(np.int32), **columns})


def _lists(events: EventRows, shown: Array, report: Report) -> Array:
    """The list of each row that is `shown`, and -1 for the others."""
    if not shown.any():
        return np.full(len(events), -1, np.int32)
    user, time, impression = events.user, events.time, events.impression
    # The rows of a list mostly follow each other, so only the first of each run is looked up.
    differs = (time[1:] != time[:-1]) & (impression[1:] < 0)
    differs |= user[1:] != user[:-1]
    differs |= impression[1:] != impression[:-1]
    starts = np.flatnonzero(np.append(True, (differs & shown[1:]) | (shown[1:] != shown[:-1])))
    runs = _frame(events, starts[shown[starts]], "user", "impression", "time")
    first = pl.col("row").min().over("user", "impression", pl.when(~_NAMED).then("time"))
    lists = np.full(len(starts), -1, np.int32)
    lists[shown[starts]] = runs.select(first).to_series().to_numpy()
    list_of = np.repeat(lists, np.diff(starts, append=len(events)))
    # Views with neither a reader nor an id may be several people's.
    again = repeats([list_of, events.item], shown & ((user >= 0) | (impression >= 0)))
    list_of[again] = -1
    report.count("repeated_views", len(again))
    return list_of


def _join_clicks(
    events: EventRows, list_of: Array, alone: Array, report: Report
) -> tuple[Array, Array]:
    """Take the clicks that belong to a list out of `alone`, and add those it lacks to `list_of`.

    Returns the rows of the clicked members, sorted, and the rows of their clicks.
    """
    shown, is_click = list_of >= 0, alone & (events.action == CLICK)
    if not shown.any() or not is_click.any():
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    clicks = _frame(events, np.flatnonzero(is_click), "user", "item", "time", "impression")
    owned = _owned(clicks, events, list_of, shown).drop_nulls("list")
    alone[owned["row"]] = False
    first = owned.sort(pl.col("time").replace(NO_TIME, END_OF_TIME), "row")
    first = first.select("list", "item", "row").unique(["list", "item"], keep="first")
    report.count("repeated_clicks", len(owned) - len(first))

    wanted = [first["list"].to_numpy(), first["item"].to_numpy()]
    rows = possible_matches([list_of, events.item], shown, wanted)
    views = _frame(events, rows, "item").rename({"row": "view"}).with_columns(list=list_of[rows])
    first = first.join(views, ["list", "item"], "left")
    unseen = first.filter(pl.col("view").is_null())
    list_of[unseen["row"]] = unseen["list"]
    report.count("clicks_not_shown", len(unseen))
    pairs = first.select(pl.coalesce("view", "row"), "row").sort("view")
    return pairs["view"].to_numpy(), pairs["row"].to_numpy()


def _owned(clicks: pl.DataFrame, events: EventRows, list_of: Array, shown: Array) -> pl.DataFrame:
    """The clicks, each with the `list` that it belongs to, or null."""
    is_head = np.zeros(len(events), bool)
    is_head[list_of[shown]] = True
    heads = _frame(events, np.flatnonzero(is_head), "user", "time", "impression")
    named = heads.filter(_NAMED).select("user", "impression", list="row")
    clicks = clicks.join(named, ["user", "impression"], "left")

    # An impression id that only one list has is enough when either side lacks the reader.
    only = named.filter(pl.col("impression").is_unique())
    only = only.select("impression", other="list", unread=_NOBODY)
    clicks = clicks.join(only, "impression", "left")
    clicks = _settled(clicks, _NOBODY | pl.col("unread")).drop("unread")

    loose = ~_NAMED & ~_NOBODY
    if not len(seeking := clicks.filter(loose)):
        return clicks
    wanted = [seeking["user"].to_numpy(), seeking["item"].to_numpy()]
    rows = possible_matches([events.user, events.item], shown, wanted)
    views = _frame(events, rows, "user", "item", "time").with_columns(other=list_of[rows])
    latest = (
        seeking.select("user", "item", "row", "time")
        .sort("time")
        .join_asof(
            views.sort("time", "row").drop("row"),
            on="time",
            by=["user", "item"],
            tolerance=CLICK_WINDOW,
            check_sortedness=False,
        )
    )
    clicks = _settled(clicks.join(latest.select("row", "other"), "row", "left"), loose)

    # An export with a row per candidate has a click in the place of its `shown`.
    same_moment = heads.filter(~_NAMED, pl.col("time") != NO_TIME)
    same_moment = same_moment.select("user", "time", other="row")
    return _settled(clicks.join(same_moment, ["user", "time"], "left"), loose)


def _settled(clicks: pl.DataFrame, allowed: pl.Expr) -> pl.DataFrame:
    found = pl.coalesce("list", pl.when(allowed).then("other"))
    return clicks.with_columns(list=found).drop("other")


def _by_list(list_of: Array) -> tuple[Array, Array, Array]:
    """The rows that have a list, sorted by it; the lists' offsets; and the lists."""
    keys, filled = np.empty(np.count_nonzero(list_of >= 0), "<i8"), 0
    for block in blocks(len(list_of)):
        rows = np.flatnonzero(list_of[block] >= 0) + block.start
        keys[filled : filled + len(rows)] = list_of[rows].astype(np.int64) << 32 | rows
        filled += len(rows)
    if (keys[1:] < keys[:-1]).any():
        keys.sort()
    rows, lists = keys.view("<i4").reshape(-1, 2).T
    bounds = np.ones(len(keys) + 1, bool)
    bounds[1:-1] = lists[1:] != lists[:-1]
    return rows.copy(), np.flatnonzero(bounds), lists[bounds[:-1]]


def _impressions(
    events: EventRows, members: Array, offsets: Array, heads: Array, act_of: Array, labelled: bool
) -> Impressions:
    time, first_position = np.empty((2, len(heads)), np.int64)
    label = np.full(len(members), 0 if labelled else UNLABELLED, np.int8)
    ratings, drifts, lags = Growing(np.float32), Growing(np.int32), [np.zeros(0, np.int32)]

    def times(rows: Array) -> Array:
        found = events.time[rows]
        return np.where(found == NO_TIME, END_OF_TIME, found)

    for lists, candidates in segment_blocks(offsets):
        rows, starts = members[candidates], offsets[lists] - candidates.start
        acted = np.flatnonzero(act_of[rows] >= 0)
        acts, owner = act_of[rows[acted]], np.searchsorted(starts, acted, "right") - 1
        earliest, act_time = np.minimum.reduceat(times(rows), starts), times(acts)
        np.minimum.at(earliest, owner, act_time)
        time[lists] = np.where(earliest == END_OF_TIME, NO_TIME, earliest)
        label[candidates][acted] = events.action[acts] != DISLIKE
        lag, rating = np.zeros(len(rows), np.int64), np.full(len(rows), np.nan, np.float32)
        lag[acted] = np.where(act_time == END_OF_TIME, 0, act_time - earliest[owner])
        rating[acted] = np.where(events.action[acts] == CLICK, np.nan, events.rating[acts])
        lags.append(squeezed(lag.astype(np.int32) if lag.max() < 2**31 else lag))
        ratings.add(rating)
        first = first_position[lists] = rows[starts]
        drifts.add(rows - spans(first, first + np.diff(starts, append=len(rows)))[0])

    action, places = taken(events.action, heads), taken(events.impression, heads)
    kind = np.full(len(heads), Kind.VOTE, np.int8)
    kind[action == SHOWN], kind[action == CLICK] = Kind.LIST, Kind.CLICK
    ids = events.impression_ids.clear(len(heads))
    if not (is_constant(places) and places[0] < 0):
        ids = events.impression_ids.gather(pl.Series(written_out(places)).replace(-1, None))
    return Impressions(
        id=ids,
        user=written_out(taken(events.user, heads)),
        time=time,
        kind=kind,
        history_start=constant(-1, len(heads), np.int64),
        history_stop=constant(-1, len(heads), np.int64),
        first_position=first_position,
        offsets=offsets,
        item=written_out(taken(events.item, members)),
        label=label,
        rating=ratings.finish(),
        lag=joined(lags),
        drift=drifts.finish(),
        supplied=np.zeros(0, ENTRY),
    )
