"""Short article vectors in which readers' tastes show, and each category's usual click rate."""

from typing import Any

import numpy as np

from broadsheet.arrays import Array, grown
from broadsheet.data.ids import Ids
from broadsheet.data.impressions import Kind
from broadsheet.models.base import Context
from broadsheet.models.training_data import TrainingData
from broadsheet.signals.coreading import reading_axes, with_categories

_WIDTH = 48
_MOST_CATEGORIES = 200
_PRIOR_CLICKS = 20
_ROWS_AT_ONCE = 16_384


class Taste:
    """Categories are saved by name, since a loaded catalogue may number them otherwise."""

    def __init__(self, context: Context, saved: dict[str, Any]) -> None:
        self._context, self.saved = context, saved
        self._vectors, self._done = np.zeros((0, saved["axes"].shape[1]), np.float32), 0
        self._rates = []
        for ids, (names, rates) in zip(self._groups(context), saved["rates"], strict=True):
            rows = ids.rows(names, add=True)
            # The first place is for no category, and the last for any that comes later.
            self._rates.append(np.ones(len(ids) + 2, np.float32))
            self._rates[-1][rows + 1] = rates

    @classmethod
    def fit(cls, context: Context, data: TrainingData) -> "Taste":
        catalog, impressions = context.catalog, data.impressions
        judged, size = impressions[impressions.kind != Kind.CLICK], len(catalog)
        liked = np.bincount(judged.item[judged.label == 1], minlength=size)
        seen = np.zeros(size, np.int64)
        np.add.at(seen, judged.item, 1)  # bincount would first copy them all to int64
        usual, rates = (liked.sum() + 1) / (seen.sum() + 2), []
        for ids, group in zip(
            cls._groups(context), (catalog.category, catalog.subcategory), strict=True
        ):
            clicks, views = (
                np.bincount(group + 1, counts, len(ids) + 1)[1:] for counts in (liked, seen)
            )
            rates.append(
                [list(ids.names), (clicks + _PRIOR_CLICKS) / (views * usual + _PRIOR_CLICKS)]
            )
        inputs = _inputs(context, catalog.categories.names, np.arange(len(catalog)))
        centre, axes = reading_axes(inputs, data.activity, _WIDTH)
        return cls(context, {"rates": rates, "centre": centre, "axes": axes})

    @property
    def vectors(self) -> Array:
        if self._done < (size := len(self._context.catalog)):
            self._vectors = grown(self._vectors, size)
            for first in range(self._done, size, _ROWS_AT_ONCE):
                rows = np.arange(first, min(first + _ROWS_AT_ONCE, size))
                self._vectors[rows] = self._project(rows)
            self._done = size
        return self._vectors

    def rates(self, items: Array) -> Array:
        """The category's and the subcategory's click rate, over the usual one."""
        catalog = self._context.catalog
        pairs = zip(self._rates, (catalog.category, catalog.subcategory), strict=True)
        return np.array([rates.take(group[items] + 1, mode="clip") for rates, group in pairs]).T

    def refresh(self, rows: Array) -> None:
        if len(rows := rows[rows < self._done]):
            self._vectors[rows] = self._project(rows)

    def _project(self, rows: Array) -> Array:
        inputs = _inputs(self._context, self.saved["rates"][0][0], rows)
        return np.asarray((inputs - self.saved["centre"]) @ self.saved["axes"])

    @staticmethod
    def _groups(context: Context) -> tuple[Ids, Ids]:
        return context.catalog.categories, context.catalog.subcategories


def _inputs(context: Context, categories: list[str], rows: Array) -> Array:
    known = context.catalog.categories.rows(categories[:_MOST_CATEGORIES])
    return with_categories(context.text.matrix[rows], context.catalog.category[rows, None] == known)
