"""A trained model, with the articles, readers and events that it knows."""

import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import NO_TIME, SECOND, to_datetime
from broadsheet.data.impressions import Impressions
from broadsheet.data.log import Log
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.rows import parse_events, parse_items, parse_users
from broadsheet.data.urls import resolve_urls
from broadsheet.models.base import Model
from broadsheet.models.examples import Protocol
from broadsheet.models.plain import Popular
from broadsheet.progress import note
from broadsheet.recommender.answers import Answers, Moment
from broadsheet.recommender.intake import EventIntake, numbered, refuse_far_future
from broadsheet.recommender.rules import FeedRules
from broadsheet.signals.activity import Activity

Rows: TypeAlias = Any  # a polars or pandas frame, or a list of dicts


@dataclass
class Facts:
    """What training found out, besides the model."""

    max_age: int | None = None
    like_from: float | None = None
    read_options: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] | None = None  # the result on the held slice, before any refit
    preset: str = "default"
    impressions: int = 0  # how many the training log had
    learned_since: int | None = None  # the oldest time that `max_impressions` let in


class Recommender:
    """Made by `train` or `load`. Safe to share between threads.

    A query names a `user`, or gives a `history` of ids, oldest first. With no `time` it sees every
    event so far; with one, only those before it.
    """

    def __init__(
        self, model: Model[Any], baseline: Popular, activity: Activity, facts: Facts
    ) -> None:
        self.model = model
        self.baseline = baseline
        self.activity = activity
        self.facts = facts
        self.intake = EventIntake()
        self.lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<{self.model.name}: {len(self.catalog):,} articles, {len(self.readers):,} readers>"

    @property
    def catalog(self) -> Catalog:
        return self.model.context.catalog

    @property
    def readers(self) -> Readers:
        return self.model.context.readers

    @property
    def answers(self) -> Answers:
        zone = self.facts.read_options.get("time_zone")
        return Answers(self.model, self.activity, self.facts.max_age, zone)

    @property
    def protocol(self) -> Protocol:
        return Protocol(round(self.model.config.feedback_delay * SECOND), self.model.live_history)

    def rank(
        self,
        items: Sequence[str],
        *,
        user: str | None = None,
        history: Sequence[str] | None = None,
        time: Moment | None = None,
    ) -> pl.DataFrame:
        """Score the given articles and put the best first. Hidden ones are left out."""
        with self.lock:
            return self.answers.ranking(items, *self.answers.query(user, history, time)).to_frame()

    def recommend(
        self,
        *,
        user: str | None = None,
        history: Sequence[str] | None = None,
        time: Moment | None = None,
        reasons: bool = True,
        **rules: Any,
    ) -> pl.DataFrame:
        """A page of a feed from the whole catalogue. The `rules`, such as `k`, are `FeedRules`."""
        with self.lock:
            query, notes = self.answers.query(user, history, time)
            feed = self.answers.feed(FeedRules.of(**rules), query, notes, reasons=reasons)
            return feed.to_frame()

    def similar(self, item: str, *, time: Moment | None = None, **rules: Any) -> pl.DataFrame:
        """The articles whose text is most like this one's, under the same rules as a feed."""
        with self.lock:
            query, _ = self.answers.query(time=time)
            return self.answers.neighbours(item, FeedRules.of(**rules), query).to_frame()

    def explain(
        self,
        item: str,
        *,
        user: str | None = None,
        history: Sequence[str] | None = None,
        time: Moment | None = None,
    ) -> pl.DataFrame:
        """The parts of one score, largest first. Their `contribution` column sums to the score."""
        with self.lock:
            query, notes = self.answers.query(user, history, time)
            shares = self.answers.shares(item, query)
        for message in notes:
            note(message)
        return pl.DataFrame(
            shares, {"reason": pl.String, "contribution": pl.Float64, "item": pl.String}
        )

    def history(self, user: str) -> list[str]:
        """The articles that a reader has read or liked, oldest first."""
        with self.lock:
            entries, _ = self.answers.query(user)[0].history.latest(liked=True)
            return [self.catalog.ids.names[row] for row in entries["item"].tolist()]

    def add_items(self, items: Rows) -> None:
        """Add articles, or replace those with the same id."""
        self.upsert_items(self.checked_items(items))
        self._note_unpublished()

    def add_users(self, users: Rows) -> None:
        """Add readers' attributes, or replace them."""
        with self.lock:
            self.readers.upsert(parse_users(users))

    def observe(self, events: Rows) -> None:
        """Take in events, in any order. They count at once."""
        with self.lock:
            self.intake.observe(self.checked_events(events), self.model.context, self.activity)

    def update(self, log: Log) -> None:
        """Take in a log's articles, readers and events without training. Overlaps count once."""
        with self.lock:
            refuse_far_future(log.impressions.time, self.activity.clock, log.source)
            self.activity.absorb(self.adopt(log), self.protocol.delay)
            self._note_unpublished()

    def hide(self, items: Sequence[str], hidden: bool = True) -> None:
        """Withhold articles from every answer, or with `hidden=False` serve them again."""
        with self.lock:
            self.catalog.hide(self.answers.item_rows(items), hidden)

    def remove_items(self, items: Sequence[str]) -> None:
        """Delete articles' text. They are never served again, unless they are added anew."""
        with self.lock:
            rows = self.answers.item_rows(items)
            self.catalog.remove(rows)
            self.catalog.hide(rows)
            self._refresh(rows)

    def forget(self, user: str) -> None:
        """Erase a reader: their id, attributes, events and learned weights."""
        with self.lock:
            if (row := self.readers.ids.row(user := str(user))) >= 0:
                self.activity.forget(row)
                self.model.forget(row)
                self.readers.forget(user)

    def build_index(self) -> None:
        """Make `similar` and feeds quicker on a large catalogue. It takes minutes for a million
        articles, needs the extra `index`, and is saved with the model."""
        with self.lock:
            self.model.context.nearest.build_index()

    def save(self, folder: str | Path) -> None:
        """Write one folder, whole or not at all."""
        from broadsheet.recommender.storage import save

        with self.lock:
            save(self, Path(folder))

    def copy(self) -> "Recommender":
        with self.lock:
            *parts, intake = copy.deepcopy(
                (self.model, self.baseline, self.activity, self.facts, self.intake)
            )
        twin = Recommender(*parts)  # type: ignore[arg-type]
        twin.intake = intake
        return twin

    # The methods below let the server and evaluation hand in data that is already checked.

    def checked_items(self, items: Rows) -> pl.DataFrame:
        """Rows in the standard columns, with values read as they were in training."""
        return parse_items(items, options=self._read_options())

    def checked_events(self, events: Rows) -> pl.DataFrame:
        """Likewise, and with URLs turned into ids."""
        parsed = parse_events(events, like_from=self.facts.like_from, options=self._read_options())
        return resolve_urls(parsed, self.catalog)

    def extend_histories(self, events: pl.DataFrame) -> None:
        """For checked events whose views are long gone, and which would inflate click rates."""
        with self.lock:
            self.activity.extend_histories(numbered(events, self.model.context))

    def upsert_items(self, items: pl.DataFrame) -> None:
        """`add_items` for a frame that is already checked."""
        text = self.model.context.text
        # The slow step, and the one that can fail, comes before anything changes.
        text.prepare(items)
        with self.lock:
            known = self.catalog.ids.rows(items["item"])
            removed = known[known >= 0][~self.catalog.listed[known[known >= 0]]]
            self._refresh(self.catalog.upsert(items))
            self.catalog.hide(removed, False)

    def adopt(self, log: Log) -> Impressions:
        """Take in a log's articles and readers, and return its impressions over our rows."""
        frame = log.catalog.to_frame()
        rows = self.catalog.ids.rows(frame["item"])
        removed = np.append(self.catalog.hidden & ~self.catalog.listed, False)[rows]
        self.upsert_items(
            self.catalog.completed(frame.filter(pl.col("listed") & ~pl.Series(removed)))
        )
        self.catalog.hide(self.catalog.rows(frame.filter("hidden")["item"]))
        self.readers.upsert(log.readers.table)
        users = self.readers.ids.rows(log.readers.ids.names, add=True)
        return log.impressions.renumbered(self.catalog.rows(frame["item"]), users)

    def _read_options(self) -> ReadOptions:
        return ReadOptions.of(**self.facts.read_options | {"columns": None})

    def _note_unpublished(self) -> None:
        clock = self.activity.clock
        if clock != NO_TIME and (count := (self.catalog.published > clock).sum()):
            note(
                f"Articles published after the newest event ({to_datetime(clock)}): {count:,}. "
                "Feeds hold them after a later event, or if given a later time."
            )

    def _refresh(self, rows: Array) -> None:
        self.model.context.text.refresh(rows)
        self.model.context.nearest.refresh(rows)
        self.model.refresh(rows)
