"""The queue in front of the model."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from broadsheet.serving.problems import overloaded

Answer = TypeVar("Answer")

_PATIENCE = 1.0  # seconds of queued work past which a request is turned away
_ALWAYS_ADMITTED = 32


class Lane:
    """Runs one piece of work per turn of the event loop, and in its thread.

    A model serves one thread at a time, so a pool would only add hand-offs. Between two pieces
    the loop reads new requests, which is what lets it refuse them quickly.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._seconds = 0.005  # a moving mean

    async def run(self, work: Callable[[], Answer]) -> Answer:
        if self._waiting >= _ALWAYS_ADMITTED and self._waiting * self._seconds > _PATIENCE:
            raise overloaded()
        self._waiting += 1
        try:
            async with self._turn:
                await asyncio.sleep(0)
                started = time.perf_counter()
                try:
                    return work()
                finally:
                    # One stall must not pass for overload.
                    spent = min(time.perf_counter() - started, 4 * self._seconds)
                    self._seconds += 0.1 * (spent - self._seconds)
        finally:
            self._waiting -= 1
