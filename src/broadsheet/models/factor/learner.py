"""Fitting `score = reader . item` to votes.

    item   = [b_a, 1,   q_a | content: topic shares, text vector]
    reader = [1,   b_i, p_i | l_i]

The columns before the bar are `free`. Every learned vector is a prior mean plus its own
deviation. An item's mean comes from its content and wording. A reader's comes from their group,
and from which items they touched. SGD learns the deviations; after each epoch the means and the
deviations' variances are estimated again, in the manner of variational Bayes, so that nothing
needs tuning to a data set.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.models.factor.config import SvdConfig
from broadsheet.models.factor.descent import descend
from broadsheet.models.factor.ridge import Ridge, predict
from broadsheet.models.factor.votes import Votes
from broadsheet.topics.lanes import LANES, aligned

ITEM_BIAS, READER_BIAS, FACTORS = 0, 1, 2
FIXED = 1e-12
"""The variance of a coordinate that is not learned."""

T = dict(warm=6, group=0.3, personal=0.2, fvar=1.0, floor=0.02, pmul=1.0, pen=1.0, pfloor=0.02)


def lanes_for(count: int) -> int:
    return -(-count // LANES) * LANES


def touched_features(items: sparse.csr_array, strength: float) -> sparse.csr_array:
    """Each reader's row of ones, scaled to the length `sqrt(strength)`."""
    counts = np.diff(items.indptr)
    values = np.repeat(np.sqrt(strength / np.maximum(counts, 1)), counts).astype(np.float32)
    return sparse.csr_array((values, items.indices, items.indptr), items.shape)


@dataclass(frozen=True)
class Content:
    """What items' text says. Each block of `dense` is centred, with rows of about unit length."""

    dense: Array
    blocks: list[slice]
    wording: sparse.csr_array
    strength: Array | float = (
        0.0  # what the dense features are multiplied by in the items' regression
    )
    personal: bool = False
    predicts_factors: bool = False

    @classmethod
    def none(cls, items: int) -> "Content":
        return cls(np.zeros((items, 0), np.float32), [], sparse.csr_array((items, 0), dtype="f4"))


class Learner:
    def __init__(
        self,
        votes: Votes,
        targets: Array,
        squared: bool,
        content: Content,
        group: Array,
        config: SvdConfig,
    ) -> None:
        """`targets` are 0 and 1, or standardised ratings. `group` is each reader's, from 0."""
        self.votes, self.targets, self.content = votes, targets.astype(np.float32), content
        self.group, self.config = group, config
        self.random = np.random.default_rng(config.seed)
        self.free = free = lanes_for(FACTORS + config.factors)
        self.factors = slice(FACTORS, FACTORS + config.factors)
        width, readers = free + lanes_for(content.dense.shape[1]), len(votes.users)
        self.noise, self.curvature = (0.7, 1 / 0.7) if squared else (0.0, 0.2)
        self.rmse = float("nan")
        self.item_votes = np.bincount(votes.item, minlength=votes.items).astype(np.float32)
        self.reader_votes = np.diff(votes.offsets).astype(np.float32)
        self.rated = np.flatnonzero(self.item_votes)

        self.items, self.item_means = aligned(votes.items, width), aligned(votes.items, free)
        self.own, self.means = aligned(readers, width), aligned(readers, width)
        self.shared, self.groups = aligned(width), aligned(group.max() + 1, width)
        self.items[:, READER_BIAS] = self.item_means[:, READER_BIAS] = self.shared[ITEM_BIAS] = 1
        if not squared:
            self.shared[READER_BIAS] = np.log((targets.sum() + 1) / ((1 - targets).sum() + 1))
        self.own[:, self.factors] = self.random.normal(0, 0.5, (readers, config.factors))

        scale = 0.2 / self.curvature
        self.item_variance, self.variance = np.full(free, FIXED, "f4"), np.full(width, FIXED, "f4")
        self.item_variance[ITEM_BIAS] = self.variance[READER_BIAS] = 0.7 * scale
        self.item_variance[self.factors] = (
            T["fvar"] * scale / np.sqrt(config.factors or 1) / np.sqrt(5) / config.shrinkage
        )
        self.variance[self.factors] = 1
        self.blocks = [slice(free + block.start, free + block.stop) for block in content.blocks]
        self.group_variance = (
            self.variance * T["group"] * (not content.blocks or content.personal) * 0.3
        )
        for block in self.blocks:
            self.group_variance[block] = T["group"] * scale * 0.3
            self.variance[block] = T["personal"] * scale if content.personal else 1e-6
        self._scale, self._epochs = scale, 0
        self._uncertainty = np.zeros(width, np.float32)

        self.item_ridge = Ridge(content.wording, content.dense.shape[1], free)
        touched = votes.matrix(
            votes.touched & (votes.users >= 0)[votes.reader] & bool(config.touched)
        )
        touched = touched.copy()
        touched.eliminate_zeros()
        self.reader_ridge = Ridge(touched_features(touched, config.touched), 0, free)
        self._from_touched = aligned(readers, free)
        self.set_content(content.dense)
        self._set_means()

    def set_content(self, dense: Array) -> None:
        """The items' content has changed. Their deviations stay."""
        self.items[:, self.free : self.free + dense.shape[1]] = dense
        self._dense = np.ascontiguousarray(dense * self.content.strength, np.float32)
        self._norms = self.item_ridge.norms + np.square(self._dense).sum(axis=1)
        self._content_squares = self._per_vote(self.item_votes, np.square(self.items))
        means = predict(self.item_ridge.weights, self._dense, self.item_ridge.features)
        means[:, READER_BIAS] = 1
        self.items[:, : self.free] += means - self.item_means
        self.item_means = means

    def train(self, epochs: int) -> list[float]:
        """Epochs at a falling rate, and the training RMSE of each."""
        return [self.epoch(rate) for rate in np.linspace(1, 0.2, epochs).tolist()]

    def epoch(self, rate: float = 1.0) -> float:
        rate *= self.config.learning_rate
        order = self.random.permutation(len(self.own))
        with np.errstate(all="ignore"):
            prior, free = self.reader_prior(), self.free
            readers = self.means[:, :free] + self.own[:, :free]
            spread = 1 / (
                prior[0, :free] + self.reader_votes[:, None] * prior[1:, :free].sum(axis=0)
            )
            shrink = self.curvature * self._per_vote(self.reader_votes, spread) * T["pen"]
            shrink[:FACTORS] = 0
            bend = self.curvature * self._per_vote(self.reader_votes, np.square(readers))
            steps, item_spread = self._item_steps(rate, shrink, bend)
            votes = self.votes.offsets, self.votes.item, self.targets
            squares, slopes = descend(
                votes,
                order,
                np.full(1, rate, np.float32),
                self.noise,
                (self.means, self.own, prior),
                self.items,
                steps,
                aligned(3, self.items.shape[1]),
            )
            self._epochs += 1
            self.rmse = float(np.sqrt(squares / len(self.targets)))
            self._uncertainty[self.factors] = self._per_vote(self.item_votes, item_spread)[
                self.factors
            ]
            self._pool_items(shrink, bend)
            self._pool_readers(prior, order)
            if self.noise:
                self.noise = float(np.clip(self.rmse**2, 0.05, 1))
            self.curvature = 1 / self.noise if self.noise else max(slopes / len(self.targets), 0.02)
            largest = np.max(
                [np.abs(self.items[:, :free]).max(), np.abs(self.own).max(), self.rmse]
            )
        if not largest < 1e4:
            raise BroadsheetError(
                f"Training diverged with learning_rate={self.config.learning_rate:g}. "
                "Lower it: the default is 1."
            )
        return self.rmse

    def reader_prior(self) -> Array:
        """The three rows that `descend` needs to learn a reader."""
        squares = self._content_squares.copy()
        squares[: self.free] = self._per_vote(
            self.item_votes, np.square(self.items[:, : self.free])
        )
        rows = (
            1 / self.variance,
            self.curvature * self._uncertainty * T["pen"],
            self.curvature * squares,
        )
        return np.array(rows, np.float32)

    def _per_vote(self, counts: Array, rows: Array) -> Array:
        return np.asarray(counts @ rows / len(self.targets), np.float32)

    def _item_steps(self, rate: float, shrink: Array, bend: Array) -> tuple[Array, Array]:
        """`descend`'s table of steps, and each item's posterior variance."""
        counts, precision = self.item_votes[:, None], 1 / self.item_variance
        spread = 1 / (precision + counts * (shrink + bend))
        steps = np.empty((len(counts), 3, self.free), np.float32)
        steps[:, 0] = step = rate * spread * (self.item_variance > FIXED)
        pull = precision / np.maximum(counts, 1)
        steps[:, 1], steps[:, 2] = 1 - step * (pull + shrink), step * pull * self.item_means
        return steps, spread

    def _pool_items(self, shrink: Array, bend: Array) -> None:
        free, learned = self.items[:, : self.free], self.item_variance > 2 * FIXED
        evidence = self.item_votes[:, None] * ((shrink + bend) * self.item_variance * learned)
        trust, own = evidence / (1 + evidence), free - self.item_means
        # The biases' mean belongs to the intercept.
        level = own[:, ITEM_BIAS].sum() / trust[:, ITEM_BIAS].sum()
        own[:, ITEM_BIAS] -= trust[:, ITEM_BIAS] * level
        self.shared[READER_BIAS] += level
        linked = learned & (self.content.predicts_factors | (np.arange(self.free) == ITEM_BIAS))
        if self.content.blocks:
            order = self.random.permutation(self.rated)
            means = self.item_ridge.update(
                self._dense, self.item_means, own * linked, trust * linked, order
            )
            means[:, READER_BIAS] = 1
            own -= trust * (means - self.item_means)
            self.item_means = means
        free[:] = self.item_means + own
        if self._epochs > T["warm"]:
            evidence *= 1 + self._norms[:, None] * linked
            found = (own * free).sum(axis=0) / (evidence / (1 + evidence)).sum(axis=0)
            found = np.clip(found[ITEM_BIAS], 0.05 * self._scale, 10 * self._scale)
            self.item_variance[ITEM_BIAS] = np.sqrt(found * self.item_variance[ITEM_BIAS])

    def _pool_readers(self, prior: Array, order: Array) -> None:
        evidence = self.reader_votes[:, None] * (prior[1:].sum(axis=0) * self.variance)
        trust, own, free = evidence / (1 + evidence), self.own, self.free
        level = own[:, READER_BIAS].sum() / trust[:, READER_BIAS].sum()
        own[:, READER_BIAS] -= trust[:, READER_BIAS] * level
        self.shared[READER_BIAS] += level
        if len(self.groups) > 1:
            members = sparse.csr_array(np.eye(len(self.groups), dtype="f4")[:, self.group])
            ratio = self.group_variance / self.variance
            # Half a Newton step, since the coordinates are taken to be independent.
            change = (ratio * (members @ own) - self.groups) / (1 + ratio * (members @ trust)) / 2
            change[0] = 0
            self.groups += change
            own -= trust * change[self.group]
        if self.config.touched:
            learned = self.variance[:free] > 2 * FIXED
            given = own[:, :free] * learned, trust[:, :free] * learned
            means = self.reader_ridge.update(
                np.zeros((len(own), 0), "f4"), self._from_touched, *given, order
            )
            own[:, :free] -= given[1] * (means - self._from_touched)
            self._from_touched = means
        if self._epochs > T["warm"]:
            for block in [slice(READER_BIAS, FACTORS), *self.blocks * self.content.personal]:
                found = np.square(own[:, block]).sum() / max(trust[:, block].sum(), FIXED)
                found = np.clip(
                    found * (T["pmul"] if block.start >= free else 1),
                    T["pfloor"] * self._scale,
                    10 * self._scale,
                )
                self.variance[block] = np.sqrt(found * self.variance[block])
        self._set_means()

    def _set_means(self) -> None:
        self.means[:] = (self.shared + self.groups)[self.group]
        self.means[:, : self.free] += self._from_touched
