"""A simulated log, as frames, as a `Log` or as files."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.clock import DAY, SECOND, from_datetime
from broadsheet.data.log import Log
from broadsheet.data.simulate.behaviour import Visits, visit
from broadsheet.data.simulate.world import Articles, People, as_datetimes
from broadsheet.data.simulate.writing import claimed, write_mind, write_tables
from broadsheet.errors import BroadsheetError

KINDS = ("impressions", "clicks", "votes", "ratings")
_START = from_datetime(datetime(2025, 3, 3))


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    items: pl.DataFrame
    users: pl.DataFrame
    kind: str
    times: bool
    # The planted answer. Rows are those of `items` and `users`.
    articles: Articles
    people: People
    visits: Visits

    @cached_property
    def events(self) -> pl.DataFrame:
        """In time order, with the columns that a log of this kind would have."""
        visits = self.visits
        owner = owners(offsets_of(visits.lengths))
        clicks = np.flatnonzero(visits.clicked)

        def rows(at: Array | slice, lag: Array | int, **columns: pl.Expr | Array) -> pl.DataFrame:
            frame = {
                "user": self.users["user"].gather(visits.user[owner[at]]),
                "item": self.items["item"].gather(visits.item[at]),
                "time": as_datetimes(visits.time[owner[at]] + lag),
            }
            return pl.DataFrame(frame).with_columns(**columns)

        if self.kind == "impressions":
            shown = rows(slice(None), 0, event=pl.lit("shown"), impression=owner + 1)
            clicked = rows(clicks, visits.lag, event=pl.lit("click"), impression=owner[clicks] + 1)
            events = shown.merge_sorted(clicked.sort("time", maintain_order=True), "time")
            events = events.with_columns(pl.col("impression").cast(pl.String))
        elif self.kind == "clicks":
            # One for each visit, so that the log has as many rows as were asked for.
            events = rows(clicks[np.unique(owner[clicks], return_index=True)[1]], 0)
        elif self.kind == "votes":
            vote = pl.when(pl.Series(visits.liking > 0)).then(pl.lit("like"))
            events = rows(slice(None), 0, event=vote.otherwise(pl.lit("dislike")))
        else:
            events = rows(slice(None), 0, rating=1 + np.digitize(visits.liking, [-3, -1.5, 0, 2.5]))
        return events if self.times else events.drop("time")

    def log(self) -> Log:
        log = Log(items=self.items, events=self.events, users=self.users)
        log.source = "a simulated log"
        return log

    def write(self, folder: str | Path, format: str = "tables") -> Path:
        """Write a folder that `read` takes. It must be new, empty or an untouched simulation."""
        if format not in ("tables", "mind"):
            raise BroadsheetError(f"There is no format {format!r}. Use tables or mind.")
        if format == "mind" and not (self.kind == "impressions" and self.times):
            raise BroadsheetError("MIND's files hold only impressions with times. Use tables.")
        with claimed(Path(folder)) as draft:
            if format == "mind":
                write_mind(draft, self.items, self.users, self.visits)
            else:
                write_tables(draft, items=self.items, events=self.events, users=self.users)
        return Path(folder)


def simulate(
    users: int = 200,
    items: int = 500,
    impressions: int = 3000,
    seed: int = 0,
    *,
    kind: str = "impressions",
    days: float = 7,
    times: bool = True,
    signal: float = 1.0,
    candidates: int = 16,
) -> Simulation:
    """Readers with several drifting interests meet articles that differ in appeal and go stale.

    `impressions` counts lists of about `candidates` articles, or else the clicks, votes or
    ratings. `signal` scales all that is planted: at 0, the labels are noise. Without `times`,
    nothing drifts or ages.
    """
    if kind not in KINDS:
        raise BroadsheetError(f"There is no kind {kind!r}. Use one of: {', '.join(KINDS)}.")
    for name, value, least in [
        ("users", users, 1),
        ("items", items, 2),
        ("impressions", impressions, 0),
        ("candidates", candidates, 2),
        ("seed", seed, 0),
        ("days", days, 0.01),
        ("signal", signal, 0),
    ]:
        if not least <= value < float("inf"):
            raise BroadsheetError(f"{name} is {value}. Give at least {least}.")
    random = np.random.default_rng(seed)
    stop = _START + int(days * DAY)
    articles = Articles.draw(items, _START, stop, random)
    people = People.draw(users, _START, stop, random)
    item_table, user_table = articles.frame(random), people.frame(random)
    time = np.sort(random.integers(_START // SECOND, stop // SECOND, impressions)) * SECOND
    visits = visit(
        articles,
        people,
        time if times else np.full(impressions, _START - 1),
        candidates=candidates,
        signal=signal,
        ageing=times,
        votes=kind in ("votes", "ratings"),
        random=random,
    )
    item_table = item_table if times else item_table.drop("published")
    return Simulation(item_table, user_table, kind, times, articles, people, visits)
