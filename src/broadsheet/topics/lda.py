"""Latent Dirichlet allocation, by collapsed Gibbs sampling."""

from collections.abc import Callable
from typing import Any, Self

from scipy import sparse

from broadsheet import progress
from broadsheet.arrays import Array
from broadsheet.topics.chain import Chain
from broadsheet.topics.checks import LARGEST_PRIOR, SMALLEST_PRIOR, check_number, check_whole
from broadsheet.topics.estimator import TopicModel
from broadsheet.topics.inference import expected_counts, normalised
from broadsheet.topics.lanes import widened
from broadsheet.topics.tilt import Tilt

_SWEEPS_PER_STEP = 10


class LDA(TopicModel):
    """Topics from words alone. `log_likelihood_` is the collapsed joint of words and topics.

    Args:
        n_topics: How many topics to find.
        sweeps: How often each token is drawn.
        alpha: The prior count of each topic in a document. Lower means fewer topics in each.
        beta: The prior count of each word in a topic.
        threads: By default, every core that the corpus can keep busy.
        seed: The same seed and number of threads give the same model.

    >>> model = LDA(n_topics=2).fit([[9, 9, 0, 0], [0, 0, 9, 9]])
    >>> sorted(model.transform([[5, 5, 0, 0]]).round(1)[0].tolist())
    [0.0, 1.0]
    """

    def __init__(
        self,
        n_topics: int = 50,
        *,
        sweeps: int = 200,
        alpha: float = 0.1,
        beta: float = 0.01,
        threads: int | None = None,
        seed: int | None = 0,
    ) -> None:
        self.n_topics = n_topics
        self.sweeps = sweeps
        self.alpha = alpha
        self.beta = beta
        self.threads = threads
        self.seed = seed

    def fit(self, counts: Any, y: Any = None) -> Self:
        return self._sample(self._training_counts(counts), lambda chain: None)

    def _sample(self, counts: sparse.csr_array, tilt: Callable[[Chain], Tilt | None]) -> Self:
        check_whole("sweeps", self.sweeps, 1)
        check_number("alpha", self.alpha, SMALLEST_PRIOR, LARGEST_PRIOR)
        check_number("beta", self.beta, SMALLEST_PRIOR, LARGEST_PRIOR)
        chain = Chain(counts, int(self.n_topics), self.alpha, self.beta, self.threads, self.seed)
        history = []
        for done in progress.track(range(0, self.sweeps, _SWEEPS_PER_STEP), "Sampling topics"):
            times = min(_SWEEPS_PER_STEP, self.sweeps - done)
            chain.sweep(times, tilt(chain))
            history.append((done + times, chain.log_likelihood()))
        self.history_, self.log_likelihood_ = history, history[-1][1]
        self.empty_topics_ = chain.topic_counts() == 0
        self._topics, assigned = widened(chain.word_probabilities()), chain.document_counts()
        del chain  # The tokens take most of the memory.
        self.components_ = normalised(self._topics[:, : self.n_topics].T.astype(float, order="C"))
        self.document_topics_ = normalised(self._finish(assigned.astype("float32")))
        return self

    def _finish(self, assigned: Array) -> Array:
        """The training documents' topics, from their assigned tokens."""
        assigned += self.alpha
        return assigned

    def _infer(self, counts: sparse.csr_array, threads: int) -> Array:
        return expected_counts(counts, self._topics, self.alpha, threads) + self.alpha
