"""Ranking metrics per group. Tied scores get the expected value over all their orders."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel

NAMES = ("auc", "mrr", "mrr_first", "ndcg@5", "ndcg@10", "ndcg", "map", "wta", "top3", "top5")


def per_group(labels: Array, scores: Array, offsets: Array) -> Array:
    """One row per group and one column per name; NaN for a group with one label value.

    >>> per_group(np.array([1, 1, 0]), np.array([3.0, 2.0, 1.0]), np.array([0, 3]))[0, :3]
    array([1.  , 0.75, 1.  ])
    """
    if not np.isfinite(scores).all():
        raise FloatingPointError("a score is NaN or infinite")
    if not len(labels) == len(scores) == offsets[-1]:
        raise ValueError("labels, scores and offsets differ in length")
    return _per_group(labels.astype(np.int8), scores.astype(np.float64), offsets.astype(np.int64))


def mean_auc(labels: Array, scores: Array, offsets: Array) -> float:
    """NaN if no group has both labels."""
    values = per_group(labels, scores, offsets)[:, 0]
    return float(np.nanmean(values)) if not np.isnan(values).all() else float("nan")


@kernel()
def _per_group(labels: Array, scores: Array, offsets: Array) -> Array:
    result = np.full((len(offsets) - 1, len(NAMES)), np.nan)
    for group in range(len(offsets) - 1):
        label = labels[offsets[group] : offsets[group + 1]]
        score = scores[offsets[group] : offsets[group + 1]]
        size, clicks = len(label), np.sum(label == 1)
        if 0 < clicks < size:
            _measure(label, score, clicks, result[group])
    return result


@kernel()
def _measure(label: Array, score: Array, clicks: int, out: Array) -> None:
    size, order = len(label), np.argsort(-score)
    pairs = reciprocal = first = precision = 0.0
    gain, ideal, top = np.zeros(3), np.zeros(3), np.zeros(3)
    begin = above = 0
    while begin < size:
        end = hits = 0
        for end in range(begin, size + 1):
            if end == size or score[order[end]] != score[order[begin]]:
                break
            hits += label[order[end]] == 1
        tied = end - begin
        pairs += hits * ((size - end) - (clicks - above - hits) + (tied - hits) / 2)
        share, none_yet = hits / tied, 1.0
        for step in range(tied if hits else 0):
            rank = begin + step + 1
            reciprocal += share / rank
            others = step * (hits - 1) / (tied - 1) if tied > 1 else 0.0
            precision += share * (above + 1 + others) / rank
            if above == 0:
                chance = min(hits / (tied - step), 1.0)
                first += none_yet * chance / rank
                none_yet *= 1 - chance
            for at, (depth, cut) in enumerate(((5, 1), (10, 3), (size, 5))):
                gain[at] += share / np.log2(rank + 1) if rank <= depth else 0.0
                top[at] += share / min(cut, size) if rank <= cut else 0.0
        begin, above = end, above + hits
    for rank in range(1, clicks + 1):
        for at, depth in enumerate((5, 10, size)):
            ideal[at] += 1 / np.log2(rank + 1) if rank <= depth else 0.0
    out[0], out[1], out[2] = pairs / (clicks * (size - clicks)), reciprocal / clicks, first
    out[6] = precision / clicks
    for at in range(3):
        out[3 + at], out[7 + at] = gain[at] / ideal[at], top[at]
