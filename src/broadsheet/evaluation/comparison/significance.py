"""Whether two models differ by more than other readers and other seeds would explain."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from broadsheet.arrays import Array

LEVEL = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # 95%; None with fewer than two readers
    p: float  # two-sided, against a true value of 0


def clusters_of(readers: Array) -> Array:
    """Consecutive numbers. A reader of -1 is a different one in every row."""
    apart = np.where(readers < 0, -1 - np.arange(len(readers)), readers)
    return np.unique(apart, return_inverse=True)[1]


def estimate(clusters: Array, one: Array, other: Array | None = None) -> Estimate:
    """The mean of `one`, less that of `other`. Each has a row per seed and a column per group.

    The variance is the sum of a part for the readers, paired and with each reader's groups kept
    together, and of a part for each model's seeds. Noise that belongs to one seed and one reader
    counts in both, so the test errs towards caution. The degrees of freedom are Satterthwaite's.
    """
    values = one.mean(axis=0) - (0 if other is None else other.mean(axis=0))
    mean = float(values.mean())
    residuals = np.bincount(clusters, values - mean)
    if (readers := len(residuals)) < 2:
        return Estimate(mean, None, 1.0)
    parts = [(readers / (readers - 1) * (residuals**2).sum() / len(values) ** 2, readers - 1)]
    for runs in (one, other):
        if runs is not None and len(runs) > 1:
            parts.append((runs.mean(axis=1).var(ddof=1) / len(runs), len(runs) - 1))
    variance = sum(part for part, _ in parts)
    # Equal models differ by rounding alone.
    if variance < 1e-24:
        return Estimate(mean, (mean, mean), 1.0 if abs(mean) < 1e-12 else 2.0 ** (1 - readers))
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    margin = float(special.stdtrit(freedom, 1 - LEVEL / 2) * variance**0.5)
    p = 2 * special.stdtr(freedom, -abs(mean) / variance**0.5)
    return Estimate(mean, (mean - margin, mean + margin), float(p))


def holm(p: Array) -> Array:
    """Adjusted so that the chance of any false finding among them is at most the level.

    >>> holm(np.array([0.04, 0.01, 0.03]))
    array([0.06, 0.03, 0.06])
    """
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def paired_tests(
    clusters: Array, values: dict[str, Array], against: str | None
) -> dict[tuple[str, str], tuple[Estimate, float]]:
    """Each pair's difference, the later model less the earlier, and its adjusted p.

    The best model is picked on the same data, so any pair could have been the one reported, and
    all are corrected for. A model to test `against`, named in advance, leaves only its own pairs.
    """
    names = list(values)
    pairs = [(one, other) for at, other in enumerate(names) for one in names[at + 1 :]]
    if against is not None:
        pairs = [(one, against) for one in names if one != against]
    found = [estimate(clusters, values[one], values[other]) for one, other in pairs]
    adjusted = holm(np.array([one.p for one in found])).tolist()
    return dict(zip(pairs, zip(found, adjusted, strict=True), strict=True))
