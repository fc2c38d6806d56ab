"""Any kind of log as one table: who liked or disliked what."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.history import History
from broadsheet.data.impressions import Kind
from broadsheet.models.training_data import TrainingData

_NEGATIVES_PER_CLICK = 4
_SUPPLIED_CLICKS = 30
# Past either, a random sample of whole readers is learned from.
MOST_VOTES, MOST_READERS = 3_000_000, 50_000


@dataclass(frozen=True)
class Scale:
    """How votes become targets. `spread` is 0 for likes, whose targets are 0 and 1."""

    mean: float = 0.0
    spread: float = 0.0
    # What stands in for the rating of a vote that has none.
    like: float = 1.0
    dislike: float = 0.0

    @classmethod
    def of_ratings(cls, ratings: Array, liked: Array) -> "Scale":
        """A vote with no rating counts as 1 or 0, if no vote has one."""
        known = np.isfinite(ratings)
        ratings, liked = (ratings[known], liked[known]) if known.any() else (liked * 1.0, liked)
        mean, spread = float(ratings.mean()), float(ratings.std()) or 1.0
        like = float(ratings[liked].mean()) if liked.any() else mean + spread
        dislike = mean - spread if liked.all() else float(ratings[~liked].mean())
        return cls(mean, spread, like, dislike)

    def targets(self, ratings: Array, liked: Array) -> Array:
        if not self.spread:
            return liked.astype(np.float32)
        ratings = np.where(np.isnan(ratings), np.where(liked, self.like, self.dislike), ratings)
        return np.asarray(np.clip((ratings - self.mean) / self.spread, -20, 20), np.float32)


@dataclass(frozen=True)
class Votes:
    """Reader `r`, who is row `users[r]` or -1 for nobody, cast `offsets[r]:offsets[r + 1]`.

    A click counts as a like. A few articles that were passed over for it count as dislikes.
    """

    users: Array
    offsets: Array
    item: Array
    liked: Array
    rating: Array  # NaN for none
    touched: Array  # false for an article that was only passed over
    items: int
    sampled: bool = False

    @classmethod
    def of(cls, data: TrainingData, seed: int) -> "Votes":
        random = np.random.default_rng(seed)
        parts = [_supplied(data, random), *_logged(data, random, seed)]
        user, item, liked, rating, touched = (np.concatenate(c) for c in zip(*parts, strict=True))
        # Of several events on one pair, the latest vote or click stands.
        pair = (user.astype(np.int64) + 1) * len(data.catalog) + item
        order = np.argsort(2 * pair + touched, kind="stable")
        kept = order[np.append(np.diff(pair[order]) > 0, True) | (user[order] < 0)]
        share = min(MOST_VOTES / len(kept), MOST_READERS / len(np.unique(user)))
        if share < 1:
            draws = random.random(user.max() + 1 + len(user))
            kept = kept[draws[np.where(user[kept] < 0, -1 - kept, user[kept])] < share]
        kept = kept[np.argsort(user[kept] + random.random(len(kept)))]
        users, counts = np.unique(user[kept], return_counts=True)
        columns = item[kept].astype(np.int32), liked[kept], rating[kept], touched[kept]
        return cls(users, offsets_of(counts), *columns, len(data.catalog), share < 1)

    @cached_property
    def reader(self) -> Array:
        return owners(self.offsets)

    @cached_property
    def by_item(self) -> sparse.csr_array:
        """Items by readers, holding each vote's place."""
        return self.matrix(np.arange(len(self.item))).T.tocsr()

    @property
    def explicit(self) -> bool:
        """Whether every dislike was a real one, so that a score can be a chance of liking."""
        return bool(self.touched.all())

    def matrix(self, values: Array) -> sparse.csr_array:
        """Readers by items, with a value for each vote."""
        return sparse.csr_array((values, self.item, self.offsets), (len(self.users), self.items))


def _logged(data: TrainingData, random: np.random.Generator, seed: int) -> list[tuple[Array, ...]]:
    log = data.impressions
    owner, liked = owners(log.offsets), log.label == 1
    touched = liked | (log.kind == Kind.VOTE)[owner]
    clicks = np.bincount(owner, touched, len(log))
    wanted = _NEGATIVES_PER_CLICK * np.maximum(clicks, 0.25)
    chance = wanted / np.maximum(np.diff(log.offsets) - clicks, 1)
    kept = np.flatnonzero(touched | (random.random(len(liked)) < chance[owner]))
    kept = kept[np.argsort(log.time[owner[kept]], kind="stable")]
    parts: list[tuple[Array, ...]] = [
        (log.user[owner[kept]], log.item[kept], liked[kept], log.rating[kept], touched[kept])
    ]
    if (alone := log.kind == Kind.CLICK).any():
        clicked = data.protocol.queries(log[alone], data.activity).batch
        others = data.negatives(clicked, clicked.items, _NEGATIVES_PER_CLICK, seed)
        rows, places = np.nonzero(others >= 0)
        parts.append(_implied(clicked.user[rows], others[rows, places], np.zeros(len(rows), bool)))
    return parts


def _supplied(data: TrainingData, random: np.random.Generator) -> tuple[Array, ...]:
    """The histories that came with a log. Another reader's click stands as each one's dislike."""
    log = data.impressions
    having = np.flatnonzero((log.history_start >= 0) & (log.user >= 0))
    having = having[np.argsort(-log.time[having].astype(float), kind="stable")]
    users, newest = np.unique(log.user[having], return_index=True)
    history = History(log.supplied, log.history_start, log.history_stop)[having[newest]]
    entries, offsets = history.latest(_SUPPLIED_CLICKS, liked=True)
    items = np.concatenate([entries["item"], random.permutation(entries["item"])])
    liked = np.repeat([True, False], len(entries))
    return _implied(np.tile(users[owners(offsets)], 2), items, liked)


def _implied(user: Array, item: Array, liked: Array) -> tuple[Array, ...]:
    return user, item, liked, np.full(len(user), np.nan, np.float32), liked
