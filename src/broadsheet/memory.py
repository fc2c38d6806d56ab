"""Saying early that a job cannot fit, before the system kills it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from broadsheet.errors import BroadsheetError

# A container's cap, which the system's own figures do not show: control groups 2, and then 1.
_CAPS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_ALWAYS_FITS = 64 * 2**20


def available() -> int:
    """The bytes that this process may still take."""
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    caps = [int(text) for path in _CAPS if path.exists() and (text := path.read_text())[0] != "m"]
    return int(min([free, *(cap - psutil.Process().memory_info().rss for cap in caps)]))


def require(size: float, job: str, fix: str) -> None:
    """Stop unless `size` more bytes are free. `job` begins the message, and `fix` ends it."""
    if size > _ALWAYS_FITS and size > (free := available()):
        raise BroadsheetError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {max(free, 0) / 1e9:,.1f} GB "
            f"is free. {fix}"
        )


@contextmanager
def all_lasting() -> Iterator[None]:
    """For imports and loading, whose objects the collector would scan again and again in vain."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # which leaves them in the oldest generation, unscanned
        if enabled:
            gc.enable()
