"""A trained model, with the articles, readers and events that it knows."""

import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, HOUR, NO_TIME, SECOND, to_datetime
from broadsheet.data.history import History
from broadsheet.data.impressions import Impressions
from broadsheet.data.log import Log
from broadsheet.data.options import ReadOptions
from broadsheet.data.readers import Readers
from broadsheet.data.rows import parse_events, parse_items, parse_time, parse_users, resolve_urls
from broadsheet.errors import BroadsheetError
from broadsheet.models.base import Model
from broadsheet.models.batch import LIVE, Batch
from broadsheet.models.examples import Protocol
from broadsheet.models.plain import Popular
from broadsheet.progress import note
from broadsheet.recommender import feed
from broadsheet.recommender.intake import EventIntake, numbered, refuse_far_future
from broadsheet.recommender.ranking import Ranking, in_words, main_reason
from broadsheet.recommender.rules import FeedRules
from broadsheet.retrieval.eligibility import eligible_rows
from broadsheet.signals.activity import Activity

Moment: TypeAlias = str | datetime | int | float
Rows: TypeAlias = Any  # a polars or pandas frame, or a list of dicts


@dataclass
class Facts:
    """What training found out, besides the model."""

    max_age: int | None = None
    like_from: float | None = None
    read_options: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] | None = None  # the result on the held slice, before any refit
    preset: str = "default"
    impressions: int = 0  # how many it was trained on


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
            return self.ranking(items, *self.query(user, history, time)).to_frame()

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
            query, notes = self.query(user, history, time)
            return self.feed(FeedRules.of(**rules), query, notes, reasons=reasons).to_frame()

    def similar(self, item: str, *, time: Moment | None = None, **rules: Any) -> pl.DataFrame:
        """The articles whose text is most like this one's, under the same rules as a feed."""
        with self.lock:
            return self.neighbours(item, FeedRules.of(**rules), self.query(time=time)[0]).to_frame()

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
            query, notes = self.query(user, history, time)
            shares = self.shares(item, query)
        for message in notes:
            note(message)
        return pl.DataFrame(
            shares, {"reason": pl.String, "contribution": pl.Float64, "item": pl.String}
        )

    def history(self, user: str) -> list[str]:
        """The articles that a reader has read or liked, oldest first."""
        with self.lock:
            entries, _ = self.query(user)[0].history.latest(liked=True)
            return [self.catalog.ids.names[row] for row in entries["item"].tolist()]

    def add_items(self, items: Rows) -> None:
        """Add articles, or replace those with the same id."""
        self.upsert_items(parse_items(items))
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
        with self.lock:
            self.catalog.hide(self.item_rows(items), hidden)

    def remove_items(self, items: Sequence[str]) -> None:
        """Delete articles' text. They are never served again, unless they are added anew."""
        with self.lock:
            rows = self.item_rows(items)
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

    # The methods below serve the command line, evaluation and the server, which hold `lock`.

    def query(
        self,
        user: str | None = None,
        history: Sequence[str] | None = None,
        time: Moment | None = None,
    ) -> tuple[Batch, list[str]]:
        """One query with no candidates yet, and notes on whatever in it is unknown."""
        notes = []
        users = self.readers.ids.rows(_ids([] if user is None else [user], "user") or [""])
        now = self.activity.clock if time is None else parse_time(time)
        until = np.array([END_OF_TIME if time is None else now])
        if history is not None:
            rows = self.catalog.ids.rows(history := _ids(history, "history"))
            past = History.of(rows[rows >= 0])
            if (rows < 0).any():
                notes.append(
                    f"Unknown articles were left out of the history: {_some(history, rows)}"
                )
        else:
            past = self.activity.history(users, until)
            if user is not None and users[0] < 0:
                notes.append(f"Reader {user!r} is unknown, and is treated as a new reader.")
        offsets, nothing, kind = np.zeros(2, np.int64), np.zeros(0, np.int32), np.array([LIVE])
        return Batch(
            users, past, np.array([now]), until, until, offsets, nothing, self.activity, kind
        ), notes

    def ranking(
        self, items: Sequence[str], query: Batch, notes: list[str], *, reasons: bool = False
    ) -> Ranking:
        rows = self.item_rows(list(dict.fromkeys(_ids(items, "items"))))
        if (hidden := self.catalog.hidden[rows]).any():
            notes, rows = [*notes, f"Hidden articles left out: {hidden.sum()}."], rows[~hidden]
        if not len(rows):
            return Ranking.of(self.catalog, [], [], None, notes)
        scores = self.model.score(query.with_items(rows))
        order = np.argsort(-scores, kind="stable")
        why = self._reasons(query, rows[order]) if reasons else None
        return Ranking.of(self.catalog, rows[order].tolist(), scores[order].tolist(), why, notes)

    def feed(
        self, rules: FeedRules, query: Batch, notes: list[str], *, reasons: bool = True
    ) -> Ranking:
        read = query.history.touched(0)
        if query.history.entries is not self.activity.histories.entries:
            # A history that was given stands beside what its reader is known to have read.
            read = np.append(read, self.activity.history(query.user, query.clicks_until).touched(0))
        eligible, why_none = self._eligible(rules, query, read)
        notes = notes + rules.unknown_categories(self.catalog)
        if not len(eligible):
            return Ranking.of(self.catalog, [], [], None, [*notes, why_none])
        tiers = feed.ranked_tiers(self.model, query, eligible, rules)
        picks = feed.page_of(tiers, self.model.context, query, rules)
        rows, why = [pick.row for pick in picks], None
        if reasons and picks:
            why = self._reasons(query, np.array(rows))
            why = [_EXPLORING if p.exploring else w for p, w in zip(picks, why, strict=True)]
        if not picks and rules.page == 1:
            notes = [*notes, "No article passes the filters."]
        return Ranking.of(self.catalog, rows, [pick.score for pick in picks], why, notes)

    def neighbours(self, item: str, rules: FeedRules, query: Batch) -> Ranking:
        rows, context = self.item_rows([item]), self.model.context
        eligible, why_none = self._eligible(rules, query, rows)
        if not len(eligible):
            return Ranking.of(self.catalog, [], [], None, [why_none])
        vector = context.text.matrix[rows[0]]
        if not vector.any():
            message = f"Article {item!r} has no known words, so nothing is like it."
            return Ranking.of(self.catalog, [], [], None, [message])
        tiers = feed.sorted_tiers(
            context, eligible, (context.text.matrix @ vector)[eligible], rules
        )
        picks = feed.page_of(tiers, context, query, rules)
        found, scores = [pick.row for pick in picks], [pick.score for pick in picks]
        return Ranking.of(self.catalog, found, scores, ["similar text"] * len(picks), [])

    def shares(self, item: str, query: Batch) -> list[dict[str, Any]]:
        (shares,) = self.model.explain(query.with_items(self.item_rows([item])))
        return [
            {
                "reason": in_words(self.catalog, share),
                "contribution": share.value,
                "item": self.catalog.ids.names[share.item] if share.item >= 0 else None,
            }
            for share in sorted(shares, key=lambda share: -share.value)
        ]

    def item_rows(self, items: Sequence[str]) -> Array:
        rows = self.catalog.ids.rows(items := _ids(items, "items"))
        if (rows < 0).any():
            raise BroadsheetError(f"Unknown articles: {_some(items, rows)}. Add them first.")
        return rows

    def checked_events(self, events: Rows) -> pl.DataFrame:
        """Rows in the standard columns, with values read as they were in training."""
        options = ReadOptions.of(**self.facts.read_options | {"columns": None})
        parsed = parse_events(events, like_from=self.facts.like_from, options=options)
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
        self.readers.upsert(log.readers.table)
        users = self.readers.ids.rows(log.readers.ids.names, add=True)
        return log.impressions.renumbered(self.catalog.rows(frame["item"]), users)

    def _note_unpublished(self) -> None:
        clock = self.activity.clock
        if clock != NO_TIME and (count := (self.catalog.published > clock).sum()):
            note(
                f"Articles published after the newest event ({to_datetime(clock)}): {count:,}. "
                "Feeds hold them after a later event, or if given a later time."
            )

    def _refresh(self, rows: Array) -> None:
        self.model.context.text.refresh(rows)
        self.model.context.retriever.nearest.refresh(rows)
        self.model.refresh(rows)

    def _reasons(self, query: Batch, rows: Array) -> list[str]:
        explained = self.model.explain(query.with_items(rows))
        return [main_reason(self.catalog, shares) for shares in explained]

    def _eligible(self, rules: FeedRules, query: Batch, read: Array) -> tuple[Array, str]:
        """The rows that may be served, and what to say if there are none."""
        now, max_age = int(query.time[0]), rules.age_limit(self.facts.max_age)
        eligible = eligible_rows(self.catalog, now, max_age, read)
        if len(eligible) or len(eligible_rows(self.catalog, now, max_age, read[:0])):
            return eligible, "Every current article has been read."
        if max_age is None or not len(eligible_rows(self.catalog, now, None, read[:0])):
            return eligible, "No article is published and visible."
        return eligible, (
            f"No article is younger than {max_age / HOUR:.0f} hours at {to_datetime(now)}. Add "
            "newer articles, raise --max-age, or give the server --clock log."
        )


_EXPLORING = "new, and not yet widely seen"


def _ids(names: Sequence[Any], what: str) -> list[str]:
    if isinstance(names, str):
        raise BroadsheetError(f"{what} is one string. Give a list of ids.")
    return [str(name) for name in names]


def _some(names: Sequence[str], rows: Array) -> str:
    unknown = [repr(names[at]) for at in np.flatnonzero(rows < 0).tolist()]
    more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
    return ", ".join(unknown[:5]) + more
