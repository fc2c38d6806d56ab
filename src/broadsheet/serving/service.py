"""One worker's state, and the operations that the routes share."""

import asyncio
import itertools
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from broadsheet import limits
from broadsheet.data.clock import NO_TIME, SECOND, to_datetime
from broadsheet.data.store.database import StoreUnavailable
from broadsheet.data.store.records import Changes, Feed
from broadsheet.data.store.store import Store
from broadsheet.errors import BroadsheetError
from broadsheet.models.batch import Batch
from broadsheet.recommender import together
from broadsheet.recommender.ranking import Ranking
from broadsheet.serving import memory, rss
from broadsheet.serving.deployer import Deployer, first_lineup
from broadsheet.serving.follower import Follower
from broadsheet.serving.lane import Lane
from broadsheet.serving.live import LiveModel
from broadsheet.serving.paging import Pages
from broadsheet.serving.plan import Lineup, Side
from broadsheet.serving.schemas import FeedRequest
from broadsheet.serving.settings import Settings
from broadsheet.serving.telemetry import EVENTS, Health
from broadsheet.serving.traffic import Traffic
from broadsheet.serving.writer import Writer

Answer = TypeVar("Answer")
Ready = Ranking | None
Finish = Callable[[LiveModel, Side, Ready], Answer]

_MAINTENANCE_SECONDS, _RETRY_SECONDS = 0.25, 10
_LOOK_UP_SECONDS = 1
_LONGEST_SHARED = 100
_TURNS_PER_TRIM = 40
_AHEAD = limits.SECONDS_AHEAD * SECOND
_LOADING = "loading a model"


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.health, self.traffic, self.pages, self.lane = Health(), Traffic(), Pages(), Lane()
        self.store = store = Store(settings.store_location, create=True)
        self._last_stamp = NO_TIME
        try:
            lineup = first_lineup(settings, store, self.now)
        except BaseException:
            store.close()
            raise
        # Alone on a file, this process knows of every write without asking.
        self._shared = settings.workers > 1 or store.database.file is None
        self.follower = Follower(store, str(settings.model), lineup, self.health, self._on_changes)
        self._stop = threading.Event()
        self.writer = Writer(store, self.follower, self.health)
        self.deployer = Deployer(settings, store, self.follower, self.writer, self.now)
        for task in (self._maintain, *([self._poll_feeds] if settings.feed else [])):
            threading.Thread(target=task, name=task.__name__, daemon=True).start()

    def close(self) -> None:
        self._stop.set()
        self.writer.close()
        self.follower.close()
        self.store.close()

    @property
    def lineup(self) -> Lineup:
        return self.follower.lineup

    async def read(self, user: str | None, work: Callable[[LiveModel, Side], Answer]) -> Answer:
        """Run `work` on the reader's model, once that holds every acknowledged write."""
        if self._shared:
            await self.follower.fresh()

        def locked() -> Answer:
            model, arm = self.follower.lineup.serving(user)
            with model.rec.lock:
                return work(model, arm)

        return await self.lane.run(locked)

    async def read_feed(self, body: FeedRequest, work: Finish[Answer]) -> Answer:
        """As `read`. Like feeds that wait at the same time are made in one go, and given to `work`.

        That pays only where most of a feed's time is the same for one reader as for many.
        """
        usual = body.history is None and body.time is None and not body.exclude
        quick = all(model.rec.model.exhaustive for model in self.lineup.models)
        if not (usual and quick and body.k <= _LONGEST_SHARED):
            return await self.read(body.user, lambda model, arm: work(model, arm, None))
        if self._shared:
            await self.follower.fresh()
        kind = repr([value for name, value in vars(body).items() if name != "user"])
        return await self.lane.run_grouped(kind, (body, work), self._feeds)

    def now(self, model: LiveModel) -> int:
        if self.settings.clock == "log" and model.rec.activity.clock != NO_TIME:
            return model.rec.activity.clock
        return time.time_ns() // 1000

    def stamp(self, model: LiveModel) -> int:
        """Later than the last one, so that two requests are never taken for one."""
        self._last_stamp = max(self.now(model), self._last_stamp) + 1
        return self._last_stamp

    def query(
        self, model: LiveModel, user: str | None, history: Sequence[str] | None, moment: str | None
    ) -> tuple[Batch, list[str]]:
        query, notes = model.rec.answers.query(user, history, moment)
        return self._now_by_clock(model, query) if moment is None else query, notes

    async def earlier_pages(self, user: str | None, query: int, page: int) -> list[str] | None:
        """What a feed has shown so far, if that is known. The store remembers for longer."""
        if user and self.pages.before(query, page) is None:
            with suppress(StoreUnavailable, TimeoutError):
                asked = asyncio.to_thread(self.store.pages, user, query)
                for feed in await asyncio.wait_for(asked, _LOOK_UP_SECONDS):
                    self.pages.remember(feed)
        return self.pages.before(query, page)

    def log_feed(
        self,
        model: LiveModel,
        user: str | None,
        shown: list[str],
        arm: Side,
        query: int = 0,
        page: int = 1,
        *,
        preview: bool = False,
    ) -> str | None:
        """Returns the impression's id. A preview has none, and is only kept for its next page."""
        test = self.lineup.plan.experiment
        feed = Feed(
            user,
            self.stamp(model),
            secrets.token_hex(12),
            shown,
            query,
            page,
            test.id if test and arm else None,
            arm,
            model.position,
        )
        self.pages.remember(feed)
        if preview:
            return None
        if shown:
            self.writer.log(feed)
        return feed.impression

    async def add_events(self, rows: list[dict[str, object]]) -> dict[str, int]:
        events = await self.read(None, lambda model, _: self._timed(model, rows))
        stored = await self.writer.write(lambda write: write.add_events(events))
        EVENTS.inc(stored)
        return {"stored": stored, "repeated": len(events) - stored}

    def encode(self, items: pl.DataFrame) -> None:
        """Before articles are stored: it is slow, and it can fail."""
        for model in self.lineup.models:
            model.encode(items)

    def _feeds(self, group: list[tuple[FeedRequest, Finish[Answer]]]) -> list[Answer | Exception]:
        lineup, bodies = self.lineup, [body for body, _ in group]
        serving = [lineup.serving(body.user) for body in bodies]
        outcomes: dict[int, Answer | Exception] = {}
        for model in lineup.models:
            with model.rec.lock:
                its = [at for at, (one, _) in enumerate(serving) if one is model]
                known = [at for at in its if (bodies[at].user or "") in model.rec.readers.ids]
                ready: dict[int, Ready] = {}
                if len(known) > 1:
                    users = model.rec.readers.ids.rows([bodies[at].user for at in known])
                    queries = self._now_by_clock(model, model.rec.answers.queries(users, None))
                    found = together.feeds(model.rec.answers, queries, bodies[0], bodies[0].reasons)
                    ready = dict(zip(known, found, strict=True))
                for at in its:
                    try:
                        outcomes[at] = group[at][1](*serving[at], ready.get(at))
                    except Exception as error:
                        outcomes[at] = error
        return [outcomes[at] for at in range(len(group))]

    def _now_by_clock(self, model: LiveModel, queries: Batch) -> Batch:
        if self.settings.clock == "log":
            return queries
        return replace(queries, time=np.full(len(queries), self.now(model)))

    def _timed(self, model: LiveModel, rows: list[dict[str, object]]) -> pl.DataFrame:
        events = model.rec.checked_events(rows)
        times, latest = events["time"].to_list(), time.time_ns() // 1000 + _AHEAD
        for row, moment in enumerate(times, 1):
            if moment is not None and moment > latest:
                raise BroadsheetError(
                    f"events, row {row}: the time {to_datetime(moment)} is in the future. "
                    "Check its zone, or leave it out."
                )
        now = self.stamp(model)
        stamped = pl.Series("time", [now if one is None else one for one in times], pl.Int64)
        return events.replace_column(events.get_column_index("time"), stamped)

    def _on_changes(self, changes: Changes) -> None:
        self.traffic.count_changes(changes)
        for feed in changes.feeds:
            self.pages.remember(feed)

    def _maintain(self) -> None:
        with self.health.watching("loading the sentence encoder"):
            self.lineup.wake_encoders()
        memory.settle()
        for turn in itertools.count(1):
            if self._stop.wait(_MAINTENANCE_SECONDS):
                return
            if turn % _TURNS_PER_TRIM == 0:
                memory.trim()
            with self.health.watching(_LOADING):
                self.deployer.maintain()
            if _LOADING in self.health.problems:
                self._stop.wait(_RETRY_SECONDS)

    def _poll_feeds(self) -> None:
        while True:
            for number, url in enumerate(self.settings.feed, 1):
                with self.health.watching(f"reading RSS feed {number}"):
                    self._syndicate(rss.articles_at(url))
            if self._stop.wait(self.settings.feed_interval):
                return

    def _syndicate(self, items: pl.DataFrame) -> None:
        self.encode(items)
        self.writer.submit(lambda write: write.put_articles(items, syndicated=True)).result()
