import numpy as np
import pytest

from broadsheet.metrics.intervals import interval, resampled_means
from broadsheet.metrics.ranking import NAMES
from broadsheet.metrics.summary import summarise, summarise_errors

TRIALS = 600


@pytest.mark.parametrize("count", [150, 2500])
def test_intervals_cover_the_truth_when_a_readers_rankings_are_alike(count):
    """Each column is one trial, with a true mean of 0. Past 1000 readers, blocks are drawn."""
    random = np.random.default_rng(0)
    readers = np.repeat(np.arange(count), random.integers(1, 8, count))
    values = random.normal(size=(count, TRIALS))[readers]
    values += random.normal(0, 0.5, values.shape)

    def coverage(readers):
        low, high = interval(resampled_means(values, readers)).T
        return np.mean((low < 0) & (high > 0))

    assert 0.92 < coverage(readers) < 0.975
    assert coverage(np.full(len(readers), -1)) < 0.8


def test_intervals_do_not_depend_on_the_readers_numbers():
    random = np.random.default_rng(0)
    readers, values = random.integers(30, size=200), random.random((200, 2))
    renumbered = random.permutation(100)[readers]
    assert np.array_equal(resampled_means(values, readers), resampled_means(values, renumbered))


def test_a_summary_counts_what_it_skips():
    values = np.repeat([[0.2], [np.nan], [0.6]], len(NAMES), axis=1)
    summary = summarise(values, np.arange(3))
    assert (summary["auc"], summary["groups"], summary["skipped"]) == (pytest.approx(0.4), 2, 1)
    assert summary["intervals"]["auc"] == pytest.approx([0.2, 0.6])
    assert summarise(values[1:2], np.arange(1))["auc"] is None


def test_rmse_lies_in_its_interval():
    rmse, (low, high) = summarise_errors(np.tile([3.0, -4.0], 50), np.arange(100))
    assert rmse == pytest.approx(12.5**0.5)
    assert 3 < low < rmse < high < 4
