"""Finding the articles whose text is nearest to some vectors."""

import numpy as np

from broadsheet.arrays import Array, grown
from broadsheet.compiled import kernel
from broadsheet.text.vectors import TextVectors

_SKETCH_WIDTH = 32
_SKETCH_FROM = 5000
_SAMPLE = 4000


class NearestTexts:
    """A large catalogue is scanned through its main axes, and the best are then checked exactly."""

    def __init__(self, text: TextVectors) -> None:
        self._text = text
        self._axes: Array | None = None
        self._sketch = np.zeros((0, _SKETCH_WIDTH), np.float32)
        self._sketched = 0

    def refresh(self, rows: Array) -> None:
        if self._axes is not None:
            rows = rows[rows < self._sketched]
            self._sketch[rows] = self._text.matrix[rows] @ self._axes

    def search(self, targets: Array, eligible: Array, count: int) -> Array:
        """For each target, about the `count` nearest of the `eligible` rows."""
        matrix, count = self._text.matrix, min(count, len(eligible))
        if len(eligible) <= _SKETCH_FROM or matrix.shape[1] <= _SKETCH_WIDTH:
            return _nearest(matrix, targets, eligible, count)
        sketch, axes = self._current_sketch()
        rough = _nearest(sketch, targets @ axes, eligible, min(4 * count, len(eligible)))
        return np.concatenate(
            [_nearest(matrix, t[None], rows, count) for t, rows in zip(targets, rough, strict=True)]
        )

    def _current_sketch(self) -> tuple[Array, Array]:
        matrix = self._text.matrix
        if self._axes is None:
            trained = matrix[: max(self._text.training_rows, _SKETCH_FROM)]
            sample = trained[:: len(trained) // _SAMPLE + 1].astype(np.float64)
            axes = np.linalg.eigh(sample.T @ sample)[1][:, -_SKETCH_WIDTH:]
            self._axes = np.ascontiguousarray(axes, np.float32)
        if self._sketched < len(matrix):
            self._sketch = grown(self._sketch, len(matrix))
            self._sketch[self._sketched : len(matrix)] = matrix[self._sketched :] @ self._axes
            self._sketched = len(matrix)
        return self._sketch, self._axes


@kernel(fastmath={"reassoc", "contract"})
def _nearest(vectors: Array, targets: Array, eligible: Array, count: int) -> Array:
    """Keeps each target's best so far in a heap, with the worst of them on top."""
    rows = np.zeros((len(targets), count), np.int64)
    best = np.full((len(targets), count), -np.inf, np.float32)
    for place in range(len(eligible) if count else 0):
        row = eligible[len(eligible) - 1 - place]  # of equals, the newest stay
        for target in range(len(targets)):
            value = np.float32(0)
            for axis in range(vectors.shape[1]):
                value += vectors[row, axis] * targets[target, axis]
            if value > best[target, 0]:
                at = 0
                while 2 * at + 1 < count:
                    child = 2 * at + 1
                    if child + 1 < count and best[target, child + 1] < best[target, child]:
                        child += 1
                    if best[target, child] >= value:
                        break
                    best[target, at], rows[target, at] = best[target, child], rows[target, child]
                    at = child
                best[target, at], rows[target, at] = value, row
    return rows
