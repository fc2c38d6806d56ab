"""Where heavy work runs: in this process, unless an executor of a cluster has been handed down."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Shared = TypeVar("Shared")
Part = TypeVar("Part")
Result = TypeVar("Result")


class Executor:
    """Runs everything here and now. `broadsheet.distributed` has the one that runs it on Ray.

    Whatever is passed must be picklable. On a worker, the current executor is this plain one.
    """

    workers = 1
    remote = False

    def map(
        self, function: Callable[[Shared, Part], Result], shared: Shared, parts: Iterable[Part]
    ) -> Iterator[Result]:
        """Yield `function(shared, part)` for each part, in order, holding only a few results.

        `shared` may be large, and reaches each worker once. `function` may fill its caches but
        must not write into its large arrays. A part may be run again, and should be a small
        description, such as a range of rows, of at least a tenth of a second's work.
        """
        return (function(shared, part) for part in parts)


_current: ContextVar[Executor | None] = ContextVar("executor", default=None)


def current() -> Executor:
    return _current.get() or Executor()


@contextmanager
def using(executor: Executor) -> Iterator[None]:
    """Make `executor` the current one, for this thread."""
    token = _current.set(executor)
    try:
        yield
    finally:
        _current.reset(token)
