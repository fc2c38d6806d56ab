"""Writing to the journal."""

import json
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from broadsheet.data.catalog import Article
from broadsheet.data.impressions import SHOWN
from broadsheet.data.store.keys import Keys
from broadsheet.data.store.records import EVENT_SCHEMA, ArticleState, Changes, Feed, article_frame
from broadsheet.data.store.schema import articles, erasures, events, feeds, head, plans

_LOCK_HEAD = sa.select(head.c.seq, head.c.urgent).with_for_update()
_MOVE_HEAD = head.update()
_KNOWN_KEYS = sa.select(events.c.event_key).where(events.c.event_key.in_(sa.bindparam("keys")))
_ERASED_SINCE = sa.select(erasures.c.reader, erasures.c.seq).where(
    erasures.c.seq > sa.bindparam("after")
)
_EVENT_COLUMNS = ("seq", *EVENT_SCHEMA, "event_key", "reader", "acted")
_FEED_COLUMNS = (*Feed._fields, "reader")


def read_article(connection: sa.Connection, key: bytes) -> ArticleState | None:
    wanted = sa.select(*articles.c[ArticleState._fields]).where(articles.c.key == key)
    return next(map(ArticleState._make, connection.execute(wanted).all()), None)


class Transaction:
    """Holds the head's lock from before it takes a number until it commits.

    So changes commit in the order of their numbers, and a server that has seen one number can
    never be overtaken by a lower one. A database sequence would not give that.
    """

    def __init__(self, connection: sa.Connection, keys: Keys) -> None:
        self._connection, self._keys = connection, keys
        self._seq, self._urgent = connection.execute(_LOCK_HEAD).one()
        self._changes = Changes(self._seq, self._seq)
        self._unsent: list[tuple[Any, ...]] = []
        self._event_keys: set[bytes] = set()
        self._only_appends = True
        self.erases = False

    @property
    def changes(self) -> Changes | None:
        """What was written, where that is known without reading it back."""
        return self._changes if self._only_appends else None

    def add_events(self, frame: pl.DataFrame) -> int:
        """Takes timed rows in `EVENT_SCHEMA`. Returns how many were not retries."""
        rows = frame.rows()
        keys = [row[-1] and self._keys.of(row[-1]) for row in rows]
        if named := [key for key in keys if key]:
            self._event_keys.update(self._connection.scalars(_KNOWN_KEYS, {"keys": named}))
        before, reader = self._seq, cache(self._keys.reader)
        for row, key in zip(rows, keys, strict=True):
            if key in self._event_keys:
                continue
            if key:
                self._event_keys.add(key)
            self._changes.events.append(numbered := (self._next(), *row))
            self._unsent.append((*numbered, key, reader(row[0]), int(row[3] != SHOWN)))
        return int(self._seq - before)

    def add_feeds(self, served: Sequence[Feed]) -> None:
        """Leaves out those whose reader has been erased since, perhaps through another server."""
        if not served:
            return
        since = self._connection.execute(_ERASED_SINCE, {"after": min(f.seq for f in served)})
        erased, records = dict(sorted(map(tuple, since))), []
        for feed in served:
            reader = self._keys.reader(feed.user)
            if erased.get(reader, 0) <= feed.seq:
                # A number for each article, so that a span of numbers bounds the work to replay it.
                self._seq += max(len(feed.shown), 1)
                self._changes.feeds.append(feed := Feed._make((*feed[:-1], self._seq)))
                records.append((*feed[:3], json.dumps(feed.shown), *feed[4:], reader))
        self._append(feeds, _FEED_COLUMNS, records)

    def put_articles(self, frame: pl.DataFrame, *, syndicated: bool = False) -> int:
        """Takes rows in `ITEM_SCHEMA`. A hidden article stays hidden.

        `syndicated` rows come from polling a feed, so they undo no edit unless their own text has
        changed, and no deletion at all.
        """
        latest: dict[bytes, dict[str, Any]] = {}
        for row in frame.iter_rows(named=True):
            fields = json.dumps({name: row[name] for name in Article._fields if row[name]})
            latest[self._keys.of(row["item"])] = {
                "item": row["item"],
                "published": row["published"],
                "fields": fields,
                **({"syndicated": self._keys.of(fields)} if syndicated else {}),
            }
        columns = articles.c.key, articles.c.published, articles.c.deleted, articles.c.syndicated
        for old in self._connection.execute(sa.select(*columns).where(articles.c.key.in_(latest))):
            if syndicated and (old.deleted or old.syndicated == latest[old.key]["syndicated"]):
                del latest[old.key]
            elif latest[old.key]["published"] is None:
                latest[old.key]["published"] = old.published
        self._upsert([{**record, "deleted": False} for record in latest.values()])
        return len(latest)

    def edit_article(self, edited: pl.DataFrame, changed: Collection[str]) -> None:
        """Takes one row. Its other fields count only if the store has no text for the article.

        So edits that overlap both last, and one that overlaps a deletion undoes nothing.
        """
        old = read_article(self._connection, self._keys.of(edited["item"].item()))
        if old and old.fields:
            edited = article_frame([old]).with_columns(edited.select(*changed))
        if not (old and old.deleted):
            self.put_articles(edited)

    def hide_article(self, item: str, hidden: bool) -> None:
        self._upsert([{"item": item, "hidden": hidden}])

    def delete_article(self, item: str) -> None:
        gone = {"deleted": True, "hidden": False, "fields": None, "published": None}
        self._upsert([{"item": item, **gone}])

    def erase(self, user: str) -> None:
        self._send_events()
        reader = self._keys.reader(user)
        for table in (events, feeds):
            self._connection.execute(table.delete().where(table.c.reader == reader))
        self._connection.execute(erasures.insert(), {"seq": self._next(), "reader": reader})
        self._only_appends, self.erases = False, True

    def set_plan(self, base: str, plan: str) -> None:
        self._connection.execute(plans.insert(), {"seq": self._next(), "base": base, "plan": plan})
        self._only_appends = False

    def finish(self) -> None:
        self._send_events()
        self._connection.execute(_MOVE_HEAD, {"seq": self._seq, "urgent": self._urgent})
        self._changes.upto = self._seq

    def touch(self) -> None:
        """Change something harmless, to find out whether the store takes writes."""
        self._seq += 1

    def _next(self) -> int:
        self._seq = self._urgent = self._seq + 1
        return int(self._seq)

    def _send_events(self) -> None:
        self._append(events, _EVENT_COLUMNS, self._unsent)
        self._unsent = []

    def _append(self, table: sa.Table, columns: Sequence[str], rows: list[tuple[Any, ...]]) -> None:
        """SQLAlchemy takes longer to bind a row than the database does to store it."""
        if rows:
            mark = "?" if self._connection.dialect.name == "sqlite" else "%s"
            names, marks = (
                ", ".join(f'"{one}"' for one in columns),
                ", ".join([mark] * len(columns)),
            )
            insert = f"INSERT INTO {table.name} ({names}) VALUES ({marks})"
            self._connection.exec_driver_sql(insert, rows)

    def _upsert(self, records: list[dict[str, Any]]) -> None:
        """Of an article that is there, only the given columns change."""
        if not records:
            return
        dialect: Any = sqlite if self._connection.dialect.name == "sqlite" else postgresql
        insert = dialect.insert(articles)
        given = {name: insert.excluded[name] for name in ("seq", *records[0])}
        self._connection.execute(
            insert.on_conflict_do_update(index_elements=["key"], set_=given),
            [
                {"key": self._keys.of(one["item"]), "seq": self._next(), "deleted": False, **one}
                for one in records
            ],
        )
        self._only_appends = False
