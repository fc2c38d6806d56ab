"""The compiled loops of the factor models. Every row is float32, a multiple of 8 wide."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.impressions import CLICK
from broadsheet.retrieval.exact import product
from broadsheet.topics.lanes import LANES, Lanes, inlined, load, loop, sigmoid, spread, store, total

SCRATCH_ROWS = 4
# A reader with many votes has a few scored at once, so that they need not wait for each other.
_VOTES_AT_ONCE, _LEAST_STEPS = 8, 8


@loop
def descend(
    votes: tuple[Array, Array, Array],
    order: Array,
    rates: Array,
    noise: float,
    readers: tuple[Array, Array, Array],
    items: Array,
    item_priors: tuple[Array, Array, Array],
    scratch: Array,
) -> tuple[float, float]:
    """Stochastic gradient descent, reader by reader. Returns the sums of squared error and slope.

    Each coordinate's step is a rate over its curvature, so a rate of 1 is about a Newton step for
    each pass, however many votes a reader or an item has.

    Args:
        votes: Each reader's offsets, and each vote's item and target.
        rates: One for each pass over a reader's votes. Passes go back and forth.
        noise: The variance of a rating, or 0 for likes.
        readers: Their prior means, their own deviations (which are learned), and three rows: the
            prior's precision, and for each vote the shrinkage and the curvature.
        item_priors: For the items' leading columns, which are learned: their prior means, one over
            each item's number of votes, and the same three rows. With no columns, items stay.
    """
    offsets, item_of, targets = votes
    means, own, prior = readers
    item_means, vote_share, item_prior = item_priors
    width, free, variance = items.shape[1], item_means.shape[1], np.float32(noise)
    squares = slopes = 0.0
    for reader in order:
        first, count, here = offsets[reader], offsets[reader + 1] - offsets[reader], reader * width
        together = min(_VOTES_AT_ONCE, count // _LEAST_STEPS + 1)
        for turn in range(len(rates) if count else 0):
            start, way = (first + count - 1, -1) if turn % 2 else (first, 1)
            for at in range(0, width, LANES):
                step, pull, shrink = _step(prior, at, rates[turn], 1 / count)
                store(scratch, at, step)
                store(scratch, width + at, 1 - step * (pull + shrink))
                store(scratch, 2 * width + at, step * shrink * load(means, here + at))
            for done in range(0, count, together):
                now, opening = min(together, count - done), start + way * done
                for place in range(now):
                    row, sums = item_of[opening + way * place] * width, spread(0)
                    for at in range(0, width, LANES):
                        taste = load(means, here + at) + load(own, here + at)
                        sums += taste * load(items, row + at)
                    scratch[3, place] = total(sums)
                if not noise:
                    store(scratch, 3 * width, sigmoid(load(scratch, 3 * width)))
                for place in range(now):
                    guess, item = scratch[3, place], item_of[opening + way * place]
                    miss = targets[opening + way * place] - guess
                    squares += miss * miss
                    slopes += guess * (np.float32(1) - guess)
                    error = spread(miss / variance if noise else miss)
                    for at in range(0, width, LANES):
                        vector, deviation = load(items, item * width + at), load(own, here + at)
                        kept = load(scratch, width + at) * deviation - load(scratch, 2 * width + at)
                        store(own, here + at, kept + load(scratch, at) * error * vector)
                        if at < free:
                            step, pull, shrink = _step(
                                item_prior, at, rates[turn], vote_share[item]
                            )
                            gradient = (
                                error * (load(means, here + at) + deviation) - shrink * vector
                            )
                            gradient += pull * (load(item_means, item * free + at) - vector)
                            store(items, item * width + at, vector + step * gradient)
    return squares, slopes


@inlined
def _step(prior: Array, at: int, rate: float, share: float) -> tuple[Lanes, Lanes, Lanes]:
    """For one vote, which is `share` of its owner's: the step, the prior's pull, the shrinkage."""
    width = prior.shape[1]
    pull, shrink = load(prior, at) * share, load(prior, width + at)
    return rate * share / (pull + shrink + load(prior, 2 * width + at)), pull, shrink


@loop
def pair_scores(readers: Array, items: Array, reader_of: Array, item_of: Array, out: Array) -> None:
    for pair in range(len(out)):
        out[pair] = product(items, item_of[pair], readers, reader_of[pair])


@loop
def sum_rows(
    table: Array, entries: Array, offsets: Array, clicks_only: bool, sums: Array, counts: Array
) -> None:
    """Add up, and count, the table's rows for each history's items. Newer items have none."""
    width = table.shape[1]
    for query in range(len(sums)):
        for entry in entries[offsets[query] : offsets[query + 1]]:
            if entry["item"] < len(table) and (entry["sign"] == CLICK or not clicks_only):
                counts[query, 0] += 1
                for at in range(0, width, LANES):
                    place = query * width + at
                    store(sums, place, load(sums, place) + load(table, entry["item"] * width + at))
