"""From single events to impressions, and back.

An events frame here has row numbers for `user` (-1 for nobody) and `item`, and otherwise the
columns of `rows.parse_events`.
"""

import numpy as np
import polars as pl

from broadsheet.arrays import Array, owners
from broadsheet.data.clock import MINUTE, NO_TIME
from broadsheet.data.impressions import (
    CLICK,
    DISLIKE,
    ENTRY,
    LIKE,
    SHOWN,
    UNLABELLED,
    Impressions,
    Kind,
)
from broadsheet.data.report import Report

CLICK_WINDOW = 30 * MINUTE
SAME_EVENT = ("user", "item", "action", "rating", "time", "impression")

_NOBODY = pl.col("user") < 0
_VOTE = pl.col("action").is_in([LIKE, DISLIKE])


def distinct_events(events: pl.DataFrame, report: Report) -> pl.DataFrame:
    def keep(kept: pl.Expr, cause: str) -> pl.DataFrame:
        left = events.filter(kept)
        report.count(cause, len(events) - len(left))
        return left

    if events["event_id"].count():
        event_id = pl.col("event_id")
        events = keep(event_id.is_null() | event_id.is_first_distinct(), "repeated_event_ids")
    events = keep(_NOBODY | pl.struct(SAME_EVENT).is_last_distinct(), "duplicate_events")
    if events["time"].has_nulls():
        undated_vote = _VOTE & pl.col("time").is_null() & ~_NOBODY
        latest = pl.struct("user", "item", undated_vote.alias("vote")).is_last_distinct()
        events = keep(~undated_vote | latest, "replaced_votes")
    return events


def grouped(events: pl.DataFrame, report: Report) -> tuple[Impressions, pl.DataFrame]:
    """The impressions, and the `event_id`s by candidate `position`, which `ungrouped` needs."""
    events = distinct_events(events, report).with_row_index("row")
    shown = _lists(events.filter(pl.col("action") == SHOWN), report)
    clicks = _owned(events.filter(pl.col("action") == CLICK), shown)
    alone = pl.concat([clicks.filter(pl.col("list").is_null()).drop("list"), events.filter(_VOTE)])
    owned = clicks.drop_nulls("list").sort("time", "row", nulls_last=True)
    first = owned.unique(["list", "item"], keep="first")
    report.count("repeated_clicks", len(owned) - len(first))
    unseen = first.join(shown, ["list", "item"], "anti")
    report.count("clicks_not_shown", len(unseen))

    # Events name their list by its first row. One that stands alone is its own list.
    members = pl.concat([shown, unseen.select(shown.columns)])
    marks = first.select("list", "item", clicked="time", click="row")
    members = members.join(marks, ["list", "item"], "left")
    alone = alone.with_columns(list="row", clicked="time", click="row")
    members = pl.concat([members, alone.select(members.columns)])
    unlabelled = len(shown) > 0 and len(clicks) + len(alone) == 0
    event_ids = pl.concat(
        [
            members.filter(pl.col("action") == SHOWN).select("row", "event_id", acted=False),
            members.select("row", "click")
            .drop_nulls()
            .select("row", event_id=pl.lit(events["event_id"]).gather("click"), acted=True),
        ]
    )
    event_ids = event_ids.drop_nulls().select(
        pl.col("row").cast(pl.Int64).alias("position"), "acted", "event_id"
    )
    return _impressions(events, members.drop("impression", "event_id"), unlabelled), event_ids


def _lists(shown: pl.DataFrame, report: Report) -> pl.DataFrame:
    unnamed = pl.col("impression").is_null()
    shown = shown.with_columns(moment=pl.when(unnamed).then("time"))
    shown = shown.with_columns(list=pl.col("row").min().over("user", "impression", "moment"))
    pair = pl.col("list").cast(pl.Int64) * 2**31 + pl.col("item")
    once = shown.filter((_NOBODY & unnamed) | pair.is_first_distinct()).drop("moment")
    report.count("repeated_views", len(shown) - len(once))
    return once


def _owned(clicks: pl.DataFrame, shown: pl.DataFrame) -> pl.DataFrame:
    """The clicks, each with the `list` that it belongs to, or null."""
    if not len(shown) or not len(clicks):
        return clicks.with_columns(list=pl.lit(None, shown["list"].dtype))
    heads = shown.filter(pl.col("row") == pl.col("list"))
    named = heads.drop_nulls("impression")
    clicks = clicks.join(named.select("user", "impression", "list"), ["user", "impression"], "left")

    # An impression id that only one list has is enough when either side lacks the reader.
    only = named.filter(pl.col("impression").is_unique())
    only = only.select("impression", other="list", unread=_NOBODY)
    clicks = clicks.join(only, "impression", "left")
    clicks = _settled(clicks, _NOBODY | pl.col("unread")).drop("unread")

    loose = pl.col("impression").is_null() & ~_NOBODY
    if not len(seeking := clicks.filter(loose)):
        return clicks
    at = pl.col("time").fill_null(NO_TIME).alias("at")
    views = shown.join(seeking, ["user", "item"], "semi").select(
        "user", "item", at, "row", other="list"
    )
    latest = (
        seeking.select("user", "item", "row", at)
        .sort("at")
        .join_asof(
            views.sort("at", "row").drop("row"),
            on="at",
            by=["user", "item"],
            tolerance=CLICK_WINDOW,
            check_sortedness=False,
        )
    )
    clicks = _settled(clicks.join(latest.select("row", "other"), "row", "left"), loose)

    # An export with a row per candidate has a click in the place of its `shown`.
    same_moment = heads.filter(pl.col("impression").is_null()).select("user", "time", other="list")
    return _settled(clicks.join(same_moment, ["user", "time"], "left"), loose)


def _settled(clicks: pl.DataFrame, allowed: pl.Expr) -> pl.DataFrame:
    found = pl.coalesce("list", pl.when(allowed).then("other"))
    return clicks.with_columns(list=found).drop("other")


def _impressions(events: pl.DataFrame, members: pl.DataFrame, unlabelled: bool) -> Impressions:
    members = members.sort(pl.col("list").cast(pl.Int64) * 2**32 + pl.col("row"))
    starts = np.flatnonzero(np.diff(members["list"].to_numpy().astype(np.int64), prepend=-1))
    offsets = np.append(starts, len(members))
    heads = events.select("user", "action", "impression")[members["list"].gather(starts)]
    never = np.iinfo(np.int64).max
    earliest = members.select(pl.min_horizontal("time", "clicked").fill_null(never)).to_series()
    time = np.minimum.reduceat(earliest.to_numpy(), starts)
    time[time == never] = NO_TIME
    clicked = members["clicked"].fill_null(NO_TIME).to_numpy()
    action = heads["action"].to_numpy()
    kind = np.select([action == SHOWN, action == CLICK], [Kind.LIST, Kind.CLICK], Kind.VOTE)
    label = members["click"].is_not_null() & (members["action"] != DISLIKE)
    return Impressions(
        id=heads["impression"].alias("id"),
        user=heads["user"].to_numpy(writable=True),
        time=time,
        kind=kind.astype(np.int8),
        history_start=np.full(len(starts), -1, np.int64),
        history_stop=np.full(len(starts), -1, np.int64),
        offsets=offsets,
        item=members["item"].to_numpy(writable=True),
        label=np.where(unlabelled, np.int8(UNLABELLED), label.to_numpy().astype(np.int8)),
        rating=members.select(pl.when(_VOTE).then("rating")).to_series().to_numpy(writable=True),
        lag=np.where(clicked == NO_TIME, 0, clicked - np.repeat(time, np.diff(offsets))),
        position=members["row"].to_numpy().astype(np.int64),
        supplied=np.zeros(0, ENTRY),
    )


def ungrouped(impressions: Impressions, event_ids: pl.DataFrame | None) -> pl.DataFrame:
    """Events that `grouped` turns into these impressions again."""
    owner = owners(impressions.offsets)
    kind, label = impressions.kind[owner], impressions.label
    acted = np.flatnonzero((label == 1) | ((kind == Kind.VOTE) & (label == 0)))
    vote = np.where(label[acted] == 1, LIKE, DISLIKE)

    def events(at: Array, action: Array, lag: Array | int) -> pl.DataFrame:
        columns = {
            "user": impressions.user[owner[at]],
            "item": impressions.item[at],
            "time": pl.Series(impressions.time[owner[at]] + lag).replace(NO_TIME, None),
            "action": action.astype(np.int8),
            "rating": pl.Series(impressions.rating[at], nan_to_null=True),
            "impression": impressions.id.gather(owner[at]).cast(pl.String),
            "position": impressions.position[at].astype(np.int64),
            "acted": action != SHOWN,
        }
        return pl.DataFrame(columns)

    shown = np.flatnonzero(kind == Kind.LIST)
    both = pl.concat(
        [
            events(shown, np.full(len(shown), SHOWN), 0),
            events(acted, np.where(kind[acted] == Kind.VOTE, vote, CLICK), impressions.lag[acted]),
        ]
    )
    if event_ids is None or not len(event_ids):
        both = both.with_columns(event_id=pl.lit(None, pl.String))
    else:
        both = both.join(event_ids, ["position", "acted"], "left")
    return both.sort("position", "acted").drop("position", "acted")
