"""Any kind of log as one table: who liked or disliked what."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.compact import segment_blocks
from broadsheet.data.history import History
from broadsheet.data.impressions import Impressions, Kind
from broadsheet.models.training_data import TrainingData

_NEGATIVES_PER_CLICK = 4
_SUPPLIED_CLICKS = 30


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
        return np.asarray(((ratings - self.mean) / self.spread).clip(-20, 20), np.float32)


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
    def of(cls, data: TrainingData, seed: int, most_votes: int, most_readers: int) -> "Votes":
        """Past either limit, from a random sample of whole readers."""
        random = np.random.default_rng(seed)
        log = _sample(data.impressions, random, most_votes, most_readers)
        parts = [_supplied(log, random), _logged(log, random), *_unseen(log, data, seed)]
        user, item, liked, rating, touched = (np.concatenate(c) for c in zip(*parts, strict=True))
        del parts
        # Of several events on one pair, the latest vote or click stands.
        pair = (user.astype(np.int64) + 1) * len(data.catalog) + item
        order = np.argsort(2 * pair + touched, kind="stable")
        kept = order[np.append(np.diff(pair[order]) > 0, True) | (user[order] < 0)]
        del pair, order
        kept = kept[np.argsort(user[kept] + random.random(len(kept)))]
        users, counts = np.unique(user[kept], return_counts=True)
        columns = item[kept].astype(np.int32), liked[kept], rating[kept], touched[kept]
        return cls(
            users, offsets_of(counts), *columns, len(data.catalog), log is not data.impressions
        )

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


def _sample(
    log: Impressions, random: np.random.Generator, most_votes: int, most_readers: int
) -> Impressions:
    """The votes are only estimated, so that none is made and then dropped."""
    size, readers = np.diff(log.offsets), int(log.user.max(initial=-1)) + 2
    _, acted = log.acted()
    implied = (1 + _NEGATIVES_PER_CLICK) * np.bincount(acted, minlength=len(log))
    logged = np.where(log.kind == Kind.CLICK, implied, np.clip(implied, 1, size))
    supplied = np.zeros(readers, np.int64)
    np.maximum.at(supplied, log.user, log.history_stop - log.history_start)
    votes = logged.sum() + 2 * supplied[:-1].clip(0, _SUPPLIED_CLICKS).sum()
    share = min(most_votes / votes, most_readers / np.count_nonzero(np.bincount(log.user + 1)))
    if share >= 1:
        return log
    draws = random.random(readers + len(log))
    draws = np.where(log.user < 0, draws[readers:], draws[log.user])
    # However low the limits, one reader who clicked or voted is left.
    return log[draws <= max(share, draws[acted].min(initial=1))]


def _logged(log: Impressions, random: np.random.Generator) -> tuple[Array, ...]:
    blocks = []
    for lists, _ in segment_blocks(log.offsets):
        block = log[lists]
        owner, liked = owners(block.offsets), block.label == 1
        touched = liked | (block.kind == Kind.VOTE)[owner]
        clicks = np.bincount(owner, touched, len(block))
        wanted = _NEGATIVES_PER_CLICK * np.maximum(clicks, 0.25)
        chance = wanted / np.maximum(np.diff(block.offsets) - clicks, 1)
        kept = np.flatnonzero(touched | (random.random(len(liked)) < chance[owner]))
        columns = block.item[kept], liked[kept], block.rating[kept], touched[kept]
        blocks.append((block.time[owner[kept]], block.user[owner[kept]], *columns))
    time, *joined = (np.concatenate(column) for column in zip(*blocks, strict=True))
    order = np.argsort(time, kind="stable")
    return tuple(column[order] for column in joined)


def _unseen(log: Impressions, data: TrainingData, seed: int) -> list[tuple[Array, ...]]:
    """A click that came with no list has current articles as its dislikes."""
    if not (alone := log.kind == Kind.CLICK).any():
        return []
    clicked = data.protocol.queries(log[alone], data.activity).batch
    others = data.negatives(clicked, clicked.items, _NEGATIVES_PER_CLICK, seed)
    rows, places = np.nonzero(others >= 0)
    return [_implied(clicked.user[rows], others[rows, places], np.zeros(len(rows), bool))]


def _supplied(log: Impressions, random: np.random.Generator) -> tuple[Array, ...]:
    """The histories that came with a log. Another reader's click stands as each one's dislike."""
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
