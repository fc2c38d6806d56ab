"""Topic shares of new documents, for fixed topics."""

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.topics.lanes import LANES, aligned, load, loop, maximum, spread, store, total
from broadsheet.topics.threads import even_cuts, team

PASSES = 20


def expected_counts(
    counts: sparse.csr_array, topics: Array, alpha: float, threads: int = 1
) -> Array:
    """Documents by padded topics: the expected tokens in each, by collapsed variational Bayes.

    This is the Gibbs update with each draw replaced by its mean (CVB0). It uses no random
    numbers, so a document's result depends on that document alone.

    Args:
        counts: From `checked_counts`.
        topics: Words by topics, `widened`: each word's probability.
    """
    expected, cuts = aligned(counts.shape[0], topics.shape[1]), even_cuts(counts.indptr, threads)
    longest = int(np.diff(counts.indptr).max(initial=0))

    def work(thread: int) -> None:
        beliefs = aligned(longest + 1, topics.shape[1])
        documents = int(cuts[thread]), int(cuts[thread + 1])
        parts = counts.indptr, counts.indices, counts.data
        _infer(*parts, topics, float(alpha), documents, beliefs, expected)

    with team(threads) as run:
        run(work)
    return expected


def normalised(rows: Array) -> Array:
    """Rows that sum to 1. A row of zeros becomes uniform."""
    sums = rows.sum(axis=1, keepdims=True)
    uniform = np.full_like(rows, 1 / max(rows.shape[1], 1))
    return np.asarray(np.divide(rows, sums, out=uniform, where=sums > 0))


@loop
def _infer(
    offsets: Array,
    words: Array,
    counts: Array,
    topics: Array,
    alpha: float,
    documents: tuple[int, int],
    beliefs: Array,
    expected: Array,
) -> None:
    width = topics.shape[1]
    for document in range(*documents):
        first, here = offsets[document], document * width
        for at in range(0, (offsets[document + 1] - first + 1) * width, LANES):
            store(beliefs, at, 0)
        for _ in range(PASSES):
            for entry in range(first, offsets[document + 1]):
                # Row 0 of the beliefs is scratch.
                own, word, sums = (entry - first + 1) * width, words[entry] * width, spread(0)
                for at in range(0, width, LANES):
                    others = maximum(load(expected, here + at) - load(beliefs, own + at), 0)
                    weight = (others + alpha) * load(topics, word + at)
                    store(beliefs, at, weight)
                    sums += weight
                scale = 1 / total(sums)
                for at in range(0, width, LANES):
                    belief = load(beliefs, at) * scale
                    change = (belief - load(beliefs, own + at)) * counts[entry]
                    store(expected, here + at, maximum(load(expected, here + at) + change, 0))
                    store(beliefs, own + at, belief)
