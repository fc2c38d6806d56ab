"""An epoch's training steps: clicks, each with negatives drawn anew."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broadsheet.arrays import Array, offsets_of, owners, segment_sums
from broadsheet.errors import BroadsheetError
from broadsheet.models.batch import Batch
from broadsheet.models.examples import Examples
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.training_data import TrainingData

_QUERIES_PER_POOL = 8192
# Steps are made of histories of like length, from this many steps' worth of queries.
_STEPS_SORTED = 16


class Lesson(NamedTuple):
    batch: Batch
    # One row per click: its position among the batch's candidates, then its negatives', or -1.
    contests: Array


class Lessons:
    def __init__(self, data: TrainingData, config: NeuralConfig) -> None:
        self._data, self._config, self._examples = data, config, data.examples
        clicks = segment_sums(self._examples.label == 1, self._examples.batch.offsets)
        self._queries = np.flatnonzero(clicks)
        if not len(self._queries):
            raise BroadsheetError(
                "No click or like is left to learn from. Use a longer log, or --set validation=0."
            )

    def __len__(self) -> int:
        return -(-len(self._queries) // self._config.batch_size)

    def epoch(self, number: int, skip: int = 0) -> Iterator[Lesson]:
        """The same steps for the same seed and number, less the first `skip`."""
        seed, size = self._config.seed, self._config.batch_size
        order = np.random.default_rng([seed, number]).permutation(self._queries)
        steps_per_pool = max(_QUERIES_PER_POOL // size, 1)
        for step in range(skip - skip % steps_per_pool, len(self), steps_per_pool):
            random = np.random.default_rng([seed, number, step])
            pool = self._examples[order[step * size : (step + steps_per_pool) * size]]
            pool = self._with_negatives(pool, random)
            history = pool.batch.history
            lengths = np.minimum(history.stop - history.start, self._config.history)
            alike = np.lexsort((lengths, np.arange(len(pool)) // (size * _STEPS_SORTED)))
            for at in random.permutation(-(-len(pool) // size))[max(skip - step, 0) :]:
                yield self._lesson(pool[alike[at * size : (at + 1) * size]])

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
