"""Finding the articles whose text is nearest to some vectors."""

import numpy as np

from broadsheet.arrays import Array, grown
from broadsheet.compiled import kernel
from broadsheet.signals.similarity import dot
from broadsheet.text.vectors import TextVectors

_SKETCH_WIDTH = 32
_BLOCK = 64
_SKETCH_FROM = 2000
_SAMPLE = 4000


class NearestTexts:
    """A large catalogue is scanned through its main axes, and the best are then checked exactly."""

    def __init__(self, text: TextVectors) -> None:
        self._text = text
        self._axes: Array | None = None
        # Blocks of articles, each axis by axis, so that a scan takes many articles per instruction.
        self._sketch = np.zeros((0, _SKETCH_WIDTH, _BLOCK), np.float32)
        self._sketched = 0

    def refresh(self, rows: Array) -> None:
        if self._axes is not None:
            self._project(rows[rows < self._sketched], self._axes)

    def search(self, targets: Array, eligible: Array, count: int) -> Array:
        """For each target, about the `count` nearest of the `eligible` rows."""
        matrix, shortlists = self._text.matrix, [eligible] * len(targets)
        if len(eligible) > max(_SKETCH_FROM, 4 * count) and matrix.shape[1] > _SKETCH_WIDTH:
            axes = self._current_axes()
            shortlists = list(_scan(self._sketch, targets @ axes, eligible, 4 * count))
        found = [
            rows[np.argsort(_dots(matrix, rows, target), kind="stable")[::-1][:count]]
            for target, rows in zip(targets, shortlists, strict=True)
        ]
        return np.concatenate(found)

    def _current_axes(self) -> Array:
        matrix = self._text.matrix
        if self._axes is None:
            trained = matrix[: max(self._text.training_rows, _SKETCH_FROM)]
            sample = trained[:: len(trained) // _SAMPLE + 1].astype(np.float64)
            self._axes = np.linalg.eigh(sample.T @ sample)[1][:, -_SKETCH_WIDTH:].astype(np.float32)
        if self._sketched < len(matrix):
            self._sketch = grown(self._sketch, len(matrix) // _BLOCK + 1)
            self._project(np.arange(self._sketched, len(matrix)), self._axes)
            self._sketched = len(matrix)
        return self._axes

    def _project(self, rows: Array, axes: Array) -> None:
        self._sketch[rows // _BLOCK, :, rows % _BLOCK] = self._text.matrix[rows] @ axes


@kernel()
def _dots(vectors: Array, rows: Array, target: Array) -> Array:
    values = np.empty(len(rows), np.float32)
    for at, row in enumerate(rows):
        values[at] = dot(vectors[row], target)
    return values


@kernel(fastmath={"contract"})
def _scan(sketch: Array, targets: Array, eligible: Array, count: int) -> Array:
    """Keeps each target's best so far in a heap, with the worst of them on top."""
    rows = np.zeros((len(targets), count), np.int32)
    best = np.full((len(targets), count), -np.inf, np.float32)
    values, block = np.empty((len(targets), _BLOCK), np.float32), -1
    for place in range(len(eligible) - 1, -1, -1):  # so that of equals, the newest stay
        row = eligible[place]
        if row // _BLOCK != block:
            block, values[:] = row // _BLOCK, 0
            for target in range(len(targets)):
                for axis in range(_SKETCH_WIDTH):
                    weight = targets[target, axis]
                    for lane in range(_BLOCK):
                        values[target, lane] += weight * sketch[block, axis, lane]
        for target in range(len(targets)):
            value = values[target, row % _BLOCK]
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
