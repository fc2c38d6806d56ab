"""How good a set of topics is, whichever model found it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array, owners
from broadsheet.errors import BroadsheetError

_ENTRIES_AT_ONCE = 2**22
# A sparse model can give a word no probability at all.
_LEAST_PROBABILITY = 1e-12


def top_words(topics: Array, count: int) -> list[Array]:
    """Each topic's likeliest words, best first. An emptied topic has none.

    Words that share the topic's lowest probability owe it to the prior alone, and are left out.
    """
    tops = []
    for topic in topics:
        floor, least = (
            (topic.min(), np.partition(topic, -count)[-count]) if len(topic) > count else (0, 0)
        )
        likely = np.flatnonzero((topic >= least) & (topic > floor))
        tops.append(likely[np.argsort(-topic[likely], kind="stable")[:count]])
    return tops


def npmi(topics: Array, counts: sparse.csr_array, count: int = 10) -> Array:
    """Each topic's coherence: the mean NPMI of the pairs of its top words, over documents.

    A pair scores 1 if its words only appear together, 0 if they are independent, and -1 if they
    never meet, as when one is missing from `counts`. A topic with no pair scores -1.
    """
    present = sparse.csc_array(counts > 0, dtype=np.float64)
    scores = np.full(len(topics), -1.0)
    for topic, words in enumerate(top_words(topics, count)):
        if len(words) > 1 and present.nnz:
            columns = present[:, words]
            joint = (columns.T @ columns).toarray() / counts.shape[0]
            first, second = np.triu_indices(len(words), 1)
            both, alone = joint[first, second], joint.diagonal()
            with np.errstate(divide="ignore", invalid="ignore"):
                pairs = np.log(both / (alone[first] * alone[second])) / -np.log(both)
            scores[topic] = np.select([both == 0, both == 1], [-1, 1], pairs).mean()
    return scores


def completion_perplexity(
    topics: Array, counts: sparse.csr_array, infer: Callable[[sparse.csr_array], Array]
) -> float:
    """The perplexity of a random half of the tokens, given shares inferred from the rest."""
    # Halving each word's count instead would tell inference which words are hidden.
    hidden = np.random.default_rng(0).binomial(counts.data, 0.5)
    if not hidden.any():
        raise BroadsheetError("The documents hold too few known words to measure perplexity.")
    seen = sparse.csr_array((counts.data - hidden, counts.indices, counts.indptr), counts.shape)
    shares, documents, by_word = infer(seen), owners(counts.indptr), topics.T.copy()
    step, log_likelihood = _ENTRIES_AT_ONCE // len(topics), 0.0
    for start in range(0, len(hidden), step):
        part = slice(start, start + step)
        chances = np.einsum("et,et->e", shares[documents[part]], by_word[counts.indices[part]])
        log_likelihood += hidden[part] @ np.log(np.maximum(chances, _LEAST_PROBABILITY))
    return float(np.exp(-log_likelihood / hidden.sum()))
