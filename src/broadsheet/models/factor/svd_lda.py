"""SVD-LDA (Nikolenko, 2015), and the same idea on pLSA with regularisers."""

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.models.factor.config import SvdArtmConfig, SvdLdaConfig
from broadsheet.models.factor.learner import Pull
from broadsheet.models.factor.topical import TopicalModel
from broadsheet.topics.chain import Chain
from broadsheet.topics.em import Factorisation, fold_in
from broadsheet.topics.inference import expected_counts
from broadsheet.topics.lanes import widened
from broadsheet.topics.tilt import TOLERANCE, taylor_tilt

_TOLERANCES = {"auto": TOLERANCE, "first-order": np.inf, "second-order": 0.0}


class SvdLda(TopicalModel[SvdLdaConfig]):
    name = "svd-lda"
    summary = "Topics and tastes learned together, so that a new text is scored from its words"
    config_type = SvdLdaConfig

    def _start(self, counts: sparse.csr_array) -> Chain:
        config = self.config
        return Chain(counts, config.topics, config.alpha, config.beta, config.threads, config.seed)

    def _advance(self, topics: Chain, times: int, pull: Pull | None, settled: bool) -> None:
        tolerance, tilt = _TOLERANCES[self.config.sampler], None
        if pull:
            tilt = taylor_tilt(
                pull.residuals, pull.curvatures, pull.weights, topics.lengths, tolerance
            )
        topics.sweep(times, tilt)

    def _infer(self, counts: sparse.csr_array, threads: int) -> Array:
        return expected_counts(counts, self.topics, self.config.alpha, threads)


class SvdArtm(TopicalModel[SvdArtmConfig]):
    name = "svd-artm"
    summary = "SVD-LDA's idea on pLSA, with the votes' likelihood as one more regulariser"
    config_type = SvdArtmConfig

    def _start(self, counts: sparse.csr_array) -> Factorisation:
        config = self.config
        regularisers = config.topic_smoothing, config.word_smoothing, config.decorrelation
        return Factorisation(counts, config.topics, *regularisers, config.threads, config.seed)

    def _advance(self, topics: Factorisation, times: int, pull: Pull | None, settled: bool) -> None:
        gradient = None
        if pull:
            # Shares sum to 1, so the gradient's mean under them moves nothing. Left in, it would
            # change the weight of the words and of the smoothing.
            slope = self.config.tau * (pull.residuals @ pull.weights)
            slope -= (slope * topics.shares()).sum(axis=1, keepdims=True)
            # Many votes on a few words would overshoot: never pull harder than the words do.
            steepest = np.abs(slope).max(axis=1) / np.maximum(topics.lengths, 1)
            gradient = widened(slope / np.maximum(steepest, 1)[:, None])
        topics.step(times, gradient, regularise=settled)

    def _infer(self, counts: sparse.csr_array, threads: int) -> Array:
        count = self.config.topics
        shares = fold_in(counts, self.topics, count, self.config.topic_smoothing, threads)
        return np.asarray(shares * self.topics.any(axis=0))
