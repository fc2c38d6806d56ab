"""A loaded model that follows the store."""

import hashlib
import secrets
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from broadsheet import limits
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import DAY
from broadsheet.data.impressions import SHOWN
from broadsheet.data.log import Log
from broadsheet.data.report import Report
from broadsheet.data.rows import parse_items
from broadsheet.data.store.records import Changes
from broadsheet.data.store.source import contents_of
from broadsheet.data.store.store import Store
from broadsheet.errors import BroadsheetError
from broadsheet.models import registry
from broadsheet.recommender import storage, together
from broadsheet.recommender.intake import numbered
from broadsheet.recommender.rules import FeedRules, rows_named
from broadsheet.serving.settings import Settings
from broadsheet.signals.activity import Activity

# An encoder's first use imports a great deal, which two threads cannot safely do at once.
_ENCODING = threading.Lock()


def fingerprint(folder: Path) -> str:
    """Changes whenever the model does, since the manifest holds the other files' checksums."""
    storage.read_manifest(folder)
    return hashlib.sha256((folder / storage.MANIFEST).read_bytes()).hexdigest()[:16]


class LiveModel:
    """Its state is the saved model, plus the store's window of events, plus all that came since.

    `prepare`, `take_articles` and `take_events` bring in one set of changes, in that order.
    """

    def __init__(self, folder: Path, settings: Settings, store: Store) -> None:
        self.folder, self.fingerprint = folder, fingerprint(folder)
        built_in = storage.read_manifest(folder)["model"] in registry.MODELS
        self.rec = rec = storage.load(folder, None if built_in else settings.own)
        if fingerprint(folder) != self.fingerprint:
            raise BroadsheetError(f"{folder} changed while it was being read. Try again.")
        rec.facts.max_age = FeedRules.of(max_age=settings.max_age).age_limit(rec.facts.max_age)
        self.position = 0
        self.ahead = False  # it holds changes that the store has lost
        self._store, self._window = store, settings.window
        self._saved_until = rec.activity.clock
        self._public = bool(settings.allow_origin)
        self._reader_keys = np.zeros(0, np.int64)
        self._uncompacted = self._actions = self._rows_at_start = self._readers_at_start = 0

    @property
    def outgrown(self) -> bool:
        """Histories, readers and articles only grow, so in time it pays to load afresh."""
        articles = len(self.rec.catalog) - self._rows_at_start
        grown = max(self._actions, len(self.rec.readers) - self._readers_at_start)
        return self.ahead or grown > self._window or articles > limits.ARTICLES_RECALLED

    def describe(self) -> dict[str, Any]:
        validation = self.rec.facts.validation or {}
        return {
            "model": self.rec.model.name,
            "path": str(self.folder),
            "fingerprint": self.fingerprint,
            "auc": validation.get("auc"),
        }

    def replay(self, upto: int, now: int) -> None:
        """Take in the store up to a position, with work that does not grow with its age."""
        self.position = horizon = max(0, upto - self._window)
        if horizon:
            # Under the log's clock, `now` is still that of the saved model.
            max_age, now = self.rec.facts.max_age, max(now, self._store.clock())
            lasting = self._store.lasting(horizon, None if max_age is None else now - max_age - DAY)
            self.prepare(lasting)
            self.take_articles(lasting)
            for changes in self._store.newest_actions(horizon):
                self.rec.extend_histories(changes.event_frame())
        self.follow(upto)
        self._actions, self._rows_at_start = 0, len(self.rec.catalog)
        self._readers_at_start = len(self.rec.readers)
        self._try_out()

    def follow(self, upto: int) -> None:
        for changes in self._store.since(self.position, upto):
            self.prepare(changes)
            self.take_articles(changes)
            self.take_events(self._without_saved(changes.event_frame()), changes.upto)

    def prepare(self, changes: Changes) -> None:
        """The slow steps, during which requests go on."""
        if changes.articles:
            self.encode(changes.article_frame())
        if changes.erased:
            names = self.rec.readers.ids.names[len(self._reader_keys) :]
            keys = np.fromiter(map(self._store.keys.number, names), np.int64, len(names))
            self._reader_keys = np.append(self._reader_keys, keys)

    def encode(self, items: pl.DataFrame) -> None:
        text = self.rec.model.context.text
        if text.pretrained:
            with _ENCODING:
                text.prepare(items)

    def wake_encoder(self) -> None:
        unheard = secrets.token_hex(8)  # so that the encoder's cache cannot answer
        self.encode(parse_items([{"item": unheard, "title": unheard}]))

    def take_articles(self, changes: Changes) -> None:
        """And erasures. Doing it twice does no harm."""
        rec = self.rec
        with rec.lock:
            if changes.erased:
                for row in np.flatnonzero(np.isin(self._reader_keys, changes.erased)).tolist():
                    rec.forget(rec.readers.ids.names[row])
            if not changes.articles:
                return
            if len(frame := changes.article_frame()):
                rec.upsert_items(frame)
            known = [state for state in changes.articles if state.item in rec.catalog.ids]
            for hidden in (True, False):
                rec.hide([state.item for state in known if state.hidden is hidden], hidden)
            if deleted := [state.item for state in known if state.deleted]:
                rec.remove_items(deleted)

    def take_events(self, events: pl.DataFrame, upto: int) -> None:
        rec = self.rec
        with rec.lock:
            if len(events):
                # The store has dropped retries already, and remembers their ids for good.
                rec.activity.observe(numbered(events, rec.model.context))
                self._uncompacted += len(events)
                self._actions += int(np.count_nonzero(events["action"].to_numpy() != SHOWN))
            if self._uncompacted > self._window:
                rec.activity.compact(self._window)
                self._uncompacted = self._window // 2
            self.position = upto

    def _without_saved(self, events: pl.DataFrame) -> pl.DataFrame:
        """Live events by nobody always count, so those that the model may hold go in as a log."""
        doubtful = events["user"].is_null() & (events["time"] <= self._saved_until)
        if not doubtful.any():
            return events
        self.rec.update(Log.of(**vars(contents_of(events.filter(doubtful), Catalog(), Report()))))
        return events.filter(~doubtful)

    def _try_out(self) -> None:
        """Refuse a model that cannot answer, and compile what requests will need."""
        rec = self.rec
        rows = np.flatnonzero(rec.catalog.listed & ~rec.catalog.hidden)[-3:]
        if not (names := [rec.catalog.ids.names[row] for row in rows.tolist()]):
            return
        try:
            scores = self._sample_scores(names)
        except BroadsheetError:
            raise
        except Exception as error:
            raise BroadsheetError(f"{self.folder} cannot score articles: {error!r}") from error
        if not np.isfinite(scores).all():
            raise BroadsheetError(f"{self.folder} gives scores that are NaN or infinite.")

    def _sample_scores(self, names: Sequence[str]) -> list[float]:
        rec, rules = self.rec, FeedRules(k=2, max_age="none")
        query, _ = rec.answers.query(history=names[:1])
        answers = [
            rec.answers.ranking(names, *rec.answers.query(""), reasons=True),
            rec.answers.feed(rules, query, []),
            rec.answers.neighbours(names[0], rules, query),
        ]
        if rec.model.exhaustive:
            for count in (2, 16):
                together.feeds(
                    rec.answers,
                    rec.answers.queries(np.full(count, -1, np.int32), None),
                    rules,
                    True,
                )
        if self._public:
            rows_named(
                rec.catalog, ["/"]
            )  # the snippet names pages by URL, and each is parsed once
        rec.history("")
        click = {"item": names[0], "time": "2025-01-01", "impression": "1"}
        Activity().observe(numbered(rec.checked_events([click]), rec.model.context))
        return [score for answer in answers for score in answer.columns["score"]]
