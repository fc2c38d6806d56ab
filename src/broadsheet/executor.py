"""Where heavy work runs: in this process, unless an executor of a cluster has been handed down."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

from broadsheet.errors import BroadsheetError

Shared = TypeVar("Shared")
Part = TypeVar("Part")
Result = TypeVar("Result")


class WorkerLost(BroadsheetError):
    """The process that did some work died, each time that the work was tried."""


# Takes a part whenever a worker is free, and yields each part with its result as it finishes.
Pool: TypeAlias = Callable[[Iterable[Part]], Iterator[tuple[Part, Result | WorkerLost]]]


def unless_lost(result: Result | WorkerLost) -> Result:
    if isinstance(result, WorkerLost):
        raise result
    return result


class Team:
    """One worker's view of those that work in step with it. This one is alone."""

    rank = 0
    size = 1

    def add_up(self, tensor: Any) -> None:
        """Replace a PyTorch tensor by its sum over the team. Every member must call this."""


class Report(NamedTuple):
    step: int
    state: bytes | None = None  # all that the work needs to go on from here


class Executor:
    """Runs everything here and now. `broadsheet.distributed` has the one that runs it on Ray.

    Whatever is passed must be picklable, and any piece of work may be run more than once. `shared`
    may be large. It reaches each worker once, and what a worker writes into it stays there. On a
    worker, the current executor is this plain one.
    """

    workers = 1
    remote = False

    def map(
        self, function: Callable[[Shared, Part], Result], shared: Shared, parts: Iterable[Part]
    ) -> Iterator[Result]:
        """Yield `function(shared, part)` for each part, in order, holding only a few results.

        A part should be small, such as a range of rows, and take a tenth of a second or more.
        """
        return (function(shared, part) for part in parts)

    @contextmanager
    def pool(
        self, function: Callable[[Shared, Part], Result], shared: Shared, *, fresh: bool = False
    ) -> Iterator[Pool[Part, Result]]:
        """For parts that depend on earlier results, or whose lengths differ widely.

        With `fresh`, an executor that has worker processes starts a new one for each part.
        """
        yield lambda parts: ((part, function(shared, part)) for part in parts)

    def together(
        self,
        function: Callable[[Shared, Team, bytes | None], Iterator[Report]],
        shared: Shared,
        state: bytes | None,
    ) -> Iterator[Report]:
        """Run `function(shared, team, state)` on all workers at once; yield the first's reports.

        If a worker dies, all start again from the newest state that was reported.
        """
        return function(shared, Team(), state)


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
