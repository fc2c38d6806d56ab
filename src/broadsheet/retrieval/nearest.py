"""Finding the articles whose text is nearest to some vectors."""

from typing import Any

import numpy as np

from broadsheet.arrays import Array, grown
from broadsheet.compiled import kernel
from broadsheet.retrieval.eligibility import Barred
from broadsheet.retrieval.exact import best_products, fetch, product
from broadsheet.retrieval.index import Index
from broadsheet.retrieval.leaders import Counts, best_scored
from broadsheet.retrieval.linking import links_of
from broadsheet.retrieval.lists import Lists
from broadsheet.text.vectors import TextVectors

_SKETCH_WIDTH = 32
_SKETCH_FROM = 2000
_SHORTLIST = 4
_SAMPLE = 4000


class NearestTexts:
    """Every search is among ascending `rows`, and gives each target's nearest, best first."""

    def __init__(self, text: TextVectors) -> None:
        self.text = text
        self.index: Index | None = None
        self._axes: Array | None = None
        self._sketch, self._sketched = np.zeros((0, _SKETCH_WIDTH), np.float32), 0

    def build_index(self) -> None:
        self.index = Index(links_of(self.text.matrix))

    def refresh(self, rows: Array) -> None:
        if self.index is not None:
            self.index.refresh(rows)
        if self._axes is not None:
            self._project(rows[rows < self._sketched], self._axes)

    def exact(self, targets: Array, rows: Array, count: Counts, barred: Barred) -> Lists:
        return best_products(self.text.matrix, rows, targets, count, barred)

    def indexed(self, targets: Array, rows: Array, count: Counts, barred: Barred) -> Lists | None:
        """None without an index, or where exact search is as quick."""
        if self.index is None or not self.index.wins(rows):
            return None
        return self.index.search(self.text.matrix, rows, targets, count, barred)

    def rough(self, targets: Array, rows: Array, count: Counts, barred: Barred) -> Lists:
        """For candidates, which need only be near. With no index, a large catalogue is scanned
        through its main axes, and a shortlist is then checked exactly."""
        if (found := self.indexed(targets, rows, count, barred)) is not None:
            return found
        matrix = self.text.matrix
        if len(rows) <= _SKETCH_FROM or matrix.shape[1] <= _SKETCH_WIDTH:
            return self.exact(targets, rows, count, barred)
        axes, counts = self._current_axes(), _SHORTLIST * count
        found = best_products(self._sketch, rows, _projected(targets, axes), counts, barred)
        _rescore(matrix, targets, found)
        return best_scored(found, count, barred)

    def dump(self) -> dict[str, Any] | None:
        return None if self.index is None else self.index.dump()

    def restore(self, saved: dict[str, Any] | None) -> None:
        self.index = None if saved is None else Index.restore(saved, len(self.text.catalog))

    def _current_axes(self) -> Array:
        matrix = self.text.matrix
        if self._axes is None:
            trained = matrix[: max(self.text.training_rows, _SKETCH_FROM)]
            sample = trained[:: len(trained) // _SAMPLE + 1].astype(np.float64)
            axes = np.linalg.eigh(sample.T @ sample)[1][:, -_SKETCH_WIDTH:]
            self._axes = np.ascontiguousarray(axes.T, np.float32)
        if self._sketched < len(matrix):
            self._sketch = grown(self._sketch, len(matrix))
            self._project(slice(self._sketched, len(matrix)), self._axes)
            self._sketched = len(matrix)
        return self._axes

    def _project(self, rows: Array | slice, axes: Array) -> None:
        self._sketch[rows] = _projected(self.text.matrix[rows], axes)


@kernel()
def _projected(vectors: Array, axes: Array) -> Array:
    """Not by BLAS, whose rounding depends on the other rows, and whose threads go on spinning."""
    values = np.empty((len(vectors), len(axes)), np.float32)
    for row in range(len(vectors)):
        for axis in range(len(axes)):
            values[row, axis] = product(vectors, row, axes, axis)
    return values


@kernel()
def _rescore(vectors: Array, targets: Array, found: Lists) -> None:
    for target in range(len(targets)):
        for at in range(found.offsets[target], found.offsets[target + 1]):
            fetch(vectors, found.rows[min(at + 2, len(found.rows) - 1)])
            found.scores[at] = product(vectors, found.rows[at], targets, target)
