"""Growing a forest with LightGBM, on top of the best part's score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from broadsheet.arrays import Array, offsets_of, segment_sums
from broadsheet.metrics.ranking import mean_auc
from broadsheet.models.blend import features
from broadsheet.models.blend.config import BlendConfig
from broadsheet.models.blend.forest import Forest
from broadsheet.signals import article, reader

if TYPE_CHECKING:
    import lightgbm

SIGNAL_GROUPS = {
    "counts": article.COUNT_NAMES,
    "ages": article.AGE_NAMES,
    "exposures": reader.EXPOSURE_NAMES,
    "categories": tuple(name for name in features.SIGNAL_NAMES if "category" in name),
    "likeness": features.LIKENESS_NAMES,
}
# More of these never lowers a score, which a small log could not learn for itself.
_RISING = ("caum", "svd-lda", "taste_mean", "taste_recent", "category_liking", "lift", "click_rate")
# In a feed, being read must never count against an article.
_RISING_IN_FEEDS = (*_RISING, "click_share", "view_share", "chance_share", "clicks", "views")
_FALLING_IN_FEEDS = ("since_click", "since_view", "since_first_click")
_LONGEST_GROUP = 1000
_USUAL_TREES, _TREES_PER_CHECK, _TREES_WITHOUT_GAIN = 120, 10, 40


@dataclass(frozen=True)
class Sample:
    table: Array
    label: Array
    groups: Array  # offsets

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(
            np.concatenate([sample.table for sample in samples]),
            np.concatenate([sample.label for sample in samples]),
            offsets_of(np.concatenate([np.diff(sample.groups) for sample in samples])),
        )

    @property
    def contests(self) -> int:
        """How many groups have both labels."""
        clicks = segment_sums(self.label == 1, self.groups)
        return int(np.count_nonzero((clicks > 0) & (clicks < np.diff(self.groups))))

    def only(self, rows: Array) -> "Sample":
        return Sample(
            self.table[rows], self.label[rows], offsets_of(segment_sums(rows, self.groups))
        )

    def first(self, rows: int) -> "Sample":
        groups = self.groups[: np.searchsorted(self.groups, rows) + 1]
        return Sample(self.table[: groups[-1]], self.label[: groups[-1]], groups)

    def auc(self, scores: Array) -> float:
        return mean_auc(self.label, scores, self.groups)


@dataclass(frozen=True)
class Booster:
    config: BlendConfig
    anchor: str | None  # the part whose score the trees add to
    unused: tuple[str, ...]
    # The loss in AUC that is put down to noise, times the root of the number of groups.
    patience: float = 0.25
    for_feeds: bool = False

    def start(self, table: Array) -> Array:
        if self.anchor is None:
            return np.zeros(len(table), np.float32)
        return table[:, features.NAMES.index(self.anchor)]

    def auc(self, forest: Forest, sample: Sample) -> float:
        return sample.auc(self.start(sample.table) + forest.score(sample.table))

    def grow(self, sample: Sample, trees: int, judge: Sample | None = None) -> Forest:
        """`trees` trees, or as many of them as do best on `judge`, which may be none."""
        import lightgbm

        names = features.LIST_NAMES[: sample.table.shape[1]]
        if not trees or sample.contests < 10:
            return Forest("", len(names))
        parameters = self._parameters(names, int(np.count_nonzero(sample.label == 1)))
        # LightGBM refuses very long groups, and takes time for each pair within one.
        sizes = np.diff(sample.groups)
        place = np.arange(len(sample.label)) - np.repeat(sample.groups[:-1], sizes)
        groups = np.diff(np.flatnonzero(place % _LONGEST_GROUP == 0), append=len(place))
        start = self.start(sample.table)
        data = lightgbm.Dataset(
            sample.table, sample.label, group=groups, init_score=start, params=parameters
        )
        booster = lightgbm.Booster(parameters, data)
        if judge is None or not judge.contests:
            trees = trees if judge is None else min(trees, _USUAL_TREES)
            for _ in range(trees):
                booster.update()
        else:
            trees = self._grow_while_gaining(booster, trees, judge)
        return Forest(booster.model_to_string(trees) if trees else "", len(names))

    def _grow_while_gaining(self, booster: "lightgbm.Booster", most: int, judge: Sample) -> int:
        """A small slice is noisy, so it must show real harm to stop short of the usual number."""
        scores = self.start(judge.table).astype(np.float64)
        aucs, noise = {0: judge.auc(scores)}, self.patience / judge.contests**0.5
        grown = best = 0
        while grown < most and (grown < _USUAL_TREES or grown - best < _TREES_WITHOUT_GAIN):
            for _ in range(min(_TREES_PER_CHECK, most - grown)):
                booster.update()
            if not (added := booster.current_iteration() - grown):
                break
            scores += booster.predict(judge.table, grown, added, raw_score=True)
            aucs[grown := grown + added] = judge.auc(scores)
            best = max(aucs, key=aucs.__getitem__)
        harmless = (n for n, auc in aucs.items() if n <= _USUAL_TREES and auc > aucs[best] - noise)
        return max([best, *harmless])

    def _parameters(self, names: Sequence[str], clicks: int) -> dict[str, Any]:
        barred = {*self.unused, *(n for group in self.config.without for n in SIGNAL_GROUPS[group])}
        rising, falling = (_RISING_IN_FEEDS, _FALLING_IN_FEEDS) if self.for_feeds else (_RISING, ())
        return {
            "objective": "lambdarank",
            "lambdarank_truncation_level": 100,
            "lambdarank_norm": False,
            "learning_rate": self.config.learning_rate * (1 if clicks > 15_000 else 0.6),
            "num_leaves": 31 if clicks > 15_000 else 15 if clicks > 2000 else 7,
            "max_depth": 7,
            "min_data_in_leaf": int(np.clip(clicks // 20, 20, 200)),
            "lambda_l2": 10,
            "feature_fraction": 0.3,
            "max_bin": 63,
            "use_missing": False,
            "feature_pre_filter": False,
            "bin_construct_sample_cnt": 50_000,
            "monotone_constraints": [
                name.startswith(rising) - name.startswith(falling) for name in names
            ],
            "feature_contri": [float(name.partition(":")[0] not in barred) for name in names],
            "seed": self.config.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
