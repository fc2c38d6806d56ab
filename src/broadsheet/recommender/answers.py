"""From a query to an answer. The Python API, the command line and the server all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np

from broadsheet.arrays import Array, spans
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, HOUR, to_datetime
from broadsheet.data.history import History
from broadsheet.data.rows import parse_time
from broadsheet.errors import BroadsheetError
from broadsheet.models.base import Model
from broadsheet.models.batch import LIVE, Batch
from broadsheet.recommender.feed import Pages, pages_of
from broadsheet.recommender.ranking import Ranking, in_words, main_reason
from broadsheet.recommender.rules import FeedRules, rows_named
from broadsheet.recommender.tiers import ByLikeness, tiers_of
from broadsheet.retrieval.eligibility import eligible_rows
from broadsheet.retrieval.lists import Lists
from broadsheet.signals.activity import Activity

Moment: TypeAlias = str | datetime | int | float

_EXPLORING = "new, and not yet widely seen"


@dataclass(frozen=True)
class Answers:
    """It takes no lock: among threads, the caller holds the recommender's."""

    model: Model[Any]
    activity: Activity
    max_age: int | None  # for rules that name none
    time_zone: str | None = None  # for a time that names none

    @property
    def catalog(self) -> Catalog:
        return self.model.context.catalog

    def query(
        self,
        user: str | None = None,
        history: Sequence[str] | None = None,
        time: Moment | None = None,
    ) -> tuple[Batch, list[str]]:
        """One query with no candidates yet, and notes on whatever in it is unknown."""
        users = self.model.context.readers.ids.rows(["" if user is None else str(user)])
        query, notes = self.queries(users, time), []
        if history is not None:
            rows = rows_named(self.catalog, history := _ids(history, "history"))
            query = replace(query, history=History.of(rows[rows >= 0]))
            if (rows < 0).any():
                notes.append(
                    f"Unknown articles were left out of the history: {_some(history, rows)}"
                )
        elif user is not None and users[0] < 0:
            notes.append(f"Reader {user!r} is unknown, and is treated as a new reader.")
        return query, notes

    def queries(self, users: Array, time: Moment | None) -> Batch:
        """One for each reader's row, all at one moment."""
        now = self.activity.clock if time is None else parse_time(time, self.time_zone)
        count = len(users)
        until = np.full(count, END_OF_TIME if time is None else now)
        past, times = self.activity.history(users, until), np.full(count, now)
        no_candidates, kind = (np.zeros(count + 1, np.int64), users[:0]), np.full(count, LIVE)
        return Batch(users, past, times, until, until, *no_candidates, self.activity, kind)

    def ranking(
        self, items: Sequence[str], query: Batch, notes: list[str], *, reasons: bool = False
    ) -> Ranking:
        rows = np.array(list(dict.fromkeys(self.item_rows(items).tolist())), np.int32)
        if (hidden := self.catalog.hidden[rows]).any():
            notes, rows = [*notes, f"Hidden articles left out: {hidden.sum()}."], rows[~hidden]
        if not len(rows):
            return Ranking.of(self.catalog, [], [], None, notes)
        scores = self.model.score(query.with_items(rows))
        order = np.argsort(-scores, kind="stable")
        why = self._reasons(query.with_items(rows[order])) if reasons else None
        return Ranking.of(self.catalog, rows[order].tolist(), scores[order].tolist(), why, notes)

    def feed(
        self, rules: FeedRules, query: Batch, notes: list[str], *, reasons: bool = True
    ) -> Ranking:
        read, notes = self.read_by(query), notes + rules.unknown_categories(self.catalog)
        tiers = tiers_of(self.model, query, self.eligible(rules, query), rules)
        page = pages_of(tiers, query, read)
        if not len(page.picks.rows):
            notes.append(self.why_empty(rules, query, read.rows))
        why = self.reasons_for(query, page) if reasons else None
        return self._ranking(page.picks, why, notes)

    def neighbours(self, item: str, rules: FeedRules, query: Batch) -> Ranking:
        rows, context = self.item_rows([item]), self.model.context
        if not (vector := context.text.matrix[rows[0]]).any():
            message = f"Article {item!r} has no known words, so nothing is like it."
            return Ranking.of(self.catalog, [], [], None, [message])
        tiers = ByLikeness(context, vector, self.eligible(rules, query), rules)
        picks = pages_of(tiers, query, Lists.of(rows)).picks
        notes = [] if len(picks.rows) else [self.why_empty(rules, query, rows)]
        return self._ranking(picks, ["similar text"] * len(picks.rows), notes)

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
        rows = rows_named(self.catalog, items := _ids(items, "items"))
        if (rows < 0).any():
            raise BroadsheetError(f"Unknown articles: {_some(items, rows)}. Add them first.")
        return rows

    def eligible(self, rules: FeedRules, moment: Batch) -> Array:
        """The rows that may be served to a reader who has read nothing."""
        return eligible_rows(self.catalog, int(moment.time[0]), rules.age_limit(self.max_age))

    def read_by(self, queries: Batch) -> Lists:
        """A history that was given stands beside what its reader is known to have read."""
        read = _touched(queries.history)
        if queries.history.entries is not self.activity.histories.entries:
            read = read.then(_touched(self.activity.history(queries.user, queries.clicks_until)))
        return read

    def reasons_for(self, queries: Batch, pages: Pages) -> list[str]:
        rows, offsets, _ = pages.picks
        why = self._reasons(replace(queries, items=rows, offsets=offsets)) if len(rows) else []
        marked = zip(pages.exploring.tolist(), why, strict=True)
        return [_EXPLORING if exploring else reason for exploring, reason in marked]

    def why_empty(self, rules: FeedRules, query: Batch, read: Array) -> str:
        now, max_age = int(query.time[0]), rules.age_limit(self.max_age)
        if len(rows := eligible_rows(self.catalog, now, max_age, read)):
            passing = len(rules.passing(self.catalog, rows))
            return (
                "The feed ends before this page." if passing else "No article passes the filters."
            )
        if len(eligible_rows(self.catalog, now, max_age)):
            return "Every current article has been read."
        if max_age is None or not len(eligible_rows(self.catalog, now, None)):
            return "No article is published and visible."
        return (
            f"No article is younger than {max_age / HOUR:.0f} hours at {to_datetime(now)}. Add "
            "newer articles, raise --max-age, or give the server --clock log."
        )

    def _reasons(self, queries: Batch) -> list[str]:
        catalog = self.catalog
        return [main_reason(catalog, shares) for shares in self.model.explain_all(queries)]

    def _ranking(self, picks: Lists, why: list[str] | None, notes: list[str]) -> Ranking:
        return Ranking.of(self.catalog, picks.rows.tolist(), picks.scores.tolist(), why, notes)


def _touched(history: History) -> Lists:
    if len(history.start) == 1:
        return Lists.of(history.touched(0))
    places, offsets = spans(history.start, history.stop)
    return Lists.of(history.entries["item"][places], offsets)


def _ids(names: Sequence[Any], what: str) -> list[str]:
    if isinstance(names, str):
        raise BroadsheetError(f"{what} is one string. Give a list of ids.")
    return [str(name) for name in names]


def _some(names: Sequence[str], rows: Array) -> str:
    unknown = [repr(names[at]) for at in np.flatnonzero(rows < 0).tolist()]
    more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
    return ", ".join(unknown[:5]) + more
