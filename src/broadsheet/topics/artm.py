"""Additive regularisation of topic models."""

from typing import Any, Self

from scipy import sparse

from broadsheet import progress
from broadsheet.arrays import Array
from broadsheet.topics.checks import LARGEST_PRIOR, check_number, check_whole
from broadsheet.topics.em import Factorisation, fold_in
from broadsheet.topics.estimator import TopicModel
from broadsheet.topics.inference import normalised

_PASSES_PER_STEP = 5


class ARTM(TopicModel):
    """pLSA by EM, with regularisers. `log_likelihood_` is that of the words given the fit.

    Sparsity and decorrelation start after a third of the passes, once topics have formed. A topic
    that they empty is flagged in `empty_topics_`, and gets no share of any document.

    Args:
        n_topics: How many topics to find.
        passes: Rounds of EM.
        topic_smoothing: Added to each topic's count in a document. Below 0 it makes them sparse.
        word_smoothing: Added to each word's count in a topic. Below 0 it makes them sparse.
        decorrelation: How hard topics are pushed to use different words, in tokens. It shows from
            about a tenth of the corpus's size.
        threads: By default, every core that the corpus can keep busy.
        seed: The same seed and number of threads give the same model.
    """

    def __init__(
        self,
        n_topics: int = 50,
        *,
        passes: int = 100,
        topic_smoothing: float = 0.1,
        word_smoothing: float = 0.01,
        decorrelation: float = 0.0,
        threads: int | None = None,
        seed: int | None = 0,
    ) -> None:
        self.n_topics = n_topics
        self.passes = passes
        self.topic_smoothing = topic_smoothing
        self.word_smoothing = word_smoothing
        self.decorrelation = decorrelation
        self.threads = threads
        self.seed = seed

    def fit(self, counts: Any, y: Any = None) -> Self:
        check_whole("passes", self.passes, 1)
        check_number("topic_smoothing", self.topic_smoothing, -LARGEST_PRIOR, LARGEST_PRIOR)
        check_number("word_smoothing", self.word_smoothing, -LARGEST_PRIOR, LARGEST_PRIOR)
        check_number("decorrelation", self.decorrelation, 0, 1e15)
        regularisers = self.topic_smoothing, self.word_smoothing, self.decorrelation
        counts = self._training_counts(counts)
        fit = Factorisation(counts, int(self.n_topics), *regularisers, self.threads, self.seed)
        self.history_ = []
        for done in progress.track(range(0, self.passes, _PASSES_PER_STEP), "Fitting topics"):
            times = min(_PASSES_PER_STEP, self.passes - done)
            fit.step(times, regularise=3 * (done + times) > self.passes)
            self.history_.append((done + times, fit.log_likelihood()))
        self.log_likelihood_, self._phi = fit.log_likelihood(), fit.phi
        self.empty_topics_ = (fit.word_probabilities().sum(axis=0) * fit.shares().sum(axis=0)) == 0
        fit.word_probabilities()[:, self.empty_topics_] = 0
        self.components_ = normalised(fit.word_probabilities().T.astype(float, order="C"))
        self.components_[self.empty_topics_] = 0
        self.document_topics_ = normalised(fit.shares() * ~self.empty_topics_)
        if self.empty_topics_.any():
            progress.note(
                f"The regularisers emptied {self.empty_topics_.sum()} of {self.n_topics} topics."
            )
        return self

    def _infer(self, counts: sparse.csr_array, threads: int) -> Array:
        theta = fold_in(counts, self._phi, len(self.components_), self.topic_smoothing, threads)
        return theta[:, : len(self.components_)] * ~self.empty_topics_
