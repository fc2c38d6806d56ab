"""LDA whose topics also have to predict a response for each document."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score

from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.topics.chain import Chain
from broadsheet.topics.checks import check_number
from broadsheet.topics.inference import expected_counts, normalised
from broadsheet.topics.lda import LDA
from broadsheet.topics.threads import thread_count
from broadsheet.topics.tilt import Tilt, binomial_tilt, gaussian_tilt


class _Supervised(LDA):
    """Sampling alternates with a regression on the topic shares, for `coef_` and `intercept_`."""

    coef_: Array
    intercept_: float

    def __init__(
        self,
        n_topics: int = 50,
        *,
        sweeps: int = 200,
        alpha: float = 0.1,
        beta: float = 0.01,
        penalty: float = 0.1,
        threads: int | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(
            n_topics, sweeps=sweeps, alpha=alpha, beta=beta, threads=threads, seed=seed
        )
        self.penalty = penalty

    def decision_function(self, counts: Any) -> Array:
        """`coef_ . theta + intercept_`, with the shares inferred from the words alone."""
        counts = self._new_counts(counts)
        threads = thread_count(self.threads, counts.nnz)
        expected = expected_counts(counts, self._topics, self.alpha, threads)
        shares = normalised(expected[:, : len(self.coef_)])
        return np.asarray(shares @ self.coef_ + self.intercept_)

    def _regress(self, shares: Array) -> None:
        raise NotImplementedError

    def _tilt(self, chain: Chain) -> Tilt:
        raise NotImplementedError

    def _train(self, counts: sparse.csr_array) -> Self:
        check_number("penalty", self.penalty, 1e-6, 1e12)
        return self._sample(counts, self._tilt)

    def _finish(self, assigned: Array) -> Array:
        self._regress(normalised(assigned))
        return super()._finish(assigned)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class SupervisedLDA(_Supervised):
    """Topics that predict a number: `y ~ Normal(coef_ . theta + intercept_, sigma_ ** 2)`.

    Takes `LDA`'s settings, and `penalty`, the ridge penalty on `coef_`. `sigma_` is the residuals'
    spread, but at least a third of that of `y`: below that the tokens would only copy the labels.
    """

    def fit(self, counts: Any, y: Any = None) -> Self:
        counts = self._training_counts(counts)
        self._y = _responses("y", y, counts.shape[0])
        return self._train(counts)

    def predict(self, counts: Any) -> Array:
        return self.decision_function(counts)

    def score(self, counts: Any, y: Any = None) -> float:
        """R squared."""
        predicted = self.predict(counts)
        return float(r2_score(_responses("y", y, len(predicted)), predicted))

    def _regress(self, shares: Array) -> None:
        fitted = Ridge(self.penalty).fit(shares.astype(float), self._y)
        self.coef_, self.intercept_ = fitted.coef_, float(fitted.intercept_)
        self._residuals = self._y - shares @ self.coef_ - self.intercept_
        self.sigma_ = float(max(self._residuals.std(), self._y.std() / 3)) or 1.0

    def _tilt(self, chain: Chain) -> Tilt:
        self._regress(chain.shares())
        return gaussian_tilt(self._residuals / self.sigma_, self.coef_ / self.sigma_, chain.lengths)


class LogisticLDA(_Supervised):
    """Topics that predict likes: each vote is a like with `sigmoid(coef_ . theta + intercept_)`.

    Takes `LDA`'s settings, and `penalty`, the ridge penalty on `coef_`.
    """

    classes_ = np.array([0, 1])

    def fit(self, counts: Any, y: Any = None, votes: Any = None) -> Self:
        """`y` holds each document's likes among its `votes`, by default one vote each."""
        counts = self._training_counts(counts)
        self._likes = _responses("y", y, counts.shape[0])
        self._votes = np.ones(len(self._likes))
        if votes is not None:
            self._votes = _responses("votes", votes, counts.shape[0])
        wrong = np.flatnonzero((self._likes < 0) | (self._likes > self._votes))
        if len(wrong):
            raise BroadsheetError(
                f"Document {wrong[0]} has {self._likes[wrong[0]]:g} likes among "
                f"{self._votes[wrong[0]]:g} votes. Give labels of 0 and 1, or pass votes."
            )
        if not 0 < self._likes.sum() < self._votes.sum():
            raise BroadsheetError("The votes are all alike. Give both likes and dislikes.")
        return self._train(counts)

    def predict_proba(self, counts: Any) -> Array:
        """The chances of a dislike and of a like."""
        like = expit(self.decision_function(counts))
        return np.column_stack([1 - like, like])

    def predict(self, counts: Any) -> Array:
        return (self.decision_function(counts) > 0).astype(int)

    def score(self, counts: Any, y: Any = None) -> float:
        """Accuracy."""
        predicted = self.predict(counts)
        return float(np.mean(predicted == _responses("y", y, len(predicted))))

    def _regress(self, shares: Array) -> None:
        labels = np.repeat([1, 0], len(shares))
        weights = np.r_[self._likes, self._votes - self._likes]
        fitted = LogisticRegression(C=1 / self.penalty, solver="newton-cholesky")
        fitted.fit(np.vstack([shares, shares], dtype=float), labels, weights)
        self.coef_, self.intercept_ = fitted.coef_[0], float(fitted.intercept_[0])

    def _tilt(self, chain: Chain) -> Tilt:
        self._regress(chain.shares())
        return binomial_tilt(self._likes, self._votes, self.coef_, self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        return tags


def _responses(name: str, values: Any, documents: int) -> Array:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise BroadsheetError(f"{name} must hold numbers, one for each document.") from None
    if numbers.shape != (documents,):
        raise BroadsheetError(f"{name} must hold one number for each of {documents} documents.")
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).argmin())
        raise BroadsheetError(f"{name} is {numbers[row]} for document {row}. Leave that one out.")
    return numbers
