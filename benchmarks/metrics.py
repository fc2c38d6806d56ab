"""The ranking metrics against the loop with which news libraries compute them.

    python benchmarks/metrics.py --impressions 5000

The peer calls scikit-learn's `roc_auc_score` for each impression, and computes MRR, nDCG@5 and
nDCG@10 in NumPy, which is much faster than `ndcg_score`. Broadsheet computes all its ten metrics.
Labels and scores are simulated, with about MIND's list lengths and click rate.
"""

import argparse
from functools import partial

import numpy as np
import sklearn
from sklearn.metrics import roc_auc_score
from tools import median_seconds, timed

from broadsheet.arrays import offsets_of
from broadsheet.metrics.ranking import NAMES, per_group

COMPARED = ("auc", "mrr", "ndcg@5", "ndcg@10")


def simulated(impressions: int, candidates: int):
    random = np.random.default_rng(0)
    offsets = offsets_of(1 + random.geometric(1 / (candidates - 1), impressions))
    labels = (random.random(offsets[-1]) < 0.015).astype(np.int8)
    labels[offsets[:-1]], labels[offsets[:-1] + 1] = 1, 0
    return labels, random.normal(size=len(labels)) + 0.6 * labels, offsets


def with_loop(labels, scores, offsets):
    discounts = 1 / np.log2(np.arange(2, 12))
    rows = []
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for label, score in zip(
            np.split(labels, offsets[1:-1]), np.split(scores, offsets[1:-1]), strict=True
        ):
            ranks = np.flatnonzero(label[np.argsort(-score)])
            gains = [
                discounts[ranks[ranks < k]].sum() / discounts[: min(k, len(ranks))].sum()
                for k in (5, 10)
            ]
            rows.append([roc_auc_score(label, score), np.mean(1 / (ranks + 1)), *gains])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--impressions", type=int, default=5000)
    parser.add_argument("--candidates", type=int, nargs="+", default=[11, 37, 300])
    arguments = parser.parse_args()
    for job in (per_group, with_loop):
        job(*simulated(10, 5))
    for candidates in arguments.candidates:
        data = simulated(arguments.impressions, candidates)
        ours, (theirs, their_seconds) = per_group(*data), timed(with_loop, *data)
        our_seconds = median_seconds({"ours": partial(per_group, *data)}, 1, 5)["ours"]
        gap = np.abs(ours[:, [NAMES.index(name) for name in COMPARED]] - theirs).max()
        print(
            f"{candidates:4} candidates: {1000 * our_seconds:.1f} ms against {their_seconds:.2f} s,"
            f" {their_seconds / our_seconds:.0f}x; largest difference {gap:.0e}"
        )


if __name__ == "__main__":
    main()
