"""Connections, transactions and migrations: all that differs between SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from broadsheet.data.store import is_url, schema
from broadsheet.errors import BroadsheetError

_LOCK_SECONDS = 5
_MIGRATION_LOCK = 0x62726F6164  # any number that other programs are unlikely to pick
_POSTGRESQL = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "client_encoding": "utf8",
    "application_name": "broadsheet",
}


class StoreUnavailable(BroadsheetError):
    """The database is down, full or locked. The same call may work later."""


class Database:
    def __init__(self, location: str | PathLike[str], *, create: bool = False) -> None:
        url = _url(location)
        self.file = Path(url.database or "") if url.drivername == "sqlite" else None
        # Safe to print: a password may stand before the host or in the query.
        self.name = str(self.file or url.set(drivername="postgresql", query={}))
        if self.file:
            _claim(self.file, create)
            self.engine = sa.create_engine(url, connect_args={"timeout": _LOCK_SECONDS})
            sa.event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            url = url.set(query={**_POSTGRESQL, **url.query})
            self.engine = sa.create_engine(url, pool_pre_ping=True, pool_timeout=_LOCK_SECONDS)
            sa.event.listen(self.engine, "connect", _prepare_postgresql)
        self.engine.hide_parameters = True
        try:
            self._migrate(create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent view of the store."""
        with self.failing_clearly(), self.engine.connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Committed, and on disk, when the block ends."""
        with self.failing_clearly(), self.engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # A replica that freezes in mid-write must not hold up the others for long.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")
            yield connection

    @contextmanager
    def failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.IntegrityError, sa.exc.DataError):
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreUnavailable(f"The store {self.name} is unavailable: {cause}.") from None

    def scrub(self) -> None:
        """Drop the old pages that SQLite's log still holds, unless a long read is using them."""
        if self.file:
            with self.failing_clearly(), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA busy_timeout = 200")
                try:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {_LOCK_SECONDS * 1000}")

    def _migrate(self, create: bool) -> None:
        with self.reading() as connection:
            tables, revision = sa.inspect(connection).get_table_names(), None
            if schema.VERSION_TABLE in tables:
                revision = connection.scalar(sa.text(f"SELECT * FROM {schema.VERSION_TABLE}"))
        if revision == schema.REVISION:
            return
        if revision is None and (not create or (self.file and tables)):
            raise BroadsheetError(f"{self.name} is not a Broadsheet store. Check its name.")
        if revision is not None and revision > schema.REVISION:
            raise BroadsheetError(
                f"{self.name} has store format {revision}, and this release reads up to "
                f"{schema.REVISION}. Upgrade Broadsheet."
            )
        from alembic import command
        from alembic.config import Config

        if self.file:
            with self.failing_clearly(), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.writing() as connection:
            if not self.file:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "broadsheet.data.store:migrations")
            command.upgrade(config, "head")


def _url(location: str | PathLike[str]) -> sa.URL:
    if is_url(location):
        try:
            url = sa.make_url(str(location))
        except (sa.exc.ArgumentError, ValueError):
            url = sa.URL.create("unreadable")
        # An unescaped @ would put the rest of the password into the host, and so into messages.
        if url.get_backend_name() in ("postgresql", "postgres") and "@" not in (url.host or ""):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
            raise BroadsheetError(
                "A store is a file's name, or a URL like postgresql://USER:PASSWORD@HOST/DATABASE "
                "with any @ in the password written as %40."
            )
        location = str(url.database)
    return sa.URL.create("sqlite", database=str(Path(location).expanduser().resolve()))


def _claim(file: Path, create: bool) -> None:
    if file.is_dir():
        raise BroadsheetError(f"{file} is a folder. Name a file for the store.")
    if not file.exists():
        if not create:
            raise BroadsheetError(f"There is no store {file}. Check its name.")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600)  # it holds what people read
        except OSError as error:
            raise BroadsheetError(
                f"The store {file} cannot be made: {error.strerror}. Name another with --store."
            ) from None


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # the driver would begin too late, and never for a read
    for setting in ("synchronous = FULL", "secure_delete = ON", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {setting}")


def _prepare_postgresql(connection: Any, _: Any) -> None:
    connection.execute(f"SET lock_timeout = '{_LOCK_SECONDS}s'")
    connection.commit()
