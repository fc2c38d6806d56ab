from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

from broadsheet.arrays import offsets_of
from broadsheet.metrics.ranking import NAMES, mean_auc, per_group


def measured(labels, scores):
    row = per_group(np.array(labels), np.array(scores, float), np.array([0, len(labels)]))[0]
    return dict(zip(NAMES, row, strict=True))


def by_definition(ranked):
    """Every metric of labels that are already in order, best first."""
    ranks = [rank for rank, label in enumerate(ranked, 1) if label]
    clicks, size = len(ranks), len(ranked)

    def ndcg(depth):
        gain = sum(1 / np.log2(rank + 1) for rank in ranks if rank <= depth)
        return gain / sum(1 / np.log2(rank + 1) for rank in range(1, min(clicks, depth) + 1))

    return {
        "auc": sum(ranked[rank:].count(0) for rank in ranks) / (clicks * (size - clicks)),
        "mrr": sum(1 / rank for rank in ranks) / clicks,
        "mrr_first": 1 / ranks[0],
        "ndcg@5": ndcg(5),
        "ndcg@10": ndcg(10),
        "ndcg": ndcg(size),
        "map": sum(hits / rank for hits, rank in enumerate(ranks, 1)) / clicks,
        **{name: np.mean(ranked[:k]) for name, k in (("wta", 1), ("top3", 3), ("top5", 5))},
    }


def group(random, size):
    labels = (random.random(size) < random.uniform(0.1, 0.7)).astype(int)
    labels[random.permutation(size)[:2]] = 0, 1
    return labels


@pytest.mark.parametrize("tied", [False, True])
def test_agrees_with_scikit_learn(tied):
    random = np.random.default_rng(0)
    labels = [group(random, size) for size in random.integers(2, 60, 40)]
    scores = [random.normal(size=len(one)).round(0 if tied else 12) for one in labels]
    offsets = offsets_of(np.array(list(map(len, labels))))
    values = per_group(np.concatenate(labels), np.concatenate(scores), offsets)
    for row, label, score in zip(values, labels, scores, strict=True):
        expected = {
            "auc": roc_auc_score(label, score),
            "ndcg": ndcg_score([label], [score]),
            **{f"ndcg@{k}": ndcg_score([label], [score], k=k) for k in (5, 10)},
        }
        # scikit-learn takes a tie as one threshold, which is not the mean over its orders.
        if not tied:
            expected["map"] = average_precision_score(label, score)
        assert_allclose([row[NAMES.index(name)] for name in expected], list(expected.values()))


def test_ties_get_the_mean_over_all_their_orders():
    random = np.random.default_rng(1)
    for _ in range(60):
        sizes = random.integers(1, 5, random.integers(2, 6))
        labels = group(random, sizes.sum())
        ties = np.split(labels, np.cumsum(sizes)[:-1])
        # Each arrangement of a tie's labels stands for equally many orders.
        orders = product(*(set(permutations(tie.tolist())) for tie in ties))
        every = [by_definition([label for tie in order for label in tie]) for order in orders]
        shuffle = random.permutation(len(labels))
        scores = -np.repeat(np.arange(len(sizes)), sizes)
        expected = {name: np.mean([one[name] for one in every]) for name in NAMES}
        assert measured(labels[shuffle], scores[shuffle]) == pytest.approx(expected)


def test_mrr_is_the_mean_over_all_clicks():
    values = measured([1, 1, 0], [3, 2, 1])
    assert (values["mrr"], values["mrr_first"], values["ndcg"]) == (0.75, 1, 1)


def test_a_constant_score_gains_nothing_from_the_order_of_the_file():
    assert measured([1, 0, 0, 0], [0.0, -0.0, 0, 0]) == measured([0, 0, 0, 1], [7] * 4)
    assert measured([1, 0, 0, 0], [7] * 4)["auc"] == 0.5


def test_groups_with_one_label_are_skipped():
    labels, offsets = np.array([1, 1, 0, 0, 0, 1]), np.array([0, 2, 2, 4, 6])
    values = per_group(labels, np.arange(6.0), offsets)
    assert np.isnan(values).all(axis=1).tolist() == [True, True, True, False]
    assert mean_auc(labels, np.arange(6.0), offsets) == 1
    assert np.isnan(mean_auc(labels[:2], np.zeros(2), offsets[:2]))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_score_that_is_no_number_is_refused(bad):
    with pytest.raises(FloatingPointError):
        measured([1, 0], [bad, 0])
