"""Means and intervals over groups, in the shape that results are printed and saved in."""

from typing import Any

import numpy as np

from broadsheet.arrays import Array
from broadsheet.metrics.intervals import interval, resampled_means
from broadsheet.metrics.ranking import NAMES


def summarise(values: Array, readers: Array) -> dict[str, Any]:
    """From the rows of `per_group`. With no usable group, every metric is None."""
    usable = ~np.isnan(values[:, 0])
    counts = {"groups": int(usable.sum()), "skipped": int((~usable).sum())}
    if not usable.any():
        return {**dict.fromkeys(NAMES), "intervals": {}, **counts}
    values = values[usable]
    bounds = interval(resampled_means(values, readers[usable]))
    return {
        **dict(zip(NAMES, values.mean(axis=0, dtype=np.float64).tolist(), strict=True)),
        "intervals": dict(zip(NAMES, bounds.tolist(), strict=True)),
        **counts,
    }


def summarise_errors(errors: Array, readers: Array) -> tuple[float, list[float]]:
    """The root mean square and its interval."""
    squares = errors.astype(np.float64)[:, None] ** 2
    bounds = np.sqrt(interval(resampled_means(squares, readers))[0])
    return float(np.sqrt(squares.mean())), bounds.tolist()
