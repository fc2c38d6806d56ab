"""What simulated readers see, and what they make of it."""

from dataclasses import dataclass

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.clock import DAY, SECOND
from broadsheet.data.simulate.world import CURRENT_FOR, FIRST_EDITION, Articles, People
from broadsheet.progress import track

# In logits: what each of a reader's interests adds, a standard deviation of appeal, a day of age.
_INTEREST = np.array([7.0, 6.0, 5.0])
_APPEAL = 0.9
_STALENESS = 0.7
# Anything this attractive is clicked as well as the best of the list.
_IRRESISTIBLE = 6.0
_CHUNK = 50_000


@dataclass(frozen=True)
class Visits:
    """In time order. Visit `i` has the next `lengths[i]` of the values per article."""

    user: Array
    time: Array
    lengths: Array
    item: Array
    clicked: Array
    liking: Array  # a noisy logit for each visit's first article
    lag: Array  # for each click


def visit(
    articles: Articles,
    people: People,
    time: Array,
    *,
    candidates: int,
    signal: float,
    ageing: bool,
    votes: bool,
    random: np.random.Generator,
) -> Visits:
    """Without `ageing`, every article is always on offer. With `votes`, a visit has one."""
    user = random.choice(len(people.activity), len(time), p=people.activity)
    chunks = []
    # No list is longer than the catalogue, and long ones are drawn fewer at a time.
    candidates = min(candidates, 2 * len(articles.published) + 40)
    step = max(1, _CHUNK * 40 // max(candidates, 40))
    for start in track(range(0, max(len(time), 1), step), "Simulating"):
        who, when = user[start : start + step], time[start : start + step]
        item, present = _offer(articles, when, candidates, ageing, random)
        liked = people.interests(who, when)
        match = np.zeros(item.shape)
        for slot, weight in enumerate(_INTEREST):
            match = np.maximum(match, weight * (articles.interest[item] == liked[:, slot, None]))
        worth = match + _APPEAL * articles.appeal[item]
        age = (when[:, None] - articles.published[item]) / DAY if ageing else 0
        draw = signal * (worth - _STALENESS * age) + random.gumbel(size=item.shape)
        draw[~present] = -np.inf
        rows, best = np.arange(len(item)), draw.argmax(axis=1)
        clicked = draw > _IRRESISTIBLE * max(signal, 1)
        clicked[rows, best] = True
        # A list always keeps something unclicked, so that it can be ranked.
        worst = np.where(present, draw, np.inf).argmin(axis=1)
        clicked[rows, worst] = worst == best
        # Half of the votes go to what caught the eye, and half to whatever came first.
        voted = np.where(random.random(len(item)) < 0.5, best, 0)
        liking = signal * (0.8 * worth[rows, voted] - 2) + random.logistic(size=len(item))
        if votes:
            present = np.arange(item.shape[1]) == voted[:, None]
        chunks.append((present.sum(axis=1), item[present], clicked[present], liking))
    lengths, item, clicked, liking = map(np.concatenate, zip(*chunks, strict=True))
    lag = random.integers(2, 90, clicked.sum()) * SECOND
    return Visits(user, time, lengths, item, clicked, liking, lag)


def _offer(
    articles: Articles, time: Array, candidates: int, ageing: bool, random: np.random.Generator
) -> tuple[Array, Array]:
    """Padded lists of different current articles, in random order, and which places count."""
    newest, oldest = np.full(len(time), len(articles.published)), np.zeros(len(time), np.int64)
    if ageing:
        newest = np.searchsorted(articles.published, time)
        oldest = np.searchsorted(articles.published, time - CURRENT_FOR)
        oldest = np.minimum(oldest, (newest - FIRST_EDITION).clip(0))
    pool = (newest - oldest)[:, None]
    widest = candidates + candidates // 2
    lengths = random.integers(max(2, candidates - candidates // 2), widest + 1, (len(time), 1))
    lengths = np.minimum(lengths, pool)
    present = np.arange(widest) < lengths
    # One article from each of as many stretches of the pool, so that none comes twice.
    stretch = np.where(present, random.random(present.shape), 2).argsort(axis=1) * present
    low, high = stretch * pool // lengths, (stretch + 1) * pool // lengths
    picked = low + (random.random(present.shape) * (high - low)).astype(np.int64)
    return (oldest[:, None] + picked).astype(np.int32), present
