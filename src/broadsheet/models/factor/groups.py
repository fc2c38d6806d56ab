"""Clusters of readers, by crossing their attributes."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from broadsheet.arrays import Array

SMALLEST_GROUP = 30
_BINS = 4


@dataclass(frozen=True)
class Groups:
    """A group is a prefix of a reader's attribute values, those with the fewest values first.

    Readers whose cluster is too small merge with those who share a shorter prefix. Group 0 is
    the empty prefix: everyone else, and anyone of whom nothing is known.
    """

    cuts: dict[str, list[float] | None] = field(default_factory=dict)  # None: not a number
    keys: list[list[str]] = field(default_factory=lambda: [[]])

    @classmethod
    def fit(cls, attributes: pl.DataFrame) -> "Groups":
        cuts: dict[str, list[float] | None] = {}
        for column in attributes:
            cuts[column.name] = None
            if column.dtype.is_numeric() and column.drop_nulls().n_unique() > _BINS:
                shares = np.arange(1, _BINS) / _BINS
                edges = np.quantile(column.drop_nulls().to_numpy(), shares, method="lower")
                cuts[column.name] = np.unique(edges).astype(float).tolist()
        sizes = {name: Counter(_labels(attributes, name, cuts[name])) for name in cuts}
        useful = [
            name
            for name in sorted(cuts, key=lambda name: len(sizes[name]))
            if len(sizes[name]) > 1
            and any(n >= SMALLEST_GROUP for k, n in sizes[name].items() if k)
        ]
        groups = cls({name: cuts[name] for name in useful})
        rest = groups._values(attributes)
        for depth in range(len(useful), 0, -1):
            counts = Counter(values[:depth] for values in rest if values[depth - 1])
            large = {key for key, count in counts.items() if count >= SMALLEST_GROUP}
            groups.keys.extend(map(list, large))
            rest = [values for values in rest if values[:depth] not in large]
        groups.keys.sort()
        return groups

    @property
    def names(self) -> list[str]:
        """Such as `gender f, age up to 25`, with `others` where a smaller group is left out."""
        names = []
        for key in self.keys:
            parts = [
                f"{name} {value or 'unknown'}" for name, value in zip(self.cuts, key, strict=False)
            ]
            split = any(len(other) > len(key) and other[: len(key)] == key for other in self.keys)
            names.append(", ".join([*parts, "others"] if split else parts))
        return ["all readers", *names[1:]]

    def of(self, attributes: pl.DataFrame, count: int) -> Array:
        """The group of each of `count` readers."""
        if not self.cuts or not attributes.width:
            return np.zeros(count, np.int64)
        number = {tuple(key): group for group, key in enumerate(self.keys)}
        depths = range(len(self.cuts), -1, -1)
        values = self._values(attributes)
        found = {v: next(number[v[:d]] for d in depths if v[:d] in number) for v in set(values)}
        return np.array([found[value] for value in values], np.int64)

    def dump(self) -> dict[str, Any]:
        return {"cuts": [list(pair) for pair in self.cuts.items()], "keys": self.keys}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Groups":
        return cls(dict(saved["cuts"]), saved["keys"])

    def _values(self, attributes: pl.DataFrame) -> list[tuple[str, ...]]:
        columns = (_labels(attributes, name, cuts) for name, cuts in self.cuts.items())
        return list(zip(*columns, strict=True))


def _labels(attributes: pl.DataFrame, name: str, cuts: list[float] | None) -> list[str]:
    """Each reader's value or bin as text; empty where it is missing."""
    if name not in attributes.columns:
        return [""] * len(attributes)
    if cuts is None:
        # A later table may turn a column of whole numbers into one of floats.
        return ["" if v is None else str(v).removesuffix(".0").casefold() for v in attributes[name]]
    numbers = attributes[name].cast(pl.Float64, strict=False).to_numpy()
    inner = [f"over {low:g} up to {high:g}" for low, high in pairwise(cuts)]
    bins = np.array([f"up to {cuts[0]:g}", *inner, f"over {cuts[-1]:g}", ""])
    return list(bins[np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers))].tolist())
