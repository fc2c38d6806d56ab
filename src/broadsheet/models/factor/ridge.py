"""The prior mean of many vectors, as a ridge regression on what is known of their owners."""

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array

# Each update starts from the last, so a few steps an epoch add up. Sparse steps cost far more.
_DENSE_STEPS, _SPARSE_STEPS = 5, 2


def predict(weights: Array, dense: Array, features: sparse.csr_array) -> Array:
    return np.asarray(dense @ weights[: dense.shape[1]] + features @ weights[dense.shape[1] :])


class Ridge:
    """Each vector is its prior mean plus a deviation, which has the variance of a weight.

    SGD alone would let the deviations absorb what the features explain, and leave nothing for an
    item with no votes. So the regression is solved with the deviations integrated out.
    """

    def __init__(self, features: sparse.csr_array, dense_width: int, width: int) -> None:
        self.features = features
        self.weights = np.zeros((dense_width + features.shape[1], width), np.float32)
        """First those of the dense features, then of the sparse ones."""
        self.norms = features.power(2).sum(axis=1)

    def predict(self, dense: Array) -> Array:
        return predict(self.weights, dense, self.features)

    def update(self, dense: Array, own: Array, trust: Array, most: Array | None = None) -> Array:
        """Take conjugate gradient steps in every column, and return the change to the means.

        `own` holds the deviations, and `trust` the share of their precision that votes give.
        `most` bounds each column's change, as a root mean square.
        """
        change, direction = np.zeros_like(own), np.zeros_like(self.weights)
        start = None if most is None else self.weights.copy()
        previous = np.full(own.shape[1], np.inf, np.float32)
        for _ in range(_SPARSE_STEPS if self.features.nnz else _DENSE_STEPS):
            left = own - trust * change
            gradient = np.vstack([dense.T @ left, self.features.T @ left]) - self.weights
            size = _dots(gradient, gradient) + np.float32(1e-20)
            direction, previous = gradient + size / previous * direction, size
            moved = predict(direction, dense, self.features)
            bend = _dots(direction, direction) + _dots(moved, trust * moved) + np.float32(1e-20)
            step = _dots(gradient, direction) / bend
            self.weights += step * direction
            change += step * moved
        if most is not None:
            share = most / np.maximum(np.sqrt(_dots(change, change) / len(change)), most)
            self.weights -= (1 - share) * (self.weights - start)
            change *= share
        return change


def _dots(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("rc,rc->c", a, b))
