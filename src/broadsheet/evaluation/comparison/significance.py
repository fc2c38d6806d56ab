"""Whether two models differ by more than other readers and other seeds would explain."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from broadsheet.arrays import Array

LEVEL = 0.05
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # 95%; None with fewer than two readers
    p: float  # two-sided, against a true value of 0


class Means:
    """Models' results, each with a row per seed and a column per group of the given readers.

    A variance has a part for the readers, whose groups are kept together, and a part for each
    model's seeds. The degrees of freedom are Satterthwaite's. A few seeds often agree by luck,
    which among many pairs would give many false findings. So a model that
    varies at all is taken to vary no less than the median such model, and the degrees of freedom
    take the seeds' variance at its 75% upper bound.
    """

    def __init__(self, readers: Array, values: dict[str, Array]) -> None:
        # A reader of -1 is a different one in every row.
        apart = np.where(readers < 0, -1 - np.arange(len(readers)), readers)
        distinct, self._reader = np.unique(apart, return_inverse=True)
        self.readers = len(distinct)
        self._groups = {name: runs.mean(axis=0) for name, runs in values.items()}
        seeds = {name: runs.mean(axis=1) for name, runs in values.items()}
        varying = {name: one for name, one in seeds.items() if np.ptp(one) > _ROUNDING}
        self._seed_parts: dict[str, tuple[float, int]] = {}
        self._caution = 1.0
        if varying:
            usual = np.median([one.var(ddof=1) for one in varying.values()])
            for name, one in varying.items():
                self._seed_parts[name] = max(one.var(ddof=1), usual) / len(one), len(one) - 1
            freedom = sum(len(one) - 1 for one in varying.values())
            self._caution = freedom / special.chdtri(freedom, 0.75)

    def estimate(self, model: str, less: str | None = None) -> Estimate:
        """One model's mean, or its paired difference from another's."""
        values = self._groups[model] - (0 if less is None else self._groups[less])
        mean, readers = float(values.mean()), self.readers
        if readers < 2:
            return Estimate(mean, None, 1.0)
        residuals = np.bincount(self._reader, values - mean)
        of_readers = readers / (readers - 1) * (residuals**2).sum() / len(values) ** 2
        of_seeds = [self._seed_parts[name] for name in (model, less) if name in self._seed_parts]
        error = float(of_readers + sum(part for part, _ in of_seeds)) ** 0.5
        if error < _ROUNDING:
            # Every reader sees the same difference, which leaves a sign test.
            p = 1.0 if abs(mean) < _ROUNDING else 2.0 ** (1 - readers)
            return Estimate(mean, (mean, mean), p)
        parts = [(of_readers, readers - 1), *((v * self._caution, n) for v, n in of_seeds)]
        freedom = sum(part for part, _ in parts) ** 2 / sum(part**2 / n for part, n in parts)
        margin = float(special.stdtrit(freedom, 1 - LEVEL / 2) * error)
        p = float(2 * special.stdtr(freedom, -abs(mean) / error))
        return Estimate(mean, (mean - margin, mean + margin), p)

    def ranked(self) -> list[str]:
        return sorted(self._groups, key=lambda name: -self._groups[name].mean())

    def tests(self, against: str | None = None) -> dict[tuple[str, str], tuple[Estimate, float]]:
        """Each pair's difference, the worse model less the better, and its adjusted p.

        The best is picked on the same data, so any pair could have been the one reported, and all
        are corrected for. A model to test `against`, named in advance, leaves only its own pairs.
        """
        names = self.ranked()
        pairs = [(one, other) for at, other in enumerate(names) for one in names[at + 1 :]]
        if against is not None:
            pairs = [(one, against) for one in names if one != against]
        found = [self.estimate(*pair) for pair in pairs]
        adjusted = holm(np.array([one.p for one in found])).tolist()
        return dict(zip(pairs, zip(found, adjusted, strict=True), strict=True))


def holm(p: Array) -> Array:
    """Adjusted so that the chance of any false finding among them is at most the level.

    >>> holm(np.array([0.04, 0.01, 0.03]))
    array([0.06, 0.03, 0.06])
    """
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
