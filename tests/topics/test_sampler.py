"""The sampler against posteriors that are small enough to enumerate."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, gammaln, log_expit, softmax

from broadsheet.topics.chain import Chain
from broadsheet.topics.checks import checked_counts
from broadsheet.topics.oracle import variation_distances
from broadsheet.topics.sampler import sweep
from broadsheet.topics.tilt import SECOND_ORDER, binomial_tilt, gaussian_tilt, no_tilt, taylor_tilt

COUNTS = checked_counts([[2, 1, 1], [0, 0, 0], [1, 0, 0]])
WEIGHTS = np.array([1.5, -2.0, 0.3])
Y, LIKES, VOTES = np.array([-1.0, 0, 0.8]), np.array([1, 0, 2]), np.array([6, 1, 3])


def log_joint(chain, topics, words_in_all):
    """The textbook formula, and the documents' shares."""
    words = np.concatenate([chain.assignments(d)[0] for d in range(len(chain.lengths))])
    documents = np.repeat(np.arange(len(chain.lengths)), chain.lengths)
    by_document = np.zeros((len(chain.lengths), chain.n_topics))
    by_topic = np.zeros((chain.n_topics, words_in_all))
    np.add.at(by_document, (documents, topics), 1)
    np.add.at(by_topic, (topics, words), 1)
    joint = 0
    for table, prior in (by_document, chain.alpha), (by_topic, chain.beta):
        whole = prior * table.shape[1]
        joint += (gammaln(table + prior) - gammaln(prior)).sum()
        joint -= (gammaln(table.sum(axis=1) + whole) - gammaln(whole)).sum()
    return joint, by_document / np.maximum(chain.lengths, 1)[:, None]


def visited(chain, tilt, sweeps):
    """The topics after each of many sweeps. The kernel is called directly, for speed."""
    work, totals = chain.workspace(), np.zeros(len(chain.state.absent), np.int32)
    totals[: chain.n_topics] = chain.topic_counts()
    states = np.empty((sweeps, chain.tokens), np.int64)
    for row, seed in enumerate(np.random.default_rng(1).integers(2**64, size=sweeps, dtype="u8")):
        sweep(chain.state, tilt, work, totals, (0, len(chain.lengths)), 0, seed)
        states[row] = chain.state.topics
    return states


def first_order(chain):
    residuals = sparse.csr_array(Y[:, None] * 2)
    return taylor_tilt(residuals, np.ones(2), WEIGHTS[None], chain.lengths, tolerance=np.inf)


FACTORS = {
    "plain": (lambda chain: no_tilt(), lambda x: 0),
    "linear": (first_order, lambda x: 2 * Y @ x),
    "supervised": (
        lambda chain: gaussian_tilt(Y - chain.shares() @ WEIGHTS, WEIGHTS, chain.lengths),
        lambda x: -((Y - x) ** 2).sum() / 2,
    ),
    "logistic": (
        lambda chain: binomial_tilt(LIKES, VOTES, WEIGHTS, 0.4),
        lambda x: LIKES @ log_expit(x + 0.4) + (VOTES - LIKES) @ log_expit(-x - 0.4),
    ),
}


@pytest.mark.parametrize(
    ("factor", "rare_up_to", "alpha"),
    [
        *product(FACTORS, [0, 9], [0.4]),
        ("plain", 1, 0.4),  # Rows and lists in one document.
        ("plain", 0, 2.0),  # Above V beta, where draws cannot overlap.
    ],
)
def test_long_run_frequencies_match_the_exact_posterior(factor, rare_up_to, alpha):
    make_tilt, log_likelihood = FACTORS[factor]
    chain = Chain(COUNTS, 3, alpha, 0.25, threads=1, seed=0, rare_up_to=rare_up_to)
    joints = [log_joint(chain, list(topics), 3) for topics in product(range(3), repeat=5)]
    exact = softmax([joint + log_likelihood(shares @ WEIGHTS) for joint, shares in joints])
    states = visited(chain, make_tilt(chain), 50_000) @ 3 ** np.arange(5)[::-1]
    frequencies = np.bincount(states, minlength=243) / len(states)
    # Chance alone leaves about 0.025 over these 243 states.
    assert np.abs(frequencies - exact).sum() / 2 < 0.035


@pytest.mark.parametrize("rare_up_to", [0, 9])
def test_topics_in_every_lane_and_group_get_their_share(rare_up_to):
    weights = np.random.default_rng(0).normal(size=70)
    chain = Chain(checked_counts([[2, 0]]), 70, 0.02, 0.05, 1, 0, rare_up_to)
    one = sparse.csr_array([[1.0]])
    states = visited(chain, taylor_tilt(one, np.zeros(1), weights[None], chain.lengths), 40_000)
    # Two tokens of one word: the second finds the first in both its counts.
    exact = np.outer(np.exp(weights / 2), np.exp(weights / 2))
    exact[np.diag_indices(70)] *= 1.02 / 0.02 * (1.05 / 1.1) / (0.05 / 0.1)
    exact /= exact.sum()
    assert np.mean(states[:, 0] == states[:, 1]) == pytest.approx(exact.trace(), abs=0.015)
    frequencies = np.bincount(states[:, 1], minlength=70) / len(states)
    assert np.abs(frequencies - exact.sum(axis=0)).sum() / 2 < 0.04


@pytest.mark.parametrize(
    ("threads", "n_topics", "rare_up_to"), [(1, 5, 0), (3, 40, 60), (7, 70, 45)]
)
def test_counts_and_likelihood_follow_the_tokens(threads, n_topics, rare_up_to):
    random = np.random.default_rng(0)
    dense = random.poisson(np.linspace(0, 2, 30), (50, 30)) * (random.random((50, 1)) < 0.9)
    chain = Chain(checked_counts(dense), n_topics, 0.1, 0.02, threads, 0, rare_up_to)
    chain.sweep(5)
    by_word = np.zeros((30, n_topics))
    for document, row in enumerate(dense):
        words, topics = chain.assignments(document)
        assert np.array_equal(np.bincount(words, minlength=30), row)
        np.add.at(by_word, (words, topics), 1)
    assert np.array_equal(chain.word_counts(), by_word)
    assert np.array_equal(chain.topic_counts(), by_word.sum(axis=0))
    joint, _ = log_joint(chain, chain.state.topics, 30)
    assert chain.log_likelihood() == pytest.approx(joint / dense.sum())


def distance_from_exact(tokens, ratings, **options):
    """Ratings drawn from the model, given the chain's own topics."""
    random, items, readers, topics = np.random.default_rng(0), 40, 400, 8
    chain = Chain(
        checked_counts(random.multinomial(tokens, [1 / 60] * 60, items)), topics, 0.5, 0.5, 1, 0
    )
    chain.sweep(20)
    weights = random.normal(size=topics) + random.normal(size=(readers, topics))
    who = np.concatenate([random.permutation(readers)[:ratings] for _ in range(items)])
    logits = random.normal(size=len(who))
    topical = (np.repeat(chain.shares(), ratings, axis=0) * weights[who]).sum(axis=1)
    liked = (random.random(len(who)) < expit(logits + topical)).astype(float)
    liked = sparse.csr_array((liked, who, np.arange(items + 1) * ratings), (items, readers))
    return variation_distances(chain, liked, logits, weights, np.arange(items), **options).mean()


@pytest.mark.parametrize(
    ("tokens", "ratings"), [(100, 10), (60, 300), (20, 10), (8, 100), (3, 400)]
)
def test_fast_conditional_is_close_to_the_exact_one(tokens, ratings):
    assert distance_from_exact(tokens, ratings) < 0.05


def test_first_order_alone_fails_on_short_texts_with_many_ratings():
    assert distance_from_exact(8, 400, tolerance=np.inf) > 0.1


def test_a_respondents_mean_weight_does_not_force_the_second_order():
    one, lengths = sparse.csr_array([[1.0]]), np.array([4])
    assert taylor_tilt(one, np.ones(1), np.full((1, 3), 50.0), lengths).kind[0] != SECOND_ORDER
    assert taylor_tilt(one, np.ones(1), np.array([[0, 0, 50.0]]), lengths).kind[0] == SECOND_ORDER
