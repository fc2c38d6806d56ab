"""Notes and progress bars. Both go to stderr, so that stdout holds only results."""

import logging
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Step = TypeVar("Step")

logger = logging.getLogger("broadsheet")


def note(message: str) -> None:
    """Tell the user what was done on their behalf. Silence it through the `broadsheet` logger."""
    logger.warning(message)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterator[Step]:
    """Yield the steps, with a bar and the time left when stderr is a terminal."""
    if not sys.stderr.isatty():
        yield from steps
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    yield from rich.progress.track(steps, description, total, console=console, transient=True)
