"""Baselines with nothing, or next to nothing, to learn."""

import zlib
from typing import Any, Literal

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.clock import HOUR, NO_TIME
from broadsheet.models.base import Config, Contribution, Model
from broadsheet.models.batch import Batch
from broadsheet.models.training_data import TrainingData
from broadsheet.signals.ages import first_known
from broadsheet.signals.counter import SPANS
from broadsheet.signals.similarity import mean_cosine


class RandomConfig(Config):
    pass


class Random(Model[RandomConfig]):
    name = "random"
    summary = "A seeded shuffle, different for each reader"
    config_type = RandomConfig
    new_items = new_readers = "shuffled like the rest"
    exhaustive = True

    def fit(self, data: TrainingData) -> None:
        pass

    def score(self, batch: Batch) -> Array:
        # Hashed from the ids, since rows depend on the order in which articles arrived.
        items, place = np.unique(batch.items, return_inverse=True)
        item_ids, user_ids = self.context.catalog.ids.names, self.context.readers.ids.names
        item_keys = _hashes([item_ids[row] for row in items.tolist()], self.config.seed)
        user_keys = _hashes([user_ids[row] if row >= 0 else "" for row in batch.user.tolist()], 0)
        mixed = item_keys[place] << np.uint64(32) | user_keys[batch.owner]
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(multiplier)
        return np.asarray((mixed >> np.uint64(40)) / 2**24, np.float32)

    def explain(self, query: Batch) -> list[list[Contribution]]:
        return _whole("picked at random", self.score(query))


class PopularConfig(Config):
    span: Literal["2m", "10m", "1h", "6h", "48h", "ever"] | None = None
    """How fast clicks fade; by default chosen on validation."""


class Popular(Model[PopularConfig]):
    name = "popular"
    summary = "Past clicks, with a decay chosen on validation"
    config_type = PopularConfig
    reads = ("time",)
    new_items = "last until clicked"
    new_readers = "the same order for everyone"
    exhaustive, personal = True, False
    span: str

    def fit(self, data: TrainingData) -> None:
        self.span = self.config.span or ("6h" if data.impressions.timed.any() else "ever")
        if self.config.span is None and len(data.held):
            levels = self._levels(data.validation.batch)
            aucs = np.array([data.validation.auc(column) for column in levels.T])
            if not np.isnan(aucs).all():
                # Among equals the slowest decay wins.
                self.span = list(SPANS)[len(SPANS) - 1 - int(np.nanargmax(aucs[::-1]))]

    def score(self, batch: Batch) -> Array:
        return self._levels(batch)[:, list(SPANS).index(self.span)]

    def explain(self, query: Batch) -> list[list[Contribution]]:
        return _whole("popular" if self.span == "ever" else "trending", self.score(query))

    def dump(self) -> dict[str, Any]:
        return {"span": self.span}

    def restore(self, saved: dict[str, Any]) -> None:
        self.span = saved["span"]

    def _levels(self, batch: Batch) -> Array:
        """The logarithm of decayed clicks, so that the order outlasts any quiet spell."""
        until, now = batch.clicks_until[batch.owner], batch.time[batch.owner]
        reading = batch.activity.clicks.read(batch.items, until, np.full(len(now), NO_TIME))
        idle = np.maximum(now - reading.last, 0)[:, None] / np.array(list(SPANS.values()))
        with np.errstate(divide="ignore"):
            levels = np.log(reading.levels) - idle
        # asinh keeps the order and brings any idle time within float32's reach.
        return np.asarray(np.arcsinh(np.maximum(levels, -1e12)), np.float32)


class RecentConfig(Config):
    pass


class Recent(Model[RecentConfig]):
    name = "recent"
    summary = "Newest first, by publication or else by first sighting"
    config_type = RecentConfig
    reads = ("published", "time")
    new_items = "first"
    new_readers = "the same order for everyone"
    exhaustive, personal = True, False

    def fit(self, data: TrainingData) -> None:
        pass

    def score(self, batch: Batch) -> Array:
        now, until = batch.time[batch.owner], batch.views_until[batch.owner]
        clicks_until = batch.clicks_until[batch.owner]
        born = first_known(self.context.catalog, batch.activity, batch.items, until, clicks_until)
        # With no clock at all, publication times still give an order.
        now = np.where(now == NO_TIME, self.context.catalog.published.max(initial=NO_TIME), now)
        return np.asarray(-np.arcsinh((now - np.minimum(born, now)) / HOUR), np.float32)

    def explain(self, query: Batch) -> list[list[Contribution]]:
        return _whole("new", self.score(query))


class SimilarTextConfig(Config):
    encoder: Literal["pretrained", "words"] = "pretrained"


class SimilarText(Model[SimilarTextConfig]):
    name = "similar-text"
    summary = "The mean cosine between an article and the reader's newest 50 clicks"
    config_type = SimilarTextConfig
    reads = ("title", "abstract", "body")
    new_readers = "scored from their history; without one, by likeness to what others read"
    typical: Array

    def fit(self, data: TrainingData) -> None:
        read = data.activity.histories.flat()[1]
        counts = np.bincount(read["item"][read["sign"] > 0], minlength=len(data.catalog))
        self.typical = (counts / max(counts.sum(), 1)).astype(np.float32) @ self.context.text.matrix

    def score(self, batch: Batch) -> Array:
        entries, offsets = batch.history.latest(50, liked=True)
        vectors = self.context.text.matrix
        return mean_cosine(vectors, entries, offsets, batch.items, batch.offsets, self.typical)

    def dump(self) -> dict[str, Any]:
        return {"typical": self.typical}

    def restore(self, saved: dict[str, Any]) -> None:
        self.typical = saved["typical"]


def _hashes(names: list[str], seed: int) -> Array:
    return np.array([zlib.crc32(name.encode(), seed) for name in names], np.uint64)


def _whole(reason: str, scores: Array) -> list[list[Contribution]]:
    return [[Contribution(reason, score, baseline=True)] for score in scores.tolist()]
