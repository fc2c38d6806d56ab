"""The compiled loops of the factor models. Every row is float32, a multiple of 8 wide."""

import math

import numpy as np

from broadsheet.arrays import Array
from broadsheet.topics.lanes import LANES, Lanes, inlined, load, loop, spread, store, total


@loop
def descend(
    votes: tuple[Array, Array, Array],
    order: Array,
    rates: Array,
    noise: float,
    readers: tuple[Array, Array, Array],
    items: Array,
    item_steps: Array,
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
        item_steps: For each item `step`, `keep` and `drift`, for its leading coordinates. With no
            rows, items stay as they are.
    """
    offsets, item_of, targets = votes
    means, own, prior = readers
    width, learned = items.shape[1], item_steps.shape[2] if len(item_steps) else 0
    squares = slopes = 0.0
    for reader in order:
        first, count, here = offsets[reader], offsets[reader + 1] - offsets[reader], reader * width
        for turn in range(len(rates) if count else 0):
            for at in range(0, width, LANES):
                shrink, precision = load(prior, width + at), load(prior, at) / count
                step = rates[turn] / count / (precision + shrink + load(prior, 2 * width + at))
                store(scratch, at, step)
                store(scratch, width + at, 1 - step * (precision + shrink))
                store(scratch, 2 * width + at, 0 - step * shrink * load(means, here + at))
            for place in range(count):
                vote = first + (count - 1 - place if turn % 2 else place)
                row, sums = item_of[vote] * width, spread(0)
                for at in range(0, width, LANES):
                    sums += (load(means, here + at) + load(own, here + at)) * load(items, row + at)
                guess = total(sums)
                if not noise:
                    guess = np.float32(1) / (np.float32(1) + math.exp(-guess))
                miss = targets[vote] - guess
                squares += miss * miss
                slopes += guess * (1 - guess)
                error = spread(miss / noise if noise else miss)
                for at in range(0, width, LANES):
                    item, deviation = load(items, row + at), load(own, here + at)
                    store(own, here + at, _stepped(scratch, at, width, deviation, error * item))
                    if at < learned:
                        gradient = error * (load(means, here + at) + deviation)
                        steps = item_of[vote] * 3 * learned + at
                        store(items, row + at, _stepped(item_steps, steps, learned, item, gradient))
    return squares, slopes


@inlined
def _stepped(steps: Array, at: int, width: int, value: Lanes, gradient: Lanes) -> Lanes:
    moved = load(steps, at + width) * value + load(steps, at + 2 * width)
    return moved + load(steps, at) * gradient


@loop
def pair_scores(readers: Array, items: Array, reader_of: Array, item_of: Array, out: Array) -> None:
    width = items.shape[1]
    for pair in range(len(out)):
        here, row, sums = reader_of[pair] * width, item_of[pair] * width, spread(0)
        for at in range(0, width, LANES):
            sums += load(readers, here + at) * load(items, row + at)
        out[pair] = total(sums)
