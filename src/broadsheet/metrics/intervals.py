"""Bootstrap intervals. Whole readers are resampled, since one reader's impressions are alike."""

import numpy as np

from broadsheet.arrays import Array

RESAMPLES = 1000
# More readers than this are dealt at random into as many blocks, which leaves the variance as is.
_MOST_BLOCKS = 1000


def resampled_means(values: Array, readers: Array, seed: int = 0) -> Array:
    """`RESAMPLES` rows of column means. A reader of -1 is a different one in every row."""
    random = np.random.default_rng(seed)
    readers = np.where(readers < 0, -1 - np.arange(len(readers)), readers)
    # Numbered by first appearance, so that the draw does not depend on the readers' rows.
    _, first, block = np.unique(readers, return_index=True, return_inverse=True)
    block = random.permutation(len(first))[np.argsort(np.argsort(first))][block] % _MOST_BLOCKS
    sizes = np.bincount(block).astype(np.float64)
    sums = np.stack([np.bincount(block, column) for column in values.T], axis=1)
    means = []
    for _ in range(RESAMPLES // 250):
        picks = random.integers(len(sizes), size=(250, len(sizes)))
        picks += np.arange(250)[:, None] * len(sizes)
        weights = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        means.append(weights @ sums / (weights @ sizes)[:, None])
    return np.concatenate(means)


def interval(resamples: Array) -> Array:
    """The 95% interval of each column, as rows of low and high."""
    return np.asarray(np.quantile(resamples, [0.025, 0.975], axis=0).T)
