"""From a query to an answer. The Python API, the command line and the server all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, HOUR, to_datetime
from broadsheet.data.history import History
from broadsheet.data.rows import parse_time
from broadsheet.errors import BroadsheetError
from broadsheet.models.base import Model
from broadsheet.models.batch import LIVE, Batch
from broadsheet.recommender import feed
from broadsheet.recommender.ranking import Ranking, in_words, main_reason
from broadsheet.recommender.rules import FeedRules
from broadsheet.retrieval.eligibility import eligible_rows
from broadsheet.signals.activity import Activity

Moment: TypeAlias = str | datetime | int | float


@dataclass(frozen=True)
class Answers:
    """It takes no lock: among threads, the caller holds the recommender's."""

    model: Model[Any]
    activity: Activity
    max_age: int | None  # for rules that name none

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
        notes = []
        users = self.model.context.readers.ids.rows(
            _ids([] if user is None else [user], "user") or [""]
        )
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

    def _reasons(self, query: Batch, rows: Array) -> list[str]:
        explained = self.model.explain(query.with_items(rows))
        return [main_reason(self.catalog, shares) for shares in explained]

    def _eligible(self, rules: FeedRules, query: Batch, read: Array) -> tuple[Array, str]:
        """The rows that may be served, and what to say if there are none."""
        now, max_age = int(query.time[0]), rules.age_limit(self.max_age)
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
