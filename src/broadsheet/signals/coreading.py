"""The directions in which articles that one reader reads resemble each other."""

import numpy as np
from scipy import linalg, sparse

from broadsheet.arrays import Array
from broadsheet.data.impressions import DISLIKE
from broadsheet.signals.activity import Activity

_MOST_READERS = 50_000
# Ridge on the total covariance, in units of its mean variance.
_RIDGE = 3.0
# With few readers, this much of the total covariance makes the answer the main axes.
_FALLBACK = 0.003
_EMPHASIS = 0.3


def with_categories(vectors: Array, one_hot: Array) -> Array:
    """Unit text vectors and their categories side by side, at a weight that suits both."""
    return np.hstack([vectors, np.float32(0.3) * one_hot], dtype=np.float32)


def reading_axes(features: Array, activity: Activity, count: int) -> tuple[Array, Array]:
    """A centre, and up to `count` axes on which a centred article has about unit length.

    They solve one generalised eigenproblem: the covariance between two articles of one history,
    against the covariance of all that is read. Histories hold far more clicks than impressions
    do, and this learns from them all in a moment.
    """
    stride = len(activity.histories.length) // _MOST_READERS + 1
    keys, entries = activity.histories.flat(slice(stride, None, stride))
    used = entries["sign"] != DISLIKE
    shape = (int(keys.max(initial=0)) + 1, len(features))
    places = (keys[used], entries["item"][used])
    reads = sparse.csr_array((np.ones(used.sum(), np.float32), places), shape).sign()
    lengths = reads.sum(axis=1)
    # A long history has many pairs; this weighs a reader by the root of their length.
    per_pair = (lengths > 1) / np.maximum(lengths - 1, 1) / np.sqrt(np.maximum(lengths, 1))
    per_item = reads.T @ (per_pair * (lengths - 1)) + 1e-3 * activity.touched_items(len(features))
    centre = (per_item @ features / per_item.sum()).astype(np.float32)
    centred = features - centre

    def moment(rows: Array, weights: Array) -> Array:
        scaled = rows * np.sqrt(weights / per_item.sum()).astype(np.float32)[:, None]
        return np.asarray(scaled.T @ scaled, np.float64)

    total = moment(centred, per_item)
    between = moment(reads @ centred, per_pair) - moment(centred, reads.T @ per_pair)
    ridge = (_RIDGE * np.trace(total) / len(total) + 1e-9) * np.eye(len(total))
    strengths, axes = linalg.eigh(between + _FALLBACK * total, total + ridge)
    if strengths[-1] < 1e-4:
        # One reader alone, say, agrees with the average reader on everything.
        strengths, axes = linalg.eigh(total, total + ridge)
    axes = (axes * strengths.clip(0) ** _EMPHASIS)[:, ::-1][:, :count]
    length = np.sqrt(max(np.trace(axes.T @ total @ axes), 0))
    return centre, (axes / max(length, 1e-3)).astype(np.float32)
