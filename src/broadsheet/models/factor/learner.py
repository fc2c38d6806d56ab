"""Fitting readers' and items' vectors to votes, by SGD under learned priors.

As in variational Bayes, each side is also shrunk by how uncertain the other one is.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.models.factor.config import SvdConfig
from broadsheet.models.factor.descent import SCRATCH_ROWS, descend, pair_scores
from broadsheet.models.factor.layout import Content
from broadsheet.models.factor.sides import ItemSide, ReaderSide
from broadsheet.models.factor.votes import Scale, Votes
from broadsheet.progress import track
from broadsheet.topics.lanes import aligned

# Variances are not estimated from the first epochs' deviations, which are still growing.
_EPOCHS_TO_SETTLE = 6
_LIKE_CURVATURE, _FIRST_NOISE = 0.2, 0.7
_LARGEST_SOUND_VALUE = 100


@dataclass(frozen=True)
class Pull:
    """How the votes' log likelihood changes with the items' topic shares."""

    residuals: sparse.csr_array  # items by readers: the derivative by each vote's score
    curvatures: Array  # minus its second derivative, in the order of `residuals.data`
    weights: Array  # readers by topics


def falling_rates(epochs: int) -> list[float]:
    return list(np.linspace(1, 0.2, epochs).tolist())


class Learner:
    def __init__(
        self, votes: Votes, scale: Scale, content: Content, group: Array, config: SvdConfig
    ) -> None:
        """`group` holds each reader's, from 0."""
        self.votes, self.config, self._scale = votes, config, scale
        self._targets = scale.targets(votes.rating, votes.liked)
        self._random, self._epochs = np.random.default_rng(config.seed), 0
        self.noise = _FIRST_NOISE if scale.spread else 0.0
        """The variance of a standardised rating about its prediction; 0 for likes."""
        self._curvature = 1 / self.noise if self.noise else _LIKE_CURVATURE
        unit = _LIKE_CURVATURE / self._curvature
        self.items = ItemSide(votes, content, config, unit)
        self.readers = ReaderSide(votes, content, group, config, unit, self._random)
        if not self.noise:
            self.readers.shift(np.log((votes.liked.sum() + 1) / ((~votes.liked).sum() + 1)))

    def train(self, epochs: int) -> list[float]:
        """Epochs at a falling rate, and the RMSE of each."""
        return [self.epoch(rate) for rate in track(falling_rates(epochs), "Learning tastes")]

    def epoch(self, rate: float) -> float:
        """Returns the RMSE of the votes, each taken just before it was learned from."""
        items, readers, votes = self.items, self.readers, self.votes
        order, self._epochs = self._random.permutation(len(votes.users)), self._epochs + 1
        with np.errstate(all="ignore"):
            rates = np.full(1, rate * self.config.learning_rate, np.float32)
            prior = self.reader_prior()
            item_priors = items.priors(*(self._curvature * m for m in readers.moments(prior)))
            squares, slopes = descend(
                (votes.offsets, votes.item, self._targets),
                order,
                rates,
                self.noise,
                (readers.means, readers.own, prior),
                items.vectors,
                item_priors,
                aligned(SCRATCH_ROWS, items.vectors.shape[1]),
            )
        error, free = squares / len(votes.item), slice(items.free)
        largest = np.max([np.abs(items.vectors[:, free]).max(), np.abs(readers.own).max(), error])
        if not largest < _LARGEST_SOUND_VALUE:
            raise BroadsheetError(
                f"Training diverged with learning_rate={self.config.learning_rate:g}. "
                "Lower it: the default is 1."
            )
        settled = self._epochs > _EPOCHS_TO_SETTLE
        level = items.pool(settled, self._epochs % 2 == 1)
        readers.shift(level + readers.pool(prior, settled))
        if self.noise:
            self.noise = float(np.clip(error, 0.05, 1))
        self._curvature = 1 / self.noise if self.noise else max(slopes / len(votes.item), 0.02)
        return float(np.sqrt(error)) * (self._scale.spread or 1)

    def reader_prior(self) -> Array:
        moments = self.items.uncertainty, self.items.squares()
        return self.readers.prior(*(self._curvature * moment for moment in moments))

    def pull(self, stretch: Array, strength: Array) -> Pull:
        """For content that is the topic shares times `stretch`."""
        votes, readers, free = self.votes, self.readers.vectors(), self.items.free
        scores, by_item = np.empty(len(votes.item), np.float32), votes.by_item
        pair_scores(readers, self.items.vectors, votes.reader, votes.item, scores)
        if self.noise:
            residuals = (self._targets - scores) / self.noise
            curvatures = np.full(len(scores), 1 / self.noise)
        else:
            chances = expit(scores)
            residuals, curvatures = self._targets - chances, chances * (1 - chances)
        # A topic moves a score directly, and through the prior mean of the item's free columns.
        through = readers[:, :free] @ self.items.ridge.weights[: len(stretch)].T * strength
        weights = (readers[:, free : free + len(stretch)] + through) * stretch
        parts = residuals[by_item.data], by_item.indices, by_item.indptr
        return Pull(sparse.csr_array(parts, by_item.shape), curvatures[by_item.data], weights)
