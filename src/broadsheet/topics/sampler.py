"""The collapsed Gibbs sweep behind LDA, supervised LDA and SVD-LDA.

A token of word `w` goes to topic `t` with weight `c_t (n_wt + beta)`, where the coefficient is
`c_t = factor_t (n_dt + alpha) / (n_t + V beta)`. A frequent word keeps `n_wt` as a dense row,
which is weighed eight topics at a time. A rare word keeps only a list of its tokens' topics, so
that `sum_t c_t n_wt` is the sum of `c` over that list. Every draw is exact.
"""

from typing import NamedTuple

import numpy as np

from broadsheet.arrays import Array
from broadsheet.topics.lanes import (
    GROUP,
    LANES,
    Lanes,
    count_at_most,
    gather,
    increment,
    inlined,
    lane,
    load,
    loop,
    prefetch,
    running_sum,
    spread,
    store,
    tallied,
    tally,
    total,
)
from broadsheet.topics.tilt import FIRST_ORDER, SECOND_ORDER, Tilt, Workspace, follow, set_factors

LOOKAHEAD = 2
"""Rows are fetched this many tokens early, so `State.words` has that many entries to spare."""


class State(NamedTuple):
    """A corpus and its topic assignments.

    Words are split into as many parts as there are threads. A document's tokens lie in two runs
    for each part: those of frequent words, then those of rare ones.
    """

    runs: Array
    parts: int
    words: Array
    """For each token, its word's number among the frequent words or among the rare ones."""
    topics: Array
    slots: Array
    """For a token of a rare word, its place in that word's list."""
    rows: Array
    list_offsets: Array
    lists: Array
    """Padded with a topic past the last row, whose coefficient is always 0."""
    n_topics: int
    absent: Array
    """0 for each topic, and minus infinity for the padding after them."""
    alpha: np.float32
    beta: np.float32
    all_beta: np.float32


@loop
def sweep(
    state: State,
    tilt: Tilt,
    work: Workspace,
    totals: Array,
    documents: tuple[int, int],
    part: int,
    seed: np.uint64,
) -> None:
    """Draw anew each token of one part of the words, in a range of documents."""
    runs, width = state.runs, len(work.factors)
    for document in range(*documents):
        opening = 2 * state.parts * document
        first, last = runs[opening], runs[opening + 2 * state.parts]
        start, stop = runs[opening + 2 * part], runs[opening + 2 * part + 2]
        rare = runs[opening + 2 * part + 1]
        if start == stop:
            continue
        for place in range(0, width, LANES):
            store(work.counts, place, 0)
        for token in range(np.uint64(first), np.uint64(last)):
            work.counts[state.topics[token]] += np.float32(1)
        share = 1 / (last - first)
        kind = tilt.kind[document] if len(tilt.kind) else FIRST_ORDER
        if kind == SECOND_ORDER:
            work.known[:] = False
        if len(tilt.kind) and kind == FIRST_ORDER:
            set_factors(tilt, work, document, share, state.absent)
        _set_coefficients(state, work, totals)
        if kind == FIRST_ORDER and state.alpha <= state.all_beta and start + 1 < rare:
            _draw_overlapped(state, work, totals, start, rare, seed)
            start = rare
        # The sum of the coefficients, which only a rare word needs.
        mass = _mass(work) if start < stop else 0.0
        for token in range(start, stop):
            word, old = np.int64(state.words[token]), np.uint32(state.topics[token])
            mass += _count(state, work, totals, old, -1)
            if kind != FIRST_ORDER:
                if kind == SECOND_ORDER:
                    follow(tilt, work, document, old, -share)
                set_factors(tilt, work, document, share, state.absent)
                _set_coefficients(state, work, totals)
                mass = _mass(work)
            u, v, w = _uniforms(seed, token)
            if token < rare:
                increment(state.rows, word * width + old, -1)
                coming = np.uint64(state.words[token + LOOKAHEAD])
                new, _ = _pick(work.sums, width, _weigh(state, work, np.uint64(word), coming), u, v)
                new = new if new < state.n_topics else old
                increment(state.rows, word * width + new, 1)
            else:
                prefetch(state.lists, state.list_offsets[state.words[min(token + 1, stop - 1)]])
                slot = state.list_offsets[word] + state.slots[token]
                state.lists[slot] = width
                new = _draw_rare(state, work, word, old, mass, u, v, w)
                state.lists[slot] = new
            state.topics[token] = new
            mass += _count(state, work, totals, new, 1)
            if kind == SECOND_ORDER:
                follow(tilt, work, document, new, share)


@inlined
def _draw_overlapped(
    state: State, work: Workspace, totals: Array, start: int, stop: int, seed: np.uint64
) -> None:
    """Draw a run of frequent words, two at a time in the processor's pipeline.

    A draw waits mostly for the one before it. So each token is drawn before the previous one is
    counted. Counting that one then raises the weight of a single topic (as long as
    `alpha <= V beta`), and the token moves there with the probability of the extra weight.
    """
    rows, coefficients, width = state.rows, work.coefficients, len(work.factors)
    # Before the first draw, the last token stands in as the late one.
    late, late_word = np.uint32(state.topics[stop - 1]), np.uint64(state.words[stop - 1])
    _count_frequent(state, work, totals, late_word, late, -1)
    first_word, first_topic = np.uint64(state.words[start]), np.uint32(state.topics[start])
    _count_frequent(state, work, totals, first_word, first_topic, -1)
    for token in range(np.uint64(start), np.uint64(stop)):
        word, old = np.uint64(state.words[token]), np.uint32(state.topics[token])
        upto = _weigh(state, work, word, np.uint64(state.words[token + np.uint64(LOOKAHEAD)]))
        before = coefficients[late] * (rows[word, late] + state.beta)
        _count_frequent(state, work, totals, late_word, late, 1)
        extra = coefficients[late] * (rows[word, late] + state.beta) - before
        following = token + np.uint64(1)
        if following < np.uint64(stop):
            next_word = np.uint64(state.words[following])
            _count_frequent(state, work, totals, next_word, np.uint32(state.topics[following]), -1)
        u, v, w = _uniforms(seed, token)
        new, weight = _pick(work.sums, width, upto, u, v)
        new = new if new < state.n_topics else old
        # A select without a branch, which could not be predicted.
        late = np.uint32(new ^ ((new ^ late) & -np.int64(w * (weight + extra) < extra)))
        late_word = word
        state.topics[token] = late
    _count_frequent(state, work, totals, late_word, late, 1)


@inlined
def _weigh(state: State, work: Workspace, word: np.uint64, coming: np.uint64) -> Lanes:
    """Sum a frequent word's weights down each lane, for `_pick`, and fetch a coming word's row."""
    width, c, sums, rows = len(work.factors), work.coefficients, work.sums, state.rows
    row, beta, upto = np.int64(word) * width, state.beta, spread(0)
    for at in range(0, width, GROUP):
        prefetch(rows, np.int64(coming) * width + at)
        prefetch(rows, np.int64(coming) * width + at + 16)
        one = load(c, at) * (load(rows, row + at) + beta)
        two = one + load(c, at + 8) * (load(rows, row + at + 8) + beta)
        three = load(c, at + 16) * (load(rows, row + at + 16) + beta)
        four = three + load(c, at + 24) * (load(rows, row + at + 24) + beta)
        store(sums, at, upto + one)
        upto += two
        store(sums, at + 8, upto)
        store(sums, at + 16, upto + three)
        upto += four
        store(sums, at + 24, upto)
    return upto


@inlined
def _draw_rare(
    state: State,
    work: Workspace,
    word: np.int64,
    old: np.uint32,
    mass: float,
    u: float,
    v: float,
    w: float,
) -> np.uint32:
    """The topic of another token of the word, or, with weight `beta * mass`, any topic."""
    start, c, sums = state.list_offsets[word], work.coefficients, work.sums
    size, upto = state.list_offsets[word + 1] - start, spread(0)
    for at in range(0, size, LANES):
        upto += gather(c, state.lists, start + at)
        store(sums, at, upto)
    for at in range(size, size + 3 * LANES, LANES):
        store(sums, at, upto)
    place, weight = _pick(sums, size, upto, u, v)
    if w * (weight + state.beta * mass) < weight:
        new = np.uint32(state.lists[start + place]) if place < size else old
    else:
        upto = spread(0)
        for at in range(0, len(work.factors), 2 * LANES):
            one = load(c, at)
            store(sums, at, upto + one)
            upto += one + load(c, at + LANES)
            store(sums, at + LANES, upto)
        new, _ = _pick(sums, len(work.factors), upto, u, v)
    return new if new < state.n_topics else old


@inlined
def _pick(sums: Array, size: int, upto: Lanes, u: float, v: float) -> tuple[np.uint32, float]:
    """Draw a place, given the running sum of weights down each lane, and their ends `upto`.

    `u` picks a lane while `v` picks a depth in every lane. About once in ten million draws,
    rounding picks a lane without weight; the place then lies past the end.
    """
    across = running_sum(upto)
    weight = lane(across, LANES - 1)
    chosen = count_at_most(across, weight * u) & (LANES - 1)
    target, depth = upto * v, spread(0)
    for at in range(0, size, GROUP):
        for step in range(0, GROUP, LANES):
            depth = tally(depth, load(sums, at + step), target)
    return np.uint32(tallied(depth, chosen) * LANES + chosen), weight


@inlined
def _count(state: State, work: Workspace, totals: Array, topic: np.uint32, step: int) -> float:
    """Count a token of this document in or out of a topic. Returns the coefficient's change."""
    at, before = topic & -LANES, work.coefficients[topic]
    top = (increment(work.counts, topic, step) + state.alpha) * load(work.factors, at)
    store(work.coefficients, at, top / (increment(totals, topic, step) + state.all_beta))
    return np.float64(work.coefficients[topic]) - np.float64(before)


@inlined
def _count_frequent(
    state: State, work: Workspace, totals: Array, word: np.uint64, topic: np.uint32, step: int
) -> None:
    _count(state, work, totals, topic, step)
    increment(state.rows, np.int64(word) * len(work.factors) + topic, step)


@inlined
def _set_coefficients(state: State, work: Workspace, totals: Array) -> None:
    for at in range(0, len(work.factors), LANES):
        top = (load(work.counts, at) + state.alpha) * load(work.factors, at)
        store(work.coefficients, at, top / (load(totals, at) + state.all_beta))


@inlined
def _mass(work: Workspace) -> float:
    sums = spread(0)
    for at in range(0, len(work.factors), LANES):
        sums += load(work.coefficients, at)
    return np.float64(total(sums))


@inlined
def _uniforms(seed: np.uint64, token: int) -> tuple[float, float, float]:
    """Three numbers in (0, 1), of 21 bits each, by SplitMix64 of the token's place."""
    x = seed + np.uint64(token) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return _fraction(x), _fraction(x >> np.uint64(21)), _fraction(x >> np.uint64(42))


@inlined
def _fraction(bits: np.uint64) -> float:
    odd = np.int32(bits & np.uint64(2**22 - 1) | np.uint64(1))
    return np.float32(odd) * np.float32(2.0**-22)  # type: ignore[return-value]
