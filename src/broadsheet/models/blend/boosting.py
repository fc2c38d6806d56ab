"""Growing a forest with LightGBM, on top of the best part's score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from broadsheet.arrays import Array, offsets_of, segment_sums
from broadsheet.metrics.ranking import mean_auc
from broadsheet.models.blend import features
from broadsheet.models.blend.config import BlendConfig
from broadsheet.models.blend.forest import Forest
from broadsheet.signals import article, reader

SIGNAL_GROUPS = {
    "counts": article.COUNT_NAMES,
    "ages": article.AGE_NAMES,
    "exposures": reader.EXPOSURE_NAMES,
    "categories": tuple(name for name in features.SIGNAL_NAMES if "category" in name),
    "likeness": features.LIKENESS_NAMES,
}
# More of these never lowers a score, which a small log could not learn for itself.
_RISING = ("caum", "svd-lda", "taste_mean", "taste_recent", "category_liking", "lift", "click_rate")
_LONGEST_GROUP = 1000
_TREES_PER_CHECK, _CHECKS_WITHOUT_GAIN = 10, 4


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
    unused: tuple[str, ...] = ()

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
        clicks = segment_sums(sample.label == 1, sample.groups)
        contests = int(((clicks > 0) & (clicks < np.diff(sample.groups))).sum())
        if not trees or contests < 10:
            return Forest("", len(names))
        parameters = self._parameters(names, int(clicks.sum()))
        cuts = sample.groups
        long = np.flatnonzero(np.diff(cuts) > _LONGEST_GROUP)
        cuts = np.unique(
            np.concatenate(
                [cuts, *(np.arange(cuts[at], cuts[at + 1], _LONGEST_GROUP) for at in long)]
            )
        )
        data = lightgbm.Dataset(
            sample.table,
            sample.label,
            group=np.diff(cuts),
            init_score=self.start(sample.table),
            params=parameters,
        )
        booster = lightgbm.Booster(parameters, data)
        scores = None if judge is None else self.start(judge.table).astype(np.float64)
        best = np.nan if judge is None or scores is None else judge.auc(scores)
        kept = grown = 0
        while grown < trees and grown - kept < _TREES_PER_CHECK * _CHECKS_WITHOUT_GAIN:
            for _ in range(min(_TREES_PER_CHECK, trees - grown)):
                booster.update()
            added = booster.current_iteration() - grown
            if added <= 0:
                break
            if judge is not None and scores is not None and not np.isnan(best):
                scores += booster.predict(judge.table, grown, added, raw_score=True)
                auc = judge.auc(scores)
                best, kept = (auc, grown + added) if auc > best else (best, kept)
            else:
                kept = grown + added
            grown += added
        return Forest(booster.model_to_string(kept) if kept else "", len(names))

    def _parameters(self, names: Sequence[str], clicks: int) -> dict[str, Any]:
        barred = {*self.unused, *(n for group in self.config.without for n in SIGNAL_GROUPS[group])}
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
            "monotone_constraints": [int(name.startswith(_RISING)) for name in names],
            "feature_contri": [float(name.partition(":")[0] not in barred) for name in names],
            "seed": self.config.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
