"""What goes into the journal and comes out of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from broadsheet.data.catalog import ITEM_SCHEMA
from broadsheet.data.impressions import SHOWN

# The columns of `parse_events`.
EVENT_SCHEMA = pl.Schema(
    {
        "user": pl.String(),
        "item": pl.String(),
        "time": pl.Int64(),
        "action": pl.Int8(),
        "rating": pl.Float32(),
        "impression": pl.String(),
        "event_id": pl.String(),
    }
)


class Feed(NamedTuple):
    """A served feed."""

    user: str | None
    time: int
    impression: str
    shown: list[str]
    query: int = 0
    page: int = 1
    experiment: str | None = None
    arm: str | None = None
    # Once stored, its own number. Before, the newest change that its server had seen.
    seq: int = 0


class ArticleState(NamedTuple):
    item: str
    published: int | None
    hidden: bool | None
    deleted: bool
    fields: str | None


def article_frame(states: Sequence[ArticleState]) -> pl.DataFrame:
    """The articles that have text, in `ITEM_SCHEMA`."""
    rows = [
        {"item": state.item, "published": state.published, **json.loads(state.fields)}
        for state in states
        if state.fields
    ]
    return pl.DataFrame(rows, ITEM_SCHEMA)


@dataclass
class Changes:
    """What was numbered above `after`, up to `upto`. Take erasures first, and events last."""

    after: int
    upto: int
    erased: list[int] = field(default_factory=list)
    articles: list[ArticleState] = field(default_factory=list)
    events: list[Sequence[Any]] = field(default_factory=list)  # seq, then `EVENT_SCHEMA`
    feeds: list[Feed] = field(default_factory=list)
    plans: dict[str, str] = field(default_factory=dict)

    def article_frame(self) -> pl.DataFrame:
        return article_frame(self.articles)

    def event_frame(self) -> pl.DataFrame:
        """The events in order of arrival, with a `shown` row for each article of each feed."""
        rows = self.events
        if self.feeds:
            views = [
                (feed.seq, feed.user, item, feed.time, SHOWN, None, feed.impression, None)
                for feed in self.feeds
                for item in feed.shown
            ]
            rows = sorted([*views, *rows], key=lambda row: row[0]) if rows else list(views)
        return pl.DataFrame([row[1:] for row in rows], EVENT_SCHEMA, orient="row")
