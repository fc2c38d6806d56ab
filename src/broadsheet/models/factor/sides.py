"""The items' and the readers' vectors in training, and the priors that they share.

Every learned vector is a prior mean plus its own deviation. SGD learns the deviations. After each
epoch `pool` moves into the means what the deviations have in common, and estimates how large
deviations are (MacKay's update), so that little is left to tune. `trust` is the share of a
deviation's precision that comes from votes and not from the prior.
"""

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.models.factor.config import SvdConfig
from broadsheet.models.factor.layout import (
    FACTORS,
    ITEM_BIAS,
    READER_BIAS,
    Content,
    free_width,
    lanes_for,
)
from broadsheet.models.factor.ridge import Ridge
from broadsheet.models.factor.votes import Votes
from broadsheet.topics.lanes import aligned

# Variances, in squared logits; `unit` converts them for ratings.
_FIXED, _ALMOST_FIXED = 1e-12, 1e-6
_LEAST, _MOST = 0.05, 10
_BIAS, _PERSONAL, _GROUP, _LEAST_GROUP = 0.7, 0.2, 0.05, 0.01
# Estimating this one too shrinks all factors away on sparse votes.
_ALL_FACTORS = 0.45
_STRIDE = 2.0  # in prior deviations


def _touched_features(items: sparse.csr_array, strength: float) -> sparse.csr_array:
    """Each reader's row of ones, scaled to the length `sqrt(strength)`."""
    counts = np.diff(items.indptr)
    values = np.repeat(np.sqrt(strength / np.maximum(counts, 1)), counts).astype(np.float32)
    return sparse.csr_array((values, items.indices, items.indptr), items.shape)


def _per_vote(counts: Array, rows: Array) -> Array:
    return np.asarray(counts @ rows / counts.sum(), np.float32)


def _level(own: Array, trust: Array) -> float:
    """Take out of some biases the mean that belongs to the intercept, and return it."""
    level = own.sum() / trust.sum()
    own -= trust * level
    return float(level)


def _towards(variance: Array, squares: float, freedom: float, least: float, most: float) -> Array:
    found = np.clip(squares / max(freedom, _FIXED), least, most)
    return np.asarray(np.sqrt(found * variance))


class ItemSide:
    """An item's prior mean follows from its text."""

    def __init__(self, votes: Votes, content: Content, config: SvdConfig, unit: float) -> None:
        self.free, self._unit, self._content = free_width(config.factors), unit, content
        self._counts = np.bincount(votes.item, minlength=votes.items).astype(np.float32)
        self._sizes = np.unique(self._counts, return_counts=True)
        self.vectors = aligned(votes.items, self.free + lanes_for(content.dense.shape[1]))
        self.means = aligned(votes.items, self.free)
        self.ridge = Ridge(content.wording, content.dense.shape[1], self.free)
        self._variance = np.full(self.free, _FIXED, np.float32)
        self._variance[ITEM_BIAS] = _BIAS * unit
        factor = _ALL_FACTORS * unit / np.sqrt(config.factors or 1) / config.shrinkage
        self._variance[FACTORS : FACTORS + config.factors] = factor
        self._learned = self._variance > 2 * _FIXED
        self._variance[self._learned] *= content.slack
        self._linked = self._learned & (content.personal | (np.arange(self.free) == ITEM_BIAS))
        self._precisions = np.zeros(self.free, np.float32)
        self.uncertainty = np.zeros(self.vectors.shape[1], np.float32)
        """The factors' posterior variance, as a mean over the votes."""
        self.set_content(content.dense)

    def set_content(self, dense: Array) -> None:
        """The content has changed. The deviations stay."""
        self.vectors[:, self.free : self.free + dense.shape[1]] = dense
        self._dense = np.ascontiguousarray(dense * self._content.strength)
        self._norms = self.ridge.norms + np.square(self._dense).sum(axis=1)
        self._squares = _per_vote(self._counts, np.square(self.vectors))
        self._move(self.ridge.predict(self._dense), self.vectors[:, : self.free] - self.means)

    def squares(self) -> Array:
        """Each column's square, as a mean over the votes."""
        self._squares[: self.free] = _per_vote(self._counts, self.vectors[:, : self.free] ** 2)
        return self._squares

    def priors(self, shrinkage: Array, curvature: Array) -> tuple[Array, Array, Array]:
        """What `descend` needs, given each vote's shrinkage and curvature."""
        self._precisions = shrinkage + curvature
        sizes, items = self._sizes
        posterior = self._learned / (1 / self._variance + sizes[:, None] * self._precisions)
        self.uncertainty[FACTORS : self.free] = _per_vote(sizes * items, posterior)[FACTORS:]
        rows = [1 / self._variance, shrinkage, np.where(self._learned, curvature, np.inf)]
        return self.means, 1 / np.maximum(self._counts, 1), np.array(rows, np.float32)

    def pool(self, settled: bool, odd: bool) -> float:
        """Returns what the intercept must gain. Wording is costly, and waits for odd epochs."""
        per_vote = self._precisions * self._variance * self._learned
        evidence, biases = self._counts * per_vote[ITEM_BIAS], self.vectors[:, ITEM_BIAS]
        own = biases - self.means[:, ITEM_BIAS]
        level = _level(own, evidence / (1 + evidence))
        biases[:] = self.means[:, ITEM_BIAS] + own
        if self._content.blocks and (odd or not self.ridge.features.nnz):
            trust = np.outer(self._counts, per_vote * self._linked)
            trust /= 1 + trust
            deviations = self.vectors[:, : self.free] - self.means
            change = self.ridge.update(self._dense, deviations * self._linked, trust)
            self._move(self.means + change, deviations - trust * change)
        if settled and self._content.slack == 1:
            # A bias varies by its deviation and by its regression together.
            whole = evidence * (1 + self._norms)
            found = (biases - self.means[:, ITEM_BIAS]) @ biases, (whole / (1 + whole)).sum()
            bounds = _LEAST * self._unit, _MOST * self._unit
            self._variance[ITEM_BIAS] = _towards(self._variance[ITEM_BIAS], *found, *bounds)
        return level

    def _move(self, means: Array, own: Array) -> None:
        means[:, READER_BIAS], own[:, READER_BIAS] = 1, 0
        self.means, self.vectors[:, : self.free] = means, means + own


class ReaderSide:
    """A reader's prior mean is the shared one, plus their group's, plus what they touched says."""

    def __init__(
        self,
        votes: Votes,
        content: Content,
        group: Array,
        config: SvdConfig,
        unit: float,
        random: np.random.Generator,
    ) -> None:
        self.free, self._unit, self._group = free_width(config.factors), unit, group
        self._counts = np.diff(votes.offsets).astype(np.float32)
        readers, width = len(group), self.free + lanes_for(content.dense.shape[1])
        self.own, self.means = aligned(readers, width), aligned(readers, width)
        self.shared, self.groups = aligned(width), aligned(group.max() + 1, width)
        self.shared[ITEM_BIAS] = 1
        bias, factors = slice(READER_BIAS, FACTORS), slice(FACTORS, FACTORS + config.factors)
        blocks = [
            slice(self.free + block.start, self.free + block.stop) for block in content.blocks
        ]
        self.own[:, factors] = random.normal(0, 0.5, (readers, config.factors))

        self._variance = np.full(width, _FIXED, np.float32)
        self._variance[bias], self._variance[factors] = _BIAS * unit, 1
        self._group_variance = np.zeros(width, np.float32)
        self._personal_blocks = [bias, *blocks] if content.personal else [bias]
        self._group_blocks = [bias, factors, *blocks] if content.personal else blocks
        for block in blocks:
            # A deviation this small changes no score, but still shows its group the way.
            self._variance[block] = _PERSONAL * unit if content.personal else _ALMOST_FIXED
        for block in self._group_blocks:
            self._group_variance[block] = _GROUP * unit

        touched = votes.touched & (votes.users >= 0)[votes.reader] & bool(config.touched)
        features = votes.matrix(touched).copy()
        features.eliminate_zeros()
        self.ridge = Ridge(_touched_features(features, config.touched), 0, self.free)
        self._from_touched = aligned(readers, self.free)
        ones, rows = np.ones(readers, np.float32), np.arange(readers)
        self._members = sparse.csr_array((ones, (group, rows)), (len(self.groups), readers))
        self.shift(0)

    def vectors(self) -> Array:
        return np.asarray(self.means + self.own)

    def prior(self, shrinkage: Array, curvature: Array) -> Array:
        """The three rows that `descend` needs, given each vote's shrinkage and curvature."""
        return np.array([1 / self._variance, shrinkage, curvature], np.float32)

    def moments(self, prior: Array) -> tuple[Array, Array]:
        """The free columns' posterior variance and square, as means over the votes."""
        free = slice(self.free)
        posterior = 1 / (prior[0, free] + self._counts[:, None] * prior[1:, free].sum(axis=0))
        posterior[:, :FACTORS] = 0
        squares = np.square(self.means[:, free] + self.own[:, free])
        return _per_vote(self._counts, posterior), _per_vote(self._counts, squares)

    def group_averages(self) -> Array:
        """The mean vector of each group's readers; for group 0, of all readers."""
        sums, sizes = self._members @ self.vectors(), self._members.sum(axis=1)
        sums[0], sizes[0] = sums.sum(axis=0), sizes.sum()
        return np.asarray(sums / np.maximum(sizes, 1)[:, None], np.float32)

    def pool(self, prior: Array, settled: bool) -> float:
        """Returns what the intercept must gain, which `shift` must then be told."""
        evidence = self._counts[:, None] * (prior[1:].sum(axis=0) * self._variance)
        trust, own, free = evidence / (1 + evidence), self.own, slice(self.free)
        level = _level(own[:, READER_BIAS], trust[:, READER_BIAS])
        if len(self.groups) > 1:
            self._pool_groups(trust, settled)
        if self.ridge.features.nnz:
            learned, nothing = self._variance[free] > 2 * _FIXED, np.zeros((len(own), 0), "f4")
            given = own[:, free] * learned, trust[:, free] * learned
            # At first the deviations are their random start, which no vote vouches for. Summed
            # over thousands of readers, it would throw the means far out.
            change = self.ridge.update(nothing, *given, _STRIDE * np.sqrt(self._variance[free]))
            own[:, free] -= given[1] * change
            self._from_touched += change
        for block in self._personal_blocks if settled else ():
            found = np.square(own[:, block]).sum(), trust[:, block].sum()
            bounds = _LEAST * self._unit, _MOST * self._unit
            self._variance[block] = _towards(self._variance[block], *found, *bounds)
        return level

    def shift(self, level: float) -> None:
        """Add to the intercept, and bring the means up to date."""
        self.shared[READER_BIAS] += level
        np.take(self.shared + self.groups, self._group, axis=0, out=self.means, mode="clip")
        self.means[:, : self.free] += self._from_touched

    def _pool_groups(self, trust: Array, settled: bool) -> None:
        ratio = self._group_variance / self._variance
        evidence = ratio * (self._members @ trust)
        # Half a Newton step, since the coordinates are taken to be independent.
        change = (ratio * (self._members @ self.own) - self.groups) / (1 + evidence) / 2
        change[0] = evidence[0] = 0
        self.groups += change
        self.own -= trust * change[self._group]
        for block in self._group_blocks if settled else ():
            found = (
                np.square(self.groups[:, block]).sum(),
                (evidence / (1 + evidence))[:, block].sum(),
            )
            bounds = _LEAST_GROUP * self._unit, _MOST * self._unit
            self._group_variance[block] = _towards(self._group_variance[block], *found, *bounds)
