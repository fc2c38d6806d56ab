"""Every reader's feed, a few readers at a time."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from broadsheet.progress import note, track
from broadsheet.recommender.answers import Moment
from broadsheet.recommender.ranking import COLUMNS
from broadsheet.recommender.recommender import Recommender
from broadsheet.recommender.rules import FeedRules

_SCHEMA = pl.Schema({"user": pl.String(), "rank": pl.Int64(), **COLUMNS})
_ROWS_PER_CHUNK = 50_000


def all_feeds(
    rec: Recommender, rules: FeedRules, time: Moment | None = None, *, reasons: bool = False
) -> Iterator[pl.DataFrame]:
    columns: dict[str, list[Any]] = {name: [] for name in _SCHEMA}
    said: set[str] = set()
    for user in track([name for name in rec.readers.ids.names if name], "Making feeds"):
        with rec.lock:
            feed = rec.answers.feed(rules, *rec.answers.query(user, time=time), reasons=reasons)
        for message in set(feed.notes) - said:
            note(f"For {user!r}, and perhaps others: {message}")
            said.add(message)
        count, above = len(feed.columns["item"]), (rules.page - 1) * rules.k
        ranks = range(above + 1, above + count + 1)
        for name, values in {"user": [user] * count, "rank": ranks, **feed.columns}.items():
            columns[name] += values
        if len(columns["user"]) >= _ROWS_PER_CHUNK:
            yield pl.DataFrame(columns, _SCHEMA)
            columns = {name: [] for name in _SCHEMA}
    yield pl.DataFrame(columns, _SCHEMA)
