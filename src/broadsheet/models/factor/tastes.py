"""A fitted factor model, which works out each reader's vector from their history."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.impressions import CLICK, DISLIKE
from broadsheet.models.factor.descent import SCRATCH_ROWS, descend, sum_rows
from broadsheet.models.factor.learner import Learner
from broadsheet.models.factor.votes import Scale

_RATES = np.array([1, 0.8, 0.6, 0.5, 0.35, 0.25], np.float32)
_FIXED_ITEMS = np.zeros((0, 0), "f4"), np.zeros(0, "f4"), np.zeros((3, 0), "f4")
_MOST_BACKGROUND_ITEMS = 20_000


@dataclass(frozen=True)
class Tastes:
    """It holds nothing about any one reader, so a new vote counts at once and none need erasing."""

    group_means: Array
    prior: Array
    noise: float
    touched: float
    touched_weights: Array
    # The mean and covariance of the items on offer, against which a click is a choice.
    typical: Array
    covariance: Array

    @classmethod
    def of(cls, learner: Learner) -> "Tastes":
        offered = learner.votes.item[:: len(learner.votes.item) // _MOST_BACKGROUND_ITEMS + 1]
        vectors = learner.items.vectors[offered]
        typical = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        vectors -= typical
        readers, touched = learner.readers, learner.config.touched
        return cls(
            readers.shared + readers.groups,
            learner.reader_prior(),
            learner.noise,
            touched,
            readers.ridge.weights if touched else readers.ridge.weights[:0],
            typical,
            vectors.T @ vectors / np.float32(len(vectors)),
        )

    def readers(
        self, entries: Array, offsets: Array, group: Array, items: Array, scale: Scale
    ) -> Array:
        """One vector for each history, which is resolved as by `History.latest`."""
        means, (ends, item, rating, liked) = self.group_means[group], _votes(entries, offsets)
        if self.touched:
            sums, counts = _sums(self.touched_weights, entries, offsets, clicks_only=False)
            means[:, : sums.shape[1]] += sums * np.sqrt(self.touched / np.maximum(counts, 1))
        if len(item) < len(entries):
            means += self._from_clicks(*_sums(items, entries, offsets, clicks_only=True))
        if not len(item):
            return means
        votes, own = (ends, item, scale.targets(rating, liked)), np.zeros(means.shape, np.float32)
        scratch, order = np.zeros((SCRATCH_ROWS, items.shape[1]), np.float32), np.arange(len(means))
        descend(
            votes, order, _RATES, self.noise, (means, own, self.prior), items, _FIXED_ITEMS, scratch
        )
        return np.asarray(means + own)

    def _from_clicks(self, sums: Array, counts: Array) -> Array:
        """The likeliest reader, if each click is a softmax choice among Gaussian items."""
        axes, spreads = self._axes
        pull = (sums - counts * self.typical) @ axes
        return np.asarray(pull / (1 + counts * spreads) @ axes.T)

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        deviation = self.prior[0].astype(np.float64)[:, None] ** -0.5
        spreads, axes = np.linalg.eigh(deviation * self.covariance * deviation.T)
        return (deviation * axes).astype(np.float32), spreads.clip(0).astype(np.float32)


@kernel()
def _votes(entries: Array, offsets: Array) -> tuple[Array, Array, Array, Array]:
    """The offsets, items, ratings and likes of each history's votes.

    Their order is fixed but scrambled, so that the newest do not weigh most by accident.
    """
    ends, keys, count = np.zeros(len(offsets), np.int64), np.empty(len(entries), np.uint64), 0
    items, ratings = np.empty(len(entries), np.int32), np.empty(len(entries), np.float32)
    liked, half = np.empty(len(entries), np.bool_), np.uint64(32)
    for query in range(len(offsets) - 1):
        for at in range(offsets[query], offsets[query + 1]):
            keys[count] = np.uint64(entries[at]["item"] * 2654435761) << half | np.uint64(at)
            count += entries[at]["sign"] != CLICK
        keys[ends[query] : count].sort()
        ends[query + 1] = count
    for at in range(count):
        entry = entries[keys[at] << half >> half]
        items[at], ratings[at], liked[at] = entry["item"], entry["rating"], entry["sign"] != DISLIKE
    return ends, items[:count], ratings[:count], liked[:count]


def _sums(table: Array, entries: Array, offsets: Array, clicks_only: bool) -> tuple[Array, Array]:
    sums = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    counts = np.zeros((len(sums), 1), np.float32)
    sum_rows(table, entries, offsets, clicks_only, sums, counts)
    return sums, counts
