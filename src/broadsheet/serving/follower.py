"""Keeping the loaded models level with the store."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from broadsheet.data.store.records import Changes
from broadsheet.data.store.store import Store
from broadsheet.serving.plan import Lineup, Plan
from broadsheet.serving.telemetry import Health

_LONGEST_WAIT = 2.0  # seconds, after which a request goes on with what this server has


class Follower:
    def __init__(
        self,
        store: Store,
        base: str,
        lineup: Lineup,
        health: Health,
        on_changes: Callable[[Changes], None],
    ) -> None:
        self.lineup = lineup
        self.position = lineup.a.position
        # The newest plan that any server has stored for this MODEL since this one started.
        self.wanted: Plan | None = None
        self._base = base
        self._store, self._health, self._on_changes = store, health, on_changes
        self._lock = threading.RLock()
        self._checker = ThreadPoolExecutor(1, "check")
        self._check: asyncio.Task[None] | None = None
        self._check_began = False
        self._checks = asyncio.Lock()
        self._slow = False

    def close(self) -> None:
        self._checker.shutdown(wait=False, cancel_futures=True)

    def catch_up(self, written: Changes | None = None) -> None:
        """`written` saves reading back a write that directly follows what is here."""
        with self._lock, self._health.watching("reading the store"):
            if written is not None and written.after == self.position:
                self._take(written)
                return
            if (head := self._store.head()) < self.position:
                # It was restored, or failed over to an older copy. Follow it, and load afresh.
                self.position = head
                for model in self.lineup.models:
                    model.position, model.ahead = head, True
            for changes in self._store.since(self.position, head):
                self._take(changes)

    def install(self, lineup: Lineup) -> None:
        """New models do most of their catching up first, so that writes hardly wait."""
        newcomers = [model for model in lineup.models if model not in self.lineup.models]
        for model in newcomers:
            model.follow(self.position)
        with self._lock:
            for model in newcomers:
                model.follow(self.position)
            self.lineup = lineup

    async def fresh(self) -> None:
        """Wait for all that any server has acknowledged. Requests that overlap share one check."""
        if self._slow or "reading the store" in self._health.problems:
            return
        if self._check is None or self._check_began:
            self._check, self._check_began = asyncio.create_task(self._checked()), False
        await asyncio.shield(self._check)

    async def _checked(self) -> None:
        async with self._checks:
            self._check_began = True
            if self._slow:
                return
            check = asyncio.get_running_loop().run_in_executor(self._checker, self._if_urgent)
            await asyncio.wait([check], timeout=_LONGEST_WAIT)
            if not check.done():
                self._slow = True
                check.add_done_callback(lambda _: setattr(self, "_slow", False))

    def _if_urgent(self) -> None:
        try:
            urgent = self._store.urgent() > self.position
        except Exception:
            urgent = True  # `catch_up` has connections that recover, and reports what does not
        if urgent:
            self.catch_up()

    def _take(self, changes: Changes) -> None:
        models = self.lineup.models
        for model in models:
            model.prepare(changes)
        for model in models:
            model.take_articles(changes)
        events = changes.event_frame()
        for model in models:
            model.take_events(events, changes.upto)
        if plan := changes.plans.get(self._base):
            self.wanted = Plan.model_validate_json(plan)
        self._on_changes(changes)
        self.position = changes.upto
