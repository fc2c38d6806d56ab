"""From single events to impressions, and back.

An events frame here has row numbers for `user` (-1 for nobody) and `item`, and otherwise the
columns of `rows.parse_events`.
"""

import numpy as np
import polars as pl

from broadsheet.arrays import Array, owners, spans
from broadsheet.data.clock import END_OF_TIME, MINUTE, NO_TIME
from broadsheet.data.compact import squeezed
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
    events = keep(_NOBODY | pl.lit(~_comes_again(events.select(SAME_EVENT))), "duplicate_events")
    if events["time"].has_nulls():
        undated_vote = _VOTE & pl.col("time").is_null() & ~_NOBODY
        latest = pl.struct("user", "item", undated_vote.alias("vote")).is_last_distinct()
        events = keep(~undated_vote | latest, "replaced_votes")
    return events


def _comes_again(rows: pl.DataFrame) -> pl.Series:
    """Sorted hashes find the few rows worth comparing, in a fraction of a hash table's memory."""
    hashes = np.zeros(len(rows), np.uint64)
    for seed, column in enumerate(rows):
        hashes = hashes * np.uint64(1_000_003) + column.hash(seed).to_numpy()
    ordered = np.sort(hashes)
    repeated = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    suspects = pl.Series(hashes).is_in(repeated.implode()).arg_true()
    again = np.zeros(len(rows), bool)
    again[suspects] = ~rows[suspects].to_struct().is_last_distinct().to_numpy()
    return pl.Series(again)


def grouped(events: pl.DataFrame, report: Report) -> tuple[Impressions, pl.DataFrame]:
    """The impressions, and the `event_id`s by candidate `position`, which `ungrouped` needs."""
    events = distinct_events(events, report).with_row_index("row")
    listed = events.select("row", "user", "item", "time", "impression", "action")
    shown = _lists(listed.filter(pl.col("action") == SHOWN), report)
    clicks = _owned(listed.filter(pl.col("action") == CLICK), shown)
    # Events name their list by its first row. One that stands alone is its own list.
    shown = shown.select("list", "row", "item")
    alone = pl.concat([clicks.filter(pl.col("list").is_null())["row"], listed.filter(_VOTE)["row"]])
    owned = clicks.drop_nulls("list").sort("time", "row", nulls_last=True)
    first = owned.select(shown.columns).unique(["list", "item"], keep="first")
    report.count("repeated_clicks", len(owned) - len(first))
    unseen = first.join(shown.join(first, ["list", "item"], "semi"), ["list", "item"], "anti")
    report.count("clicks_not_shown", len(unseen))

    # `act` is the row of a candidate's click or vote.
    members = pl.concat([shown, unseen]).join(
        first.rename({"row": "act"}), ["list", "item"], "left"
    )
    singles = pl.DataFrame({"list": alone, "row": alone, "act": alone})
    return _impressions(events, pl.concat([members.drop("item"), singles]))


def _lists(shown: pl.DataFrame, report: Report) -> pl.DataFrame:
    unnamed = pl.col("impression").is_null()
    # The rows of a list mostly follow each other, so only the first of each run is looked up.
    keys = shown.select("user", "impression", moment=pl.when(unnamed).then("time"))
    starts = keys.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series()
    runs = keys.with_columns(shown["row"]).filter(starts)
    first_rows = runs.select(pl.col("row").min().over(keys.columns)).to_series()
    shown = shown.with_columns(list=first_rows.gather(starts.cum_sum() - 1))
    came_before = _comes_again(shown.select("list", "item").reverse()).reverse()
    once = shown.filter((_NOBODY & unnamed) | ~came_before)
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


def _impressions(events: pl.DataFrame, members: pl.DataFrame) -> tuple[Impressions, pl.DataFrame]:
    order = (members["list"].to_numpy().astype(np.int64) << 32) + members["row"].to_numpy()
    members = members[order.argsort(kind="stable")]
    row, act = members["row"], members["act"]
    starts = np.flatnonzero(np.diff(members["list"].to_numpy().astype(np.int64), prepend=-1))
    heads = events.select("user", "action", "impression")[members["list"].gather(starts)]
    action = heads["action"].to_numpy()
    kind = np.select([action == SHOWN, action == CLICK], [Kind.LIST, Kind.CLICK], Kind.VOTE)

    acted = act.is_not_null().arg_true().to_numpy()
    owner = np.searchsorted(starts, acted, "right") - 1
    acts = events[act.drop_nulls()]
    time = np.minimum.reduceat(events["time"].gather(row).fill_null(END_OF_TIME).to_numpy(), starts)
    act_time = acts["time"].fill_null(END_OF_TIME).to_numpy()
    np.minimum.at(time, owner, act_time)
    label = np.full(len(row), 0 if len(acted) else UNLABELLED, np.int8)
    label[acted] = acts["action"] != DISLIKE
    lag, rating = np.zeros(len(row), np.int64), np.full(len(row), np.nan, np.float32)
    lag[acted] = np.where(act_time == END_OF_TIME, 0, act_time - time[owner])
    rating[acted] = acts.select(pl.when(_VOTE).then("rating")).to_series().to_numpy()
    first_position = row.to_numpy()[starts].astype(np.int64)
    consecutive, _ = spans(first_position, first_position + np.diff(starts, append=len(row)))
    impressions = Impressions(
        id=heads["impression"].alias("id"),
        user=heads["user"].to_numpy(writable=True),
        time=np.where(time == END_OF_TIME, NO_TIME, time),
        kind=kind.astype(np.int8),
        history_start=np.full(len(starts), -1, np.int64),
        history_stop=np.full(len(starts), -1, np.int64),
        offsets=np.append(starts, len(row)),
        item=events["item"].gather(row).to_numpy(writable=True),
        label=label,
        rating=squeezed(rating),
        lag=squeezed(lag),
        first_position=first_position,
        drift=squeezed((row.to_numpy() - consecutive).astype(np.int32)),
        supplied=np.zeros(0, ENTRY),
    )
    views = events.filter(pl.col("event_id").is_not_null(), pl.col("action") == SHOWN)
    event_ids = [
        views.select(position="row", acted=False, event_id="event_id"),
        acts.select(position=row.gather(acted), acted=True, event_id="event_id").drop_nulls(),
    ]
    return impressions, pl.concat(event_ids).cast({"position": pl.Int64})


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
