"""An epoch's training steps: clicks, each with negatives drawn anew."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broadsheet.arrays import Array, offsets_of, owners, segment_sums
from broadsheet.devices import device_of
from broadsheet.errors import BroadsheetError
from broadsheet.models.batch import Batch
from broadsheet.models.examples import Examples
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.training_data import TrainingData

_USUAL_BATCH, _LARGEST_BATCH = 64, 1024
# A batch grows, for a GPU or for workers, only while an epoch keeps this many steps.
_FEWEST_STEPS_PER_EPOCH = 250
_QUERIES_PER_POOL = 8192
# Steps are made of histories of like length, from this many steps' worth of queries.
_STEPS_SORTED = 16


class Lesson(NamedTuple):
    batch: Batch
    # One row per click: its position among the batch's candidates, then its negatives', or -1.
    contests: Array


class Lessons:
    def __init__(self, data: TrainingData, config: NeuralConfig, workers: int = 1) -> None:
        self._data, self._config, self._examples = data, config, data.examples
        clicks, offsets = np.flatnonzero(self._examples.label == 1), self._examples.batch.offsets
        self._queries = np.flatnonzero(np.diff(np.searchsorted(clicks, offsets)))
        if not len(self._queries):
            raise BroadsheetError(
                "No click or like is left to learn from. Use a longer log, or --set validation=0."
            )
        most = _LARGEST_BATCH // _USUAL_BATCH
        if config.batch_size:
            most = 1
        elif device_of(config.device).type == "cpu":
            # Part of a batch takes more than its part of the time, so each worker gets a whole one.
            most = 1 if config.max_steps else min(workers, most)
        room = len(self._queries) // (_USUAL_BATCH * _FEWEST_STEPS_PER_EPOCH)
        self.growth = min(max(room, 1), most)
        self.size = config.batch_size or _USUAL_BATCH * self.growth
        self._steps_per_pool = max(_QUERIES_PER_POOL // self.size, 1)

    def __len__(self) -> int:
        return -(-len(self._queries) // self.size)

    def readers(self) -> Array:
        """The rows of those whose clicks are drawn within `max_steps`."""
        pools = -(-(self._config.max_steps or len(self)) // self._steps_per_pool)
        users = self._examples.batch.user[
            self._order(0)[: pools * self._steps_per_pool * self.size]
        ]
        return np.flatnonzero(np.bincount(users[users >= 0]))

    def epoch(self, number: int, skip: int = 0) -> Iterator[Lesson]:
        """The same steps for the same seed and number, less the first `skip`."""
        seed, size, steps_per_pool = self._config.seed, self.size, self._steps_per_pool
        order = self._order(number)
        for step in range(skip - skip % steps_per_pool, len(self), steps_per_pool):
            random = np.random.default_rng([seed, number, step])
            pool = self._examples[order[step * size : (step + steps_per_pool) * size]]
            pool = self._with_negatives(pool, random)
            history = pool.batch.history
            lengths = np.minimum(history.stop - history.start, self._config.history)
            alike = np.lexsort((lengths, np.arange(len(pool)) // (size * _STEPS_SORTED)))
            for at in random.permutation(-(-len(pool) // size))[max(skip - step, 0) :]:
                yield self._lesson(pool[alike[at * size : (at + 1) * size]])

    def _order(self, epoch: int) -> Array:
        return np.random.default_rng([self._config.seed, epoch]).permutation(self._queries)

    def _with_negatives(self, pool: Examples, random: np.random.Generator) -> Examples:
        """Each query's clicks, and then as many of its non-clicks as they need, shuffled."""
        count, batch = self._config.negatives, pool.batch
        lacking = np.flatnonzero(segment_sums(pool.label == 0, batch.offsets) == 0)
        if len(lacking):
            own, seed = batch.items[batch.offsets[lacking]], int(random.integers(2**32))
            drawn = self._data.negatives(batch[lacking], own, count, seed)
            pool = pool.extended(lacking, _without_own_clicks(drawn, batch[lacking]))
        batch = pool.batch
        clicks = segment_sums(pool.label == 1, batch.offsets)
        order = np.argsort(
            batch.owner + (pool.label == 0) * 0.5 + random.random(len(pool.label)) / 4
        )
        lengths = np.minimum(np.diff(batch.offsets), clicks * (1 + count))
        kept = order[np.arange(len(order)) - batch.offsets[batch.owner] < lengths[batch.owner]]
        batch = batch.with_items(batch.items[kept], lengths)
        return Examples(batch, pool.label[kept], pool.rating[kept], pool.source[kept])

    def _lesson(self, examples: Examples) -> Lesson:
        batch, count = examples.batch, self._config.negatives
        clicks = segment_sums(examples.label == 1, batch.offsets)
        query = owners(offsets_of(clicks))
        nth = np.arange(len(query)) - offsets_of(clicks)[query]
        first, others = batch.offsets[query], (np.diff(batch.offsets) - clicks)[query, None]
        turn = (nth[:, None] * count + np.arange(count)) % np.maximum(others, 1)
        negatives = np.where(np.arange(count) < others, (first + clicks[query])[:, None] + turn, -1)
        return Lesson(batch, np.column_stack([first + nth, negatives])[others[:, 0] > 0])


def _without_own_clicks(drawn: Array, batch: Batch) -> Array:
    """For queries whose candidates are all clicks."""
    taken = batch.owner.astype(np.int64) << 32 | batch.items
    return np.where(np.isin(np.arange(len(batch))[:, None] << 32 | drawn, taken), -1, drawn)
