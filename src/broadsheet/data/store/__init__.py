"""The server's store: a journal of articles, events and feeds in SQLite or PostgreSQL.

This module imports no database library, since those come with the `serve` extra.
"""

import re
from os import PathLike
from pathlib import Path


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
