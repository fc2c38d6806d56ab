"""A simulated log, as frames, as a `Log` or as files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from broadsheet import memory
from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.clock import DAY, END_OF_TIME, SECOND, from_datetime
from broadsheet.data.compact import BLOCK, segment_blocks
from broadsheet.data.log import Log
from broadsheet.data.simulate.behaviour import Visits, visit
from broadsheet.data.simulate.world import Articles, People, as_datetimes
from broadsheet.data.simulate.writing import claimed, write_mind, write_tables
from broadsheet.errors import BroadsheetError
from broadsheet.progress import track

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
        return pl.concat(self._event_blocks(), rechunk=True)

    def _event_blocks(self) -> Iterator[pl.DataFrame]:
        visits, offsets = self.visits, offsets_of(self.visits.lengths)
        clicks_before, waiting = 0, []
        for some, shown in list(segment_blocks(offsets)) or [(slice(0, 0), slice(0, 0))]:
            owner, item = (
                owners(offsets[some.start : some.stop + 1]) + some.start,
                visits.item[shown],
            )
            clicks, liking = np.flatnonzero(visits.clicked[shown]), visits.liking[some]
            if self.kind == "impressions":
                lag = visits.lag[clicks_before : (clicks_before := clicks_before + len(clicks))]
                waiting.append(self._listed(owner[clicks], item[clicks], lag, "click"))
                clicked = pl.concat(waiting).sort("time", maintain_order=True)
                # A click may come after the first list of the next block.
                until = visits.time[some.stop] if some.stop < len(visits.time) else END_OF_TIME
                due = int((clicked["time"].dt.epoch("us") < until).sum())
                events = self._listed(owner, item, 0, "shown").merge_sorted(clicked[:due], "time")
                waiting = [clicked[due:]]
            elif self.kind == "clicks":
                # One for each visit, so that the log has as many rows as were asked for.
                clicks = clicks[np.unique(owner[clicks], return_index=True)[1]]
                events = self._rows(owner[clicks], item[clicks])
            elif self.kind == "votes":
                vote = pl.when(pl.Series(liking > 0)).then(pl.lit("like"))
                events = self._rows(owner, item).with_columns(
                    event=vote.otherwise(pl.lit("dislike"))
                )
            else:
                rating = 1 + np.digitize(liking, [-3, -1.5, 0, 2.5])
                events = self._rows(owner, item).with_columns(rating=rating)
            yield events if self.times else events.drop("time")

    def _rows(self, visit: Array, item: Array, lag: Array | int = 0) -> pl.DataFrame:
        columns = {
            "user": self.users["user"].gather(self.visits.user[visit]),
            "item": self.items["item"].gather(item),
            "time": as_datetimes(self.visits.time[visit] + lag),
        }
        return pl.DataFrame(columns)

    def _listed(self, visit: Array, item: Array, lag: Array | int, event: str) -> pl.DataFrame:
        impression = pl.Series(visit + 1).cast(pl.String)
        return self._rows(visit, item, lag).with_columns(event=pl.lit(event), impression=impression)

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
                count = self.visits.lengths.sum() / BLOCK
                events = track(self._event_blocks(), "Writing events", math.ceil(count))
                write_tables(draft, items=[self.items], events=events, users=[self.users])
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
    offered = impressions * (1 if kind in ("votes", "ratings") else candidates)
    memory.require(
        12 * offered + 100 * impressions + 200 * users + 2000 * items + 100 * candidates,
        "This simulation",
        "Ask for fewer impressions, candidates, users or items.",
    )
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
