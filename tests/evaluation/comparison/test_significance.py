import numpy as np
import pytest
from scipy import stats

from broadsheet.evaluation.comparison.significance import LEVEL, Means, holm

READERS = np.repeat(np.arange(40), 5)


def planted(random, models, seeds, of_seeds, of_readers=0.1, lead=0.0):
    """Models that are equal but for the first one's lead. All find the same rankings hard."""
    hard = random.normal(0, 0.3, len(READERS))
    values = {
        str(model): hard
        + lead * (model == 0)
        + random.normal(0, of_readers, 40)[READERS]
        + random.normal(0, of_seeds, (seeds, 1))
        + random.normal(0, 0.02, (seeds, len(READERS)))
        for model in range(models)
    }
    return Means(READERS, values)


def findings(trials, **world):
    random = np.random.default_rng(0)
    tests = (planted(random, **world).tests() for _ in range(trials))
    return np.mean([any(p < LEVEL for _, p in one.values()) for one in tests])


@pytest.mark.parametrize(
    ("models", "seeds", "of_seeds"), [(2, 1, 0), (2, 5, 0.1), (2, 3, 0.03), (8, 5, 0), (8, 2, 0.06)]
)
def test_equal_models_are_rarely_called_different(models, seeds, of_seeds):
    assert findings(250, models=models, seeds=seeds, of_seeds=of_seeds) < 0.08


def test_a_real_lead_is_found_though_rankings_vary_far_more():
    assert findings(100, models=4, seeds=5, of_seeds=0.005, of_readers=0.03, lead=0.04) > 0.9


def test_with_one_seed_and_one_ranking_a_reader_it_is_the_paired_t_test():
    one, other = np.random.default_rng(0).random((2, 1, 30))
    found = Means(np.full(30, -1), {"a": one, "b": other}).estimate("a", "b")
    expected = stats.ttest_rel(one[0], other[0])
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_repeating_a_readers_ranking_adds_no_evidence():
    values = dict(zip("ab", np.random.default_rng(0).random((2, 3, 40)), strict=True))
    repeated = Means(READERS, {name: runs[:, READERS] for name, runs in values.items()})
    once = Means(np.arange(40), values)
    assert repeated.estimate("a", "b").p == pytest.approx(once.estimate("a", "b").p)


def test_identical_models_and_a_lone_reader_show_nothing():
    values = np.random.default_rng(0).random((1, 200))
    assert Means(READERS, {"a": values, "b": values}).estimate("a", "b").p == 1
    assert Means(READERS * 0, {"a": values, "b": values + 1}).estimate("a", "b").p == 1


def test_only_a_reference_named_in_advance_spares_the_other_pairs():
    means = planted(np.random.default_rng(0), 4, 3, 0.01, lead=0.1)
    for against, pairs in ((None, 6), ("1", 3)):
        found, adjusted = min(means.tests(against).values(), key=lambda test: test[0].p)
        assert adjusted == pytest.approx(pairs * found.p)


def test_holm_by_hand():
    assert holm(np.array([0.6, 0.01, 0.011, 0.7])) == pytest.approx([1, 0.04, 0.04, 1])
