"""How like a reader's history each candidate's text is."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel


@kernel(fastmath={"reassoc", "contract"})
def dot(left: Array, right: Array) -> float:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return total  # type: ignore[return-value]


@kernel()
def mean_cosine(
    vectors: Array, entries: Array, read: Array, items: Array, offsets: Array, otherwise: Array
) -> Array:
    """`read` and `offsets` divide `entries` and `items` among the queries.

    An empty history is represented by the vector `otherwise`.
    """
    if len(otherwise) != vectors.shape[1]:
        raise ValueError("the vectors differ in length")
    cosines, mean = np.empty(len(items), np.float32), np.empty_like(otherwise)
    for query in range(len(offsets) - 1):
        count = read[query + 1] - read[query]
        for axis in range(len(mean)):
            mean[axis] = 0 if count else otherwise[axis]
        for at in range(read[query], read[query + 1]):
            vector = vectors[entries[at]["item"]]
            for axis in range(len(mean)):
                mean[axis] += vector[axis]
        for at in range(offsets[query], offsets[query + 1]):
            cosines[at] = dot(mean, vectors[items[at]]) / max(count, 1)
    return cosines
