"""SVD-LDA's exact conditional, which goes through all of an item's ratings for every topic.

It is far too slow to train with, and is kept to check the sampler's factors against.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, softmax

from broadsheet.arrays import Array
from broadsheet.topics.chain import Chain
from broadsheet.topics.tilt import SECOND_ORDER, TOLERANCE, follow, set_factors, taylor_tilt


def exact_log_factors(
    counts: Array, share: float, liked: Array, logits: Array, weights: Array
) -> Array:
    """The log likelihood of an item's ratings with one more token in each topic.

    Args:
        counts: The item's other tokens in each topic.
        share: One token's share of the item.
        liked: For each rating, 1 or 0.
        logits: For each rating, its logit apart from the topics.
        weights: For each rating, its reader's topic weights.
    """
    with_token = (logits + weights @ counts * share)[:, None] + weights * share
    return np.asarray(log_expit((2 * liked - 1)[:, None] * with_token).sum(axis=0))


def variation_distances(
    chain: Chain,
    liked: sparse.csr_array,
    logits: Array,
    weights: Array,
    documents: Array,
    tolerance: float = TOLERANCE,
) -> Array:
    """For each document, the mean total variation between the fast and the exact conditionals.

    They are compared after a sweep, when the factors are at their most out of date.

    Args:
        liked: Items by readers, with an explicit 0 for a dislike.
        logits: In the order of `liked.data`, apart from the topics.
        weights: Readers by topics.
    """
    items = np.repeat(np.arange(liked.shape[0]), np.diff(liked.indptr))
    chances = expit(logits + np.einsum("rt,rt->r", chain.shares()[items], weights[liked.indices]))
    residuals = sparse.csr_array((liked.data - chances, liked.indices, liked.indptr), liked.shape)
    tilt = taylor_tilt(residuals, chances * (1 - chances), weights, chain.lengths, tolerance)
    chain.sweep(1, tilt)
    by_document, by_word, work = chain.document_counts(), chain.word_counts(), chain.workspace()
    distances = np.zeros(len(documents))
    for place, document in enumerate(documents.tolist()):
        ratings = slice(liked.indptr[document], liked.indptr[document + 1])
        given = liked.data[ratings], logits[ratings], weights[liked.indices[ratings]]
        share, moves = 1 / chain.lengths[document], tilt.kind[document] == SECOND_ORDER
        work.known[:] = False
        for word, topic in zip(*chain.assignments(document), strict=True):
            own = np.arange(chain.n_topics) == topic
            others, totals = by_document[document] - own, chain.topic_counts() - own
            plain = (others + chain.alpha) * (by_word[word] - own + chain.beta)
            plain /= totals + chain.beta * len(by_word)
            exact = softmax(np.log(plain) + exact_log_factors(others, share, *given))
            follow(tilt, work, document, topic, -share * moves)
            set_factors(tilt, work, document, share, chain.state.absent)
            follow(tilt, work, document, topic, share * moves)
            fast = plain * work.factors[: chain.n_topics]
            distances[place] += np.abs(fast / fast.sum() - exact).sum() / 2 * share
    return distances
