"""Every reader's feed, a block of readers at a time, wherever the current executor runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from broadsheet import executor
from broadsheet.arrays import Array
from broadsheet.progress import note, track
from broadsheet.recommender.answers import Answers, Moment
from broadsheet.recommender.feed import pages_of
from broadsheet.recommender.ranking import COLUMNS, Ranking
from broadsheet.recommender.rules import FeedRules
from broadsheet.recommender.tiers import Tiers, tiers_of
from broadsheet.retrieval.candidates import CANDIDATES
from broadsheet.retrieval.lists import Lists

_SCHEMA = pl.Schema({"user": pl.String(), "rank": pl.Int64(), **COLUMNS})
_MOST_READERS, _MOST_SCORED_READERS, _MOST_PICKS = 4096, 256, 500_000
_ROWS_PER_FRAME = 50_000


def all_feeds(
    answers: Answers, rules: FeedRules, time: Moment | None = None, *, reasons: bool = False
) -> Iterator[pl.DataFrame]:
    """At least one frame, with the readers in order. The recommender must not change meanwhile."""
    catalog, names = (
        answers.catalog,
        pl.Series(answers.model.context.readers.ids.names, dtype=pl.String),
    )
    users = names.ne("").arg_true().to_numpy().astype(np.int32)
    job = _Job(answers, rules, time, reasons)
    for message in rules.unknown_categories(catalog):
        note(message)
    size = job.readers_per_block()
    blocks = [users[at : at + size] for at in range(0, len(users), size)]
    made = track(executor.current().map(_Job.block, job, blocks), "Making feeds", len(blocks))
    articles = _Articles(answers)
    frames, empty = [pl.DataFrame(schema=_SCHEMA)], []
    for (picks, why), block in zip(made, blocks, strict=True):
        owner, above = picks.owner, min((rules.page - 1) * rules.k, len(catalog))
        frames.append(
            articles.of(picks.rows)
            .with_columns(
                user=names.gather(block[owner]),
                rank=np.arange(len(owner)) - picks.offsets[owner] + above + 1,
                score=picks.scores.astype(np.float64),
                reason=pl.lit(None, pl.String) if why is None else pl.Series(why, dtype=pl.String),
            )
            .select(_SCHEMA.names())
        )
        empty += block[picks.lengths == 0].tolist()
        if sum(map(len, frames)) >= _ROWS_PER_FRAME:
            yield pl.concat(frames)
            del frames[1:]
    yield pl.concat(frames)
    if empty:
        query = answers.queries(np.array(empty[:1], np.int32), time)
        cause = answers.why_empty(rules, query, answers.read_by(query).rows)
        note(f"Readers with an empty feed: {len(empty):,}, such as {names[empty[0]]!r}. {cause}")


@dataclass
class _Job:
    answers: Answers
    rules: FeedRules
    time: Moment | None
    reasons: bool

    def readers_per_block(self) -> int:
        """Enough to share the work, and few enough for memory and a lively progress bar."""
        model, nobody = self.answers.model, self.answers.query(time=self.time)[0]
        quick = not self.reasons and (not model.personal or model.factors(nobody) is not None)
        picks = min(self.rules.k * self.rules.page, len(self.answers.catalog))
        picks = max(picks, CANDIDATES if self.rules.reorders else 1)
        return max(min(_MOST_READERS if quick else _MOST_SCORED_READERS, _MOST_PICKS // picks), 1)

    def block(self, users: Array) -> tuple[Lists, list[str] | None]:
        queries = self.answers.queries(users, self.time)
        pages = pages_of(self._tiers, queries, self.answers.read_by(queries))
        return pages.picks, self.answers.reasons_for(queries, pages) if self.reasons else None

    @cached_property
    def _tiers(self) -> Tiers:
        moment, _ = self.answers.query(time=self.time)
        eligible = self.answers.eligible(self.rules, moment)
        return tiers_of(self.answers.model, moment, eligible, self.rules)


class _Articles:
    """The columns that describe an article, looked up once for each that is recommended."""

    def __init__(self, answers: Answers) -> None:
        self._catalog = answers.catalog
        self._table, self._place = pl.DataFrame(schema=COLUMNS), np.full(len(self._catalog), -1)

    def of(self, rows: Array) -> pl.DataFrame:
        if len(new := np.unique(rows[self._place[rows] < 0])):
            self._place[new] = len(self._table) + np.arange(len(new))
            added = Ranking.of(self._catalog, new.tolist(), [0.0] * len(new), None, []).to_frame()
            self._table = pl.concat([self._table, added], rechunk=True)
        return self._table[self._place[rows]]
