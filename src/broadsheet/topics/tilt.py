"""How labels or ratings tilt the topic of each token.

A document's responses each depend on `weights . theta`, where `theta` holds the shares of its
tokens in each topic. Their likelihood multiplies LDA's term by one factor per topic.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.topics.lanes import (
    LANES,
    aligned,
    exp,
    inlined,
    load,
    loop,
    maximum,
    peak,
    softplus,
    spread,
    store,
    widened,
)

FIRST_ORDER, SECOND_ORDER, BINOMIAL = 0, 1, 2

# The first-order factor serves while the exponents that it leaves out stay below this.
TOLERANCE = 0.3


class Tilt(NamedTuple):
    """The arrays that the sampler reads. Those with no rows stand for plain LDA."""

    kind: Array
    """For each document, which factor it takes."""
    slope: Array
    """`g - H d` for each document: the gradient of its log likelihood, which a sweep keeps up."""
    bend: Array
    """The diagonal of each document's `H`."""
    offsets: Array
    respondent: Array
    curvature: Array
    weights: Array
    """`H` sums `curvature * l l'` over a document's responses, where `l = weights[respondent]`."""
    likes: Array
    votes: Array
    """For the binomial factor, whose logit is `weights[0] . theta`."""


class Workspace(NamedTuple):
    """One thread's scratch memory."""

    counts: Array
    """The document's tokens in each topic."""
    factors: Array
    coefficients: Array
    """All of a topic's weight that does not depend on the word."""
    sums: Array
    hessian: Array
    known: Array
    """Which rows of `hessian` are computed for this document."""


def no_tilt() -> Tilt:
    table, floats = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)
    kind, offsets, respondent = (np.zeros(0, type_) for type_ in (np.uint8, np.int64, np.int32))
    return Tilt(kind, table, table, offsets, respondent, floats, table, floats, floats)


def taylor_tilt(
    residuals: sparse.csr_array,
    curvatures: Array,
    weights: Array,
    lengths: Array,
    tolerance: float = TOLERANCE,
) -> Tilt:
    """Expand the log likelihood about the present topics. For Gaussian responses it is exact.

    Args:
        residuals: Documents by respondents: each response's derivative by its prediction.
        curvatures: Minus its second derivative, in the order of `residuals.data`.
        weights: Respondents by topics.
        lengths: Tokens in each document.
        tolerance: 0 takes the second order everywhere, and infinity nowhere.
    """
    # Shares sum to 1, so a respondent's mean weight is the same in every topic and tilts nothing.
    weights = widened(weights - weights.mean(axis=1, keepdims=True))
    offsets, respondent = residuals.indptr.astype(np.int64), residuals.indices.astype(np.int32)
    slope, bend = (aligned(len(lengths), weights.shape[1]) for _ in range(2))
    curvatures, steepest = curvatures.astype(np.float32), np.zeros(len(lengths))
    values = residuals.data.astype(np.float32)
    _expand(offsets, respondent, values, curvatures, weights, slope, bend, steepest)
    # Within a sweep theta moves by about N ** -0.5, and the exponent by H / N times that.
    kind = (steepest > tolerance * np.maximum(lengths, 1) ** 1.5).astype(np.uint8)
    return Tilt(kind, slope, bend, offsets, respondent, curvatures, weights, *no_tilt()[-2:])


def gaussian_tilt(residuals: Array, weights: Array, lengths: Array) -> Tilt:
    """The exact factor for one response of unit variance in each document."""
    rows = np.arange(len(lengths) + 1)
    column = sparse.csr_array((residuals, np.zeros(len(lengths), int), rows), (len(lengths), 1))
    return taylor_tilt(column, np.ones(len(lengths)), weights[None], lengths, tolerance=0)


def binomial_tilt(likes: Array, votes: Array, weights: Array, intercept: float) -> Tilt:
    """The exact factor for `likes` among `votes`, each of logit `weights . theta + intercept`."""
    return no_tilt()._replace(
        kind=np.full(len(likes), BINOMIAL, np.uint8),
        weights=widened(weights[None] + intercept),
        likes=likes.astype(np.float32),
        votes=votes.astype(np.float32),
    )


@loop
def _expand(
    offsets: Array,
    respondent: Array,
    residual: Array,
    curvature: Array,
    weights: Array,
    slope: Array,
    bend: Array,
    steepest: Array,
) -> None:
    width = weights.shape[1]
    for document in range(len(slope)):
        most = spread(0)
        for start in range(0, width, LANES):
            first = second = spread(0)
            for response in range(offsets[document], offsets[document + 1]):
                weight = load(weights, respondent[response] * width + start)
                first += residual[response] * weight
                second += curvature[response] * weight * weight
            store(slope, document * width + start, first)
            store(bend, document * width + start, second)
            most = maximum(most, second)
        steepest[document] = peak(most)


@inlined
def follow(tilt: Tilt, work: Workspace, document: int, topic: int | np.uint32, step: float) -> None:
    """Bring `g - H d` up to date after the share of `topic` has changed by `step`."""
    width = len(work.factors)
    row = np.int64(topic) * width
    if not work.known[topic]:
        work.known[topic] = True
        for start in range(0, width, 2 * LANES):
            low = high = spread(0)
            for response in range(tilt.offsets[document], tilt.offsets[document + 1]):
                who = tilt.respondent[response]
                scale = tilt.curvature[response] * tilt.weights[who, topic]
                low += scale * load(tilt.weights, who * width + start)
                high += scale * load(tilt.weights, who * width + start + LANES)
            store(work.hessian, row + start, low)
            store(work.hessian, row + start + LANES, high)
    for start in range(0, width, LANES):
        place = document * width + start
        store(tilt.slope, place, load(tilt.slope, place) - step * load(work.hessian, row + start))


@inlined
def set_factors(tilt: Tilt, work: Workspace, document: int, share: float, absent: Array) -> None:
    """The factor for putting a token, which is `share` of its document, in each topic.

    `absent` is 0 for a topic and minus infinity for padding. The largest factor is 1.
    """
    width, kind = len(work.factors), tilt.kind[document]
    logit = 0.0
    if kind == BINOMIAL:
        for topic in range(width):
            logit += work.counts[topic] * tilt.weights[0, topic] * share
    most = spread(-np.inf)
    for start in range(0, width, LANES):
        if kind == BINOMIAL:
            x = logit + load(tilt.weights, start) * share
            exponent = tilt.likes[document] * x - tilt.votes[document] * softplus(x)
        else:
            exponent = load(tilt.slope, document * width + start) * share
            if kind == SECOND_ORDER:
                exponent = exponent - load(tilt.bend, document * width + start) * (share**2 / 2)
        exponent += load(absent, start)
        store(work.factors, start, exponent)
        most = maximum(most, exponent)
    highest = peak(most)
    for start in range(0, width, LANES):
        store(work.factors, start, exp(load(work.factors, start) - highest))
