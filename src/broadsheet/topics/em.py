"""pLSA with additive regularisers, by expectation and maximisation (ARTM)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from broadsheet import executor
from broadsheet.arrays import Array
from broadsheet.topics.lanes import (
    GROUP,
    LANES,
    Lanes,
    aligned,
    inlined,
    load,
    loop,
    maximum,
    padded,
    spread,
    store,
    total,
    unless_tiny,
)
from broadsheet.topics.threads import even_cuts, shard_count, team

# Smaller probabilities count as 0. Their products would be denormal, and very slow.
_TINY = 1e-16
_PASSES_OF_A_NEW_DOCUMENT = 20
_NO_ROWS = np.zeros((0, 0), np.float32)


class Factorisation:
    """Word counts as `theta @ phi.T`, from a random start. `counts` is from `checked_counts`.

    The M-step is `phi_wt ~ max(0, n_wt + word_smoothing - decorrelation phi_wt sum_s phi_ws)`
    over the other topics `s`, and `theta_dt ~ max(0, n_dt + topic_smoothing + theta_dt pull_dt)`.
    """

    def __init__(
        self,
        counts: sparse.csr_array,
        n_topics: int,
        topic_smoothing: float,
        word_smoothing: float,
        decorrelation: float,
        threads: int | None,
        seed: int | None,
    ) -> None:
        self.counts, self.n_topics = counts, n_topics
        self.topic_smoothing, self.word_smoothing = float(topic_smoothing), float(word_smoothing)
        self.decorrelation = float(decorrelation)
        self.threads = shard_count(threads, counts.nnz)
        self.lengths = counts.sum(axis=1)
        documents, words = counts.shape
        self.theta, self.phi = (
            aligned(documents, padded(n_topics)),
            aligned(words, padded(n_topics)),
        )
        self.theta[:, :n_topics] = 1 / n_topics
        start = np.random.default_rng(seed).random((words, n_topics), np.float32) + np.float32(1e-3)
        self.phi[:, :n_topics] = start / start.sum(axis=0)
        self.cuts = even_cuts(counts.indptr, self.threads).tolist()
        self._log_likelihood = 0.0

    def step(self, times: int = 1, pull: Array | None = None, regularise: bool = True) -> None:
        """Rounds of E and M. `pull` is one more regulariser's gradient by theta, `widened`."""
        # Sparsity and decorrelation cannot be undone, so they can wait until topics have formed.
        priors = self.topic_smoothing, self.word_smoothing
        topic_prior, word_prior = priors if regularise else (max(prior, 0.0) for prior in priors)
        expect = _Expectation(self, _for_each_topic(topic_prior, self.n_topics), pull)
        sums = [aligned(*self.phi.shape) for _ in range(self.threads)]
        with expect.by_shard(sums) as run:
            for _ in range(times):
                self._log_likelihood = sum(run())
                for other in sums[1:]:
                    sums[0] += other
                    other[:] = 0
                _maximise(
                    self.phi,
                    sums[0],
                    _for_each_topic(word_prior, self.n_topics),
                    self.decorrelation * regularise,
                    aligned(self.phi.shape[1]),
                )

    def shares(self) -> Array:
        return self.theta[:, : self.n_topics]

    def word_probabilities(self) -> Array:
        return self.phi[:, : self.n_topics]

    def log_likelihood(self) -> float:
        """`log p(words | theta, phi)` per token, as the latest E-step found it."""
        return self._log_likelihood / max(int(self.lengths.sum()), 1)


@dataclass(frozen=True)
class _Expectation:
    """The E-step, which each shard of the documents takes apart from the others."""

    fit: Factorisation
    smoothing: Array
    pull: Array | None

    @contextmanager
    def by_shard(self, sums: list[Array]) -> Iterator[Callable[[], list[float]]]:
        """Yield a function that fills each shard's word sums, and gives their log likelihoods."""
        where, shards = executor.current(), range(len(sums))
        if not where.remote:
            with team(len(sums)) as run:
                yield lambda: run(lambda shard: self._of(shard, sums[shard]))
            return
        with where.pool(_Expectation._on_worker, self) as pool:

            def on_workers() -> list[float]:
                found = [0.0] * len(sums)
                for (at, *_), result in pool((at, self.fit.phi, self._theta(at)) for at in shards):
                    found[at], self._theta(at)[:], sums[at][:] = executor.unless_lost(result)
                return found

            yield on_workers

    def _on_worker(self, sent: tuple[int, Array, Array]) -> tuple[float, Array, Array]:
        shard, phi, theta = sent
        self.fit.phi[:], self._theta(shard)[:], sums = phi, theta, aligned(*phi.shape)
        return self._of(shard, sums), self._theta(shard), sums

    def _theta(self, shard: int) -> Array:
        return self.fit.theta[self.fit.cuts[shard] : self.fit.cuts[shard + 1]]

    def _of(self, shard: int, sums: Array) -> float:
        fit, counts = self.fit, self.fit.counts
        return _expect(
            (counts.indptr, counts.indices, counts.data),
            (fit.cuts[shard], fit.cuts[shard + 1]),
            fit.phi,
            fit.theta,
            self.smoothing,
            _NO_ROWS if self.pull is None else self.pull,
            1,
            sums,
            aligned(fit.phi.shape[1]),
        )


def fold_in(
    counts: sparse.csr_array, phi: Array, n_topics: int, smoothing: float, threads: int = 1
) -> Array:
    """Documents by padded topics: shares for a fixed, `widened` phi, from a uniform start."""
    theta, cuts = aligned(counts.shape[0], phi.shape[1]), even_cuts(counts.indptr, threads).tolist()
    theta[:, :n_topics] = 1 / n_topics

    def work(thread: int) -> None:
        _expect(
            (counts.indptr, counts.indices, counts.data),
            (cuts[thread], cuts[thread + 1]),
            phi,
            theta,
            _for_each_topic(smoothing, n_topics),
            _NO_ROWS,
            _PASSES_OF_A_NEW_DOCUMENT,
            _NO_ROWS,
            aligned(phi.shape[1]),
        )

    with team(threads) as run:
        run(work)
    return theta


def _for_each_topic(value: float, n_topics: int) -> Array:
    row = aligned(padded(n_topics))
    row[:n_topics] = value
    return row


@loop
def _expect(
    counts: tuple[Array, Array, Array],
    documents: tuple[int, int],
    phi: Array,
    theta: Array,
    smoothing: Array,
    pull: Array,
    passes: int,
    word_sums: Array,
    sums: Array,
) -> float:
    """Update theta, add `n_wt / phi_wt` to any `word_sums`, and return the log likelihood."""
    offsets, words, uses = counts
    width, log_likelihood = phi.shape[1], 0.0
    for document in range(*documents):
        here = document * width
        for _ in range(passes):
            for at in range(0, width, LANES):
                store(sums, at, 0)
            # A product takes far less time than a logarithm.
            product = 1.0
            for entry in range(offsets[document], offsets[document + 1]):
                row = words[entry] * width
                chance = max(_dot(phi, row, theta, here, width), np.float32(_TINY))
                scale = spread(np.float32(uses[entry]) / chance)
                _add_scaled(sums, 0, scale, phi, row, width)
                if len(word_sums):
                    _add_scaled(word_sums, row, scale, theta, here, width)
                    if uses[entry] > 2:
                        log_likelihood += uses[entry] * np.log(chance)
                    else:
                        product *= np.float64(chance) * (chance if uses[entry] == 2 else 1.0)
                    if product < 1e-250:
                        log_likelihood, product = log_likelihood + np.log(product), 1.0
            log_likelihood += np.log(product)
            mass = spread(0)
            for at in range(0, width, LANES):
                gain = load(sums, at) + load(pull, here + at) if len(pull) else load(sums, at)
                count = maximum(load(theta, here + at) * gain + load(smoothing, at), 0)
                store(sums, at, count)
                mass += count
            # A document that the regularisers would leave with nothing keeps its shares.
            if total(mass) > _TINY and offsets[document] < offsets[document + 1]:
                for at in range(0, width, LANES):
                    store(theta, here + at, unless_tiny(load(sums, at) / total(mass), _TINY))
    return log_likelihood


@loop
def _maximise(
    phi: Array, word_sums: Array, smoothing: Array, decorrelation: float, totals: Array
) -> None:
    """The M-step for phi. It leaves `word_sums` zero."""
    width = phi.shape[1]
    for row in range(0, phi.size, width):
        everywhere = spread(0)
        for at in range(0, width, LANES):
            everywhere += load(phi, row + at)
        in_all_topics = total(everywhere)
        for at in range(0, width, LANES):
            old = load(phi, row + at)
            gain = load(word_sums, row + at) - decorrelation * (in_all_topics - old)
            count = maximum(old * gain + load(smoothing, at), 0)
            store(phi, row + at, count)
            store(word_sums, row + at, 0)
            store(totals, at, load(totals, at) + count)
    for at in range(0, width, LANES):
        store(totals, at, 1 / maximum(load(totals, at), _TINY))
    for row in range(0, phi.size, width):
        for at in range(0, width, LANES):
            store(phi, row + at, unless_tiny(load(phi, row + at) * load(totals, at), _TINY))


@inlined
def _dot(a: Array, a_start: int, b: Array, b_start: int, width: int) -> np.float32:
    low = high = spread(0)
    for at in range(0, width, GROUP):
        for step in range(at, at + GROUP, 2 * LANES):
            low += load(a, a_start + step) * load(b, b_start + step)
            high += load(a, a_start + step + LANES) * load(b, b_start + step + LANES)
    return total(low + high)  # type: ignore[no-any-return]


@inlined
def _add_scaled(
    target: Array, start: int, scale: Lanes, source: Array, source_start: int, width: int
) -> None:
    for at in range(0, width, GROUP):
        for step in range(0, GROUP, LANES):
            place = start + at + step
            store(
                target, place, load(target, place) + scale * load(source, source_start + at + step)
            )
