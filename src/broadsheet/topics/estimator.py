"""What every topic estimator shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from broadsheet import limits
from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.topics import quality
from broadsheet.topics.checks import check_whole, checked_counts
from broadsheet.topics.inference import normalised
from broadsheet.topics.threads import thread_count


class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A model of word counts, which are a matrix of documents by words, sparse or dense.

    Attributes:
        components_: Topics by words. Each row holds probabilities and sums to 1, or to 0 for a
            topic that a regulariser has emptied.
        document_topics_: The training documents' topic shares.
        empty_topics_: Which topics hold no tokens.
        log_likelihood_: Per token, at the end of training.
        history_: Pairs of an iteration and the log likelihood after it.
    """

    n_topics: int
    threads: int | None
    seed: int | None
    components_: Array
    document_topics_: Array
    empty_topics_: Array
    log_likelihood_: float
    history_: list[tuple[int, float]]

    def transform(self, counts: Any) -> Array:
        """Each document's topic shares, which sum to 1. An empty document gets the prior."""
        counts = self._new_counts(counts)
        weights = self._infer(counts, thread_count(self.threads, counts.nnz))
        return normalised(weights[:, : len(self.components_)].astype(np.float64))

    def perplexity(self, counts: Any) -> float:
        """Held-out perplexity: half of each document's tokens, predicted from the other half."""
        counts = self._new_counts(counts)
        return quality.completion_perplexity(self.components_, counts, self.transform)

    def score(self, counts: Any, y: Any = None) -> float:
        """The held-out log likelihood per token. Higher is better, as model selection expects."""
        return -float(np.log(self.perplexity(counts)))

    def coherence(self, counts: Any, top: int = 10) -> Array:
        """Each topic's NPMI over its `top` words in these documents, from -1 to 1."""
        counts = self._new_counts(counts)
        check_whole("top", top, 2)
        return quality.npmi(self.components_, counts, top)

    def top_words(self, words: Sequence[str], top: int = 10) -> list[list[str]]:
        """Each topic's likeliest words, given the columns' names. An empty topic has none."""
        check_is_fitted(self)
        check_whole("top", top, 1)
        self._check_vocabulary(len(words))
        tops = zip(quality.top_words(self.components_, top), self.empty_topics_, strict=True)
        return [[] if empty else [words[word] for word in best] for best, empty in tops]

    def _infer(self, counts: sparse.csr_array, threads: int) -> Array:
        """Documents by topics, in proportion to the shares."""
        raise NotImplementedError

    def _training_counts(self, counts: Any) -> sparse.csr_array:
        check_whole("n_topics", self.n_topics, 1, limits.MAX_TOPICS)
        if self.threads is not None:
            check_whole("threads", self.threads, 1, limits.MAX_TOPIC_THREADS)
        if self.seed is not None:
            check_whole("seed", self.seed, 0)
        matrix = checked_counts(counts)
        if not matrix.nnz:
            raise BroadsheetError("The documents hold no words, so there are no topics to find.")
        return matrix

    def _new_counts(self, counts: Any) -> sparse.csr_array:
        check_is_fitted(self)
        matrix = checked_counts(counts)
        self._check_vocabulary(matrix.shape[1])
        return matrix

    def _check_vocabulary(self, size: int) -> None:
        if size != self.n_features_in_:
            raise BroadsheetError(
                f"Got {size} words, but the model was fitted on {self.n_features_in_}. "
                "Count new texts with the WordCounter that counted the training texts."
            )

    @property
    def n_features_in_(self) -> int:
        return int(self.components_.shape[1])

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
