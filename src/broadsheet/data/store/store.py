"""Opening a store, and reading its journal."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from typing import Any, Self

import sqlalchemy as sa

from broadsheet import limits
from broadsheet.data.clock import NO_TIME
from broadsheet.data.impressions import CLICK
from broadsheet.data.store.database import Database, StoreUnavailable
from broadsheet.data.store.keys import Keys
from broadsheet.data.store.records import EVENT_SCHEMA, ArticleState, Changes, Feed
from broadsheet.data.store.schema import articles, erasures, events, feeds, head, plans
from broadsheet.data.store.transaction import Transaction, read_article

SPAN = 50_000  # how many numbers are read at a time


def _in_span(table: sa.Table, *names: str) -> sa.Select[Any]:
    within = (table.c.seq > sa.bindparam("after")) & (table.c.seq <= sa.bindparam("upto"))
    return sa.select(*(table.c[name] for name in names)).where(within).order_by(table.c.seq)


_HEAD = sa.select(head.c.seq)
_ERASURES, _PLANS = _in_span(erasures, "reader"), _in_span(plans, "base", "plan")
_ARTICLES = _in_span(articles, *ArticleState._fields)
_EVENTS, _FEEDS = _in_span(events, "seq", *EVENT_SCHEMA), _in_span(feeds, *Feed._fields)

# Steps from reader to reader along the index, so that its cost does not grow with their pasts.
_NEWEST_ACTIONS = sa.text(
    """
    WITH RECURSIVE readers(reader) AS (
        SELECT min(reader) FROM broadsheet_events
        UNION ALL
        SELECT (SELECT min(reader) FROM broadsheet_events WHERE reader > readers.reader)
        FROM readers WHERE reader IS NOT NULL
    ), cuts AS MATERIALIZED (
        SELECT reader, coalesce((
            SELECT seq FROM broadsheet_events
            WHERE reader = readers.reader AND acted = 1 AND seq <= :upto
            ORDER BY seq DESC LIMIT 1 OFFSET :most
        ), 0) AS cut FROM readers
    )
    SELECT seq, "user", item, time, action, rating, impression, event_id
    FROM cuts CROSS JOIN broadsheet_events AS events
    WHERE events.reader = cuts.reader AND acted = 1 AND seq > cut AND seq <= :upto
    ORDER BY seq
    """
)


class Store:
    def __init__(self, location: str | PathLike[str], *, create: bool = False) -> None:
        self.database = Database(location, create=create)
        self.name = self.database.name
        with self.database.reading() as connection:
            self.keys = Keys(connection.execute(sa.select(head.c.secret)).scalar_one())
        self._watching: sa.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._watching is not None:
            self._watching.close()
        self.database.close()

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """All of the block's changes are stored, or none."""
        with self.database.writing() as connection:
            transaction = Transaction(connection, self.keys)
            yield transaction
            transaction.finish()
        if transaction.erases:
            with suppress(StoreUnavailable):
                self.database.scrub()

    def head(self) -> int:
        """The newest change's number."""
        with self.database.reading() as connection:
            return int(connection.execute(_HEAD).scalar_one())

    def urgent(self) -> int:
        """The newest change that is not a feed. Cheap, but for one thread only."""
        with self.database.failing_clearly():
            if self._watching is None:
                self._watching = self.database.engine.connect()
                if not self.database.file:
                    self._watching.execution_options(isolation_level="AUTOCOMMIT")
            try:
                found = self._watching.exec_driver_sql("SELECT urgent FROM broadsheet_head")
                return int(found.scalar_one())
            except sa.exc.DBAPIError:
                self._watching.invalidate()
                self._watching.close()
                self._watching = None
                raise

    def since(self, after: int, upto: int | None = None) -> Iterator[Changes]:
        """The changes above one number, in order, a span at a time."""
        while upto is None or after < upto:
            with self.database.reading() as connection:
                upto = connection.execute(_HEAD).scalar_one() if upto is None else upto
                if after >= upto:
                    return
                changes = read_span(connection, after, min(after + SPAN, upto))
            yield changes
            after = changes.upto

    def lasting(self, upto: int, expired: int | None) -> Changes:
        """Of the changes up to a number, the erasures and the articles that still matter.

        Those are the newest, any not published before `expired`, and all that were withdrawn.
        """
        span = {"after": 0, "upto": upto}
        with self.database.reading() as connection:
            newest = sa.select(articles.c.seq).order_by(articles.c.seq.desc())
            cut = connection.scalar(newest.offset(limits.ARTICLES_RECALLED).limit(1)) or 0
            wanted: sa.ColumnElement[bool] = sa.true()
            if expired is not None:
                young = sa.func.coalesce(articles.c.published, expired) >= expired
                wanted = (articles.c.seq > cut) | young
            wanted |= articles.c.deleted | articles.c.hidden.is_not(None)
            states = connection.execute(_ARTICLES.where(wanted), span)
            return Changes(
                0,
                upto,
                articles=list(map(ArticleState._make, states)),
                erased=list(connection.scalars(_ERASURES, span)),
            )

    def newest_actions(self, upto: int) -> Iterator[Changes]:
        """Each reader's newest clicks and votes up to a number, oldest first."""
        with self.database.reading() as connection:
            bounds = {"upto": upto, "most": limits.CLICKS_RECALLED}
            found = connection.execute(
                _NEWEST_ACTIONS, bounds, execution_options={"stream_results": True}
            )
            for rows in found.partitions(SPAN):
                yield Changes(0, upto, events=list(rows))

    def article(self, item: str) -> ArticleState | None:
        with self.database.reading() as connection:
            return read_article(connection, self.keys.of(item))

    def pages(self, user: str, query: int) -> list[Feed]:
        """The newest copy of each page of one reader's feed."""
        same = (feeds.c.reader == self.keys.reader(user)) & (feeds.c.query == query)
        newest = sa.select(sa.func.max(feeds.c.seq)).where(same).group_by(feeds.c.page)
        wanted = sa.select(*feeds.c[Feed._fields]).where(feeds.c.seq.in_(newest))
        with self.database.reading() as connection:
            return list(map(_feed, connection.execute(wanted)))

    def clock(self) -> int:
        """The latest time among the last events to arrive."""
        last = sa.select(events.c.time).order_by(events.c.seq.desc()).limit(1000).subquery()
        with self.database.reading() as connection:
            latest: int | None = connection.scalar(sa.select(sa.func.max(last.c.time)))
        return NO_TIME if latest is None else latest

    def plan(self, base: str) -> str | None:
        newest = sa.select(plans.c.plan).where(plans.c.base == base).order_by(plans.c.seq.desc())
        with self.database.reading() as connection:
            found: str | None = connection.scalar(newest.limit(1))
            return found

    def outcomes(self, experiment: str, after: int) -> list[tuple[str, int, int]]:
        """For each reader in an experiment: their arm, their feeds, and how many got a click."""
        clicked = (
            sa.select(events.c.impression)
            .where(events.c.seq > after, events.c.action >= CLICK, events.c.impression.is_not(None))
            .distinct()
            .subquery()
        )
        per_reader = (
            sa.select(feeds.c.arm, sa.func.count(), sa.func.count(clicked.c.impression))
            .outerjoin_from(feeds, clicked, feeds.c.impression == clicked.c.impression)
            .where(feeds.c.seq > after, feeds.c.experiment == experiment)
            .group_by(feeds.c.arm, feeds.c.reader)
            .order_by(feeds.c.reader)
        )
        with self.database.reading() as connection:
            return [(arm, served, hits) for arm, served, hits in connection.execute(per_reader)]


def read_span(connection: sa.Connection, after: int, upto: int) -> Changes:
    def rows(query: sa.Select[Any]) -> list[Any]:
        return list(connection.execute(query, {"after": after, "upto": upto}).all())

    return Changes(
        after,
        upto,
        erased=[reader for (reader,) in rows(_ERASURES)],
        articles=list(map(ArticleState._make, rows(_ARTICLES))),
        events=rows(_EVENTS),
        feeds=list(map(_feed, rows(_FEEDS))),
        plans=dict(rows(_PLANS)),
    )


def _feed(row: sa.Row[Any]) -> Feed:
    return Feed._make(row)._replace(shown=json.loads(row.shown))
