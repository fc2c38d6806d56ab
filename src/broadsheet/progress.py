"""Notes and progress bars. Both go to stderr, so that stdout holds only results."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import TypeVar

Step = TypeVar("Step")

logger = logging.getLogger("broadsheet")

_SECONDS_PER_NOTE = 30


def note(message: str) -> None:
    """Tell the user what was done on their behalf. Silence it through the `broadsheet` logger."""
    logger.warning(message)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterator[Step]:
    """Yield the steps, and show the time left: as a bar in a terminal, or else in notes."""
    if not sys.stderr.isatty():
        yield from _noted(steps, description, total or length_hint(steps))
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    yield from rich.progress.track(steps, description, total, console=console, transient=True)


def _noted(steps: Iterable[Step], description: str, total: int) -> Iterator[Step]:
    since, before = time.monotonic(), 0
    for done, step in enumerate(steps, 1):
        yield step
        if (seconds := time.monotonic() - since) >= _SECONDS_PER_NOTE and done < total:
            minutes = (total - done) * seconds / (done - before) / 60
            note(f"{description}: {done:,} of {total:,}, about {minutes:,.0f} min left.")
            since, before = since + seconds, done
