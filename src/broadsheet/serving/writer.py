"""The one thread that writes to the store."""

import asyncio
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from broadsheet.data.store.database import StoreUnavailable
from broadsheet.data.store.records import Feed
from broadsheet.data.store.store import Store
from broadsheet.data.store.transaction import Transaction
from broadsheet.serving.follower import Follower
from broadsheet.serving.problems import overloaded
from broadsheet.serving.telemetry import FEEDS_DROPPED, Health

Answer = TypeVar("Answer")
_Job = tuple[Callable[[Transaction], Any], Future[Any]]

_IDLE_SECONDS = 0.2
_LONGEST_WAIT = 15.0
_JOBS_WAITING, _JOBS_PER_COMMIT = 256, 64
_FEEDS_WAITING, _FEEDS_PER_COMMIT = 20_000, 2_000
_WRITING = "writing to the store"


class Writer:
    """Writes that arrive together share one commit. Each is in the models before it is answered.

    Served feeds wait for nobody: they join the next commit, or make their own after a moment.
    """

    def __init__(self, store: Store, follower: Follower, health: Health) -> None:
        self._store, self._follower, self._health = store, follower, health
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._feeds: deque[Feed] = deque()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def log(self, feed: Feed) -> None:
        if len(self._feeds) < _FEEDS_WAITING:
            self._feeds.append(feed)
        else:
            FEEDS_DROPPED.inc()

    def submit(self, change: Callable[[Transaction], Answer]) -> Future[Answer]:
        if self._jobs.qsize() >= _JOBS_WAITING:
            raise overloaded()
        future: Future[Answer] = Future()
        self._jobs.put((change, future))
        return future

    async def write(self, change: Callable[[Transaction], Answer]) -> Answer:
        try:
            async with asyncio.timeout(_LONGEST_WAIT):
                return await asyncio.wrap_future(self.submit(change))
        except TimeoutError:
            raise StoreUnavailable(
                f"The store {self._store.name} did not answer within {_LONGEST_WAIT:.0f} s, so "
                "this write may or may not be in it."
            ) from None

    def close(self) -> None:
        """Write what is waiting."""
        self._stopping = True
        self._jobs.put(None)
        self._thread.join(_LONGEST_WAIT)

    def _run(self) -> None:
        while True:
            stopping, jobs = self._stopping, self._next_jobs()
            failing = _WRITING in self._health.problems
            if jobs or self._feeds or failing:
                count = min(len(self._feeds), _FEEDS_PER_COMMIT)
                self._commit(jobs, [self._feeds.popleft() for _ in range(count)], probe=failing)
                failing = _WRITING in self._health.problems
            else:
                self._follower.catch_up()
            if stopping and self._jobs.empty() and (failing or not self._feeds):
                return

    def _next_jobs(self) -> list[_Job]:
        jobs = []
        try:
            jobs.append(self._jobs.get(timeout=0 if self._stopping else _IDLE_SECONDS))
            while len(jobs) < _JOBS_PER_COMMIT:
                jobs.append(self._jobs.get_nowait())
        except queue.Empty:
            pass
        return [job for job in jobs if job and job[1].set_running_or_notify_cancel()]

    def _commit(self, jobs: list[_Job], feeds: list[Feed], probe: bool) -> None:
        try:
            with self._store.writing() as transaction:
                transaction.add_feeds(feeds)
                answers = [change(transaction) for change, _ in jobs]
                if probe:
                    transaction.touch()
        except Exception as error:
            self._failed(jobs, feeds, error)
            return
        self._health.clear(_WRITING)
        self._follower.catch_up(transaction.changes)
        for (_, future), answer in zip(jobs, answers, strict=True):
            future.set_result(answer)

    def _failed(self, jobs: list[_Job], feeds: list[Feed], error: Exception) -> None:
        if isinstance(error, StoreUnavailable):
            self._feeds.extendleft(reversed(feeds))
        elif len(jobs) + bool(feeds) > 1:
            # One faulty write must not take along those that shared its commit.
            self._commit([], feeds, False)
            for job in jobs:
                self._commit([job], [], False)
            return
        else:
            FEEDS_DROPPED.inc(len(feeds))
        self._health.report(_WRITING, error)
        for _, future in jobs:
            future.set_exception(error)
        self._follower.catch_up()
