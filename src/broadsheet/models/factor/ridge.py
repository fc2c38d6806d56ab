"""The prior mean of many vectors, as a ridge regression on what is known of their owners."""

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.models.factor.descent import ridge_pass
from broadsheet.topics.lanes import aligned


def predict(weights: Array, dense: Array, features: sparse.csr_array) -> Array:
    return np.asarray(dense @ weights[: dense.shape[1]] + features @ weights[dense.shape[1] :])


class Ridge:
    """Each vector is its prior mean plus a deviation, which has the variance of a weight.

    SGD alone would let the deviations absorb what the features explain, and leave nothing for an
    item with no votes. So the regression is solved with the deviations integrated out.
    """

    def __init__(self, features: sparse.csr_array, dense_width: int, width: int) -> None:
        self.features = features
        self.weights = aligned(dense_width + features.shape[1], width)
        self.norms = features.power(2).sum(axis=1)
        self._duals = aligned(features.shape[0], width)
        index = features.indptr.astype(np.int64), features.indices.astype(np.int32)
        self._parts = *index, features.data.astype(np.float32)

    def predict(self, dense: Array) -> Array:
        return predict(self.weights, dense, self.features)

    def update(self, dense: Array, means: Array, own: Array, trust: Array, order: Array) -> Array:
        """New prior means. `trust` is the share of each deviation's precision due to its votes."""
        # What the votes alone say, before the prior pulled it in.
        targets = np.ascontiguousarray(means + own / np.maximum(trust, 1e-12), np.float32)
        self.weights[: dense.shape[1]] = dense.T @ self._duals
        trust = np.ascontiguousarray(trust, np.float32)
        ridge_pass(self._parts, dense, order, targets, trust, self._duals, self.weights)
        return self.predict(dense)
