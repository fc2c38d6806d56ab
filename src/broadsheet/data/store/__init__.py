"""The server's store: a journal of articles, events and feeds in SQLite or PostgreSQL.

This module imports no database library, since those come with the `serve` extra.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from broadsheet.errors import BroadsheetError

_EXTRA = {"alembic", "fastapi", "feedparser", "prometheus_client", "psycopg", "sqlalchemy"}
_EXTRA |= {"starlette", "uvicorn"}


def is_url(source: str | PathLike[str]) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+]+://", source) is not None


def is_store(source: str | PathLike[str]) -> bool:
    if is_url(source):
        return not str(source).lower().startswith("http")
    try:
        with Path(source).expanduser().open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


@contextmanager
def needing_extra() -> Iterator[None]:
    """Turn a failed import of the `serve` extra into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        raise BroadsheetError(
            f"The server and its store need {error.name}, which is not installed. "
            'In your clone of Broadsheet, run: pip install ".[serve]"'
        ) from None
