"""The queue in front of the model."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from broadsheet.serving.problems import overloaded

Answer = TypeVar("Answer")
Request = TypeVar("Request")

_PATIENCE = 1.0  # seconds of queued work past which a request is turned away
_ALWAYS_ADMITTED = 32
_GROUP_SECONDS, _GROUP_SIZE = 0.01, 32
_SECONDS_PER_TURN = 0.001


class Lane:
    """Runs one piece of work at a time, in the event loop's thread.

    A model serves one thread at a time, so a pool would only add hand-offs. Between two pieces
    the loop reads new requests, which is what lets it refuse them quickly.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._seconds = 0.005  # a moving mean, per request
        self._last = 0.0  # the seconds of the last piece
        self._groups: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}

    async def run(self, work: Callable[[], Answer]) -> Answer:
        self._admit()
        try:
            async with self._turn:
                await self._let_others_in()
                return self._timed(work, 1)
        finally:
            self._waiting -= 1

    async def run_grouped(
        self,
        kind: Hashable,
        request: Request,
        work: Callable[[list[Request]], Sequence[Answer | Exception]],
    ) -> Answer:
        """Requests of one kind that wait at the same time share a piece. None waits for company."""
        self._admit()
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        try:
            group = self._groups.get(kind)
            if group and len(group) < min(_GROUP_SIZE, _GROUP_SECONDS / self._seconds):
                group.append((request, answer))
            else:
                group = self._groups[kind] = [(request, answer)]
                await self._lead(kind, group, work)
            return await answer
        finally:
            self._waiting -= 1

    async def _lead(
        self,
        kind: Hashable,
        group: list[tuple[Request, asyncio.Future[Answer]]],
        work: Callable[[list[Request]], Sequence[Answer | Exception]],
    ) -> None:
        outcomes: Sequence[Answer | Exception] = ()
        try:
            async with self._turn:
                await self._let_others_in()
                outcomes = self._timed(lambda: work([one for one, _ in group]), len(group))
        except Exception as error:
            outcomes = [error] * len(group)
        finally:
            if self._groups.get(kind) is group:
                del self._groups[kind]
            for at, (_, answer) in enumerate(group):
                if answer.done() or not outcomes:
                    answer.cancel()
                elif isinstance(outcome := outcomes[at], Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)

    async def _let_others_in(self) -> None:
        """uvloop accepts one connection a turn, and those that it has not cannot be refused."""
        turns, self._last = 1 + min(int(self._last / _SECONDS_PER_TURN), 100), 0
        for _ in range(turns):
            await asyncio.sleep(0)

    def _admit(self) -> None:
        if self._waiting >= _ALWAYS_ADMITTED and self._waiting * self._seconds > _PATIENCE:
            raise overloaded()
        self._waiting += 1

    def _timed(self, work: Callable[[], Answer], requests: int) -> Answer:
        started = time.perf_counter()
        try:
            return work()
        finally:
            self._last = time.perf_counter() - started
            # One stall must not pass for overload.
            spent = min(self._last / requests, 4 * self._seconds)
            self._seconds += 0.1 * (spent - self._seconds)
