"""A fitted factor model, which works out each reader's vector from their history."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from broadsheet.arrays import Array, offsets_of, owners, segment_sums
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
        means, clicked = self.group_means[group], entries["sign"] == CLICK
        if self.touched:
            sums, counts = _sums(self.touched_weights, entries, offsets, clicks_only=False)
            means[:, : sums.shape[1]] += sums * np.sqrt(self.touched / np.maximum(counts, 1))
        if clicked.any():
            means += self._from_clicks(*_sums(items, entries, offsets, clicks_only=True))
        if clicked.all():
            return means
        voted, own = entries[~clicked], np.zeros_like(means)
        # A fixed, scrambled order, so that the newest votes do not weigh most by accident.
        scrambled = voted["item"].astype(np.uint32) * np.uint32(2654435761)
        voted = voted[np.argsort(owners(offsets)[~clicked].astype(np.int64) << 32 | scrambled)]
        targets = scale.targets(voted["rating"], voted["sign"] != DISLIKE)
        votes = offsets_of(segment_sums(~clicked, offsets)), voted["item"].copy(), targets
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


def _sums(table: Array, entries: Array, offsets: Array, clicks_only: bool) -> tuple[Array, Array]:
    sums = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    counts = np.zeros((len(sums), 1), np.float32)
    sum_rows(table, entries, offsets, clicks_only, sums, counts)
    return sums, counts
