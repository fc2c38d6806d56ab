"""GroupLens neighbourhoods of readers and of items.

Votes are centred on the mean of their item and of their reader. Similarity is the cosine of the
centred votes, shrunk where few are shared. A score is those means plus the neighbours' centred
votes, averaged by similarity.
"""

from abc import abstractmethod
from dataclasses import asdict
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import Field
from scipy import sparse

from broadsheet.arrays import Array, grown, offsets_of, owners
from broadsheet.data.impressions import CLICK, DISLIKE
from broadsheet.models.base import Config, Model
from broadsheet.models.batch import Batch
from broadsheet.models.factor.votes import Scale, Votes
from broadsheet.models.training_data import TrainingData

# Every pair of readers or items is compared, so a larger log is sampled.
_MOST_VOTES, _MOST_READERS = 3_000_000, 50_000
_ROWS_AT_ONCE = 256
# A mean is shrunk as if it had this many more votes of no opinion.
_MEAN_PRIOR = 5


class NeighboursConfig(Config):
    refit: bool = True
    neighbours: int = Field(100, ge=1, le=100_000)
    """How many of the most similar readers or items count."""
    shrinkage: float = Field(25, ge=0)
    """Similarity is multiplied by n / (n + shrinkage), for n shared votes."""
    damping: float = Field(0.3, gt=0)
    """Added to the sum of similarities, so that a few weak neighbours move a score little."""
    history: int = Field(1000, ge=1, le=100_000)
    """How many votes and clicks of one reader are read."""


class UserKnnConfig(NeighboursConfig):
    pass


class ItemKnnConfig(NeighboursConfig):
    pass


Settings = TypeVar("Settings", bound=NeighboursConfig)


class Neighbours(Model[Settings]):
    new_items = "scored as an average item until they have votes in training"
    new_readers = "scored from their votes and clicks, with no retraining"
    exhaustive = True

    _table: sparse.csr_array

    @property
    def scale(self) -> Literal["rank", "logit", "rating"]:
        return self._scale

    def fit(self, data: TrainingData) -> None:
        votes = Votes.of(data, self.config.seed, _MOST_VOTES, _MOST_READERS)
        rated = bool(np.isfinite(votes.rating).all())
        self._scale: Literal["rank", "logit", "rating"] = "logit" if votes.explicit else "rank"
        if rated:
            self._scale = "rating"
        self._ratings = Scale.of_ratings(np.where(rated, votes.rating, np.nan), votes.liked)
        targets = self._targets(votes.rating, votes.liked)
        self._item_means = _means(votes.item, targets, votes.items)
        targets -= self._item_means[votes.item]
        targets -= _means(votes.reader, targets, len(votes.users))[votes.reader]
        place = np.arange(len(targets)) - votes.offsets[votes.reader]
        kept = (votes.users >= 0)[votes.reader] & (place < self.config.history)
        pairs = votes.users[votes.reader[kept]], votes.item[kept]
        shape = len(self.context.readers), votes.items
        self._learn(sparse.csr_array((targets[kept], pairs), shape, np.float32))

    def refit(self, data: TrainingData) -> None:
        self.fit(data)

    def score(self, batch: Batch) -> Array:
        known, scores = self._table.shape[1], np.zeros(len(batch.items))
        self._item_means = grown(self._item_means, len(self.context.catalog))
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            queries = slice(start, start + _ROWS_AT_ONCE)
            pairs = np.arange(batch.offsets[start], batch.offsets[min(queries.stop, len(batch))])
            entries, offsets = batch.history[queries].latest(self.config.history)
            owner, items, count = owners(offsets), entries["item"], len(offsets) - 1
            targets = self._targets(entries["rating"], entries["sign"] != DISLIKE)
            targets -= self._item_means[items]
            # Clicks come with no dislikes, so they say nothing of a reader's mean.
            voted, seen = entries["sign"] != CLICK, items < known
            level = _means(owner[voted], targets[voted], count)
            centred = (targets - level[owner])[seen], (owner[seen], items[seen])
            history = sparse.csr_array(centred, (count, known), np.float32)
            sums, weights = self._neighbourhood(history, batch.user[queries])
            scores[pairs] = level[batch.owner[pairs] - start] + self._item_means[batch.items[pairs]]
            if len(pairs := pairs[batch.items[pairs] < known]):
                at = batch.owner[pairs] - start, batch.items[pairs]
                scores[pairs] += _at(sums, *at) / (_at(weights, *at) + self.config.damping)
        mean, spread = self._ratings.mean, self._ratings.spread
        if self._scale == "rating":
            return (mean + spread * scores).astype(np.float32)
        # The tangent of the logit keeps apart the scores that lie beyond 0 or 1.
        mean = min(max(mean, 0.01), 0.99)
        logits = np.log(mean / (1 - mean)) + spread * scores / (mean * (1 - mean))
        return np.asarray(logits, np.float32)

    def dump(self) -> dict[str, Any]:
        table = self._table
        return {
            "scale": self._scale,
            "ratings": asdict(self._ratings),
            "item_means": self._item_means,
            "table": [table.data, table.indices, table.indptr],
            "shape": list(table.shape),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._scale, self._ratings = saved["scale"], Scale(**saved["ratings"])
        self._item_means = saved["item_means"]
        # SciPy checks no bounds either, and check_format skips the offsets of an empty table.
        if (saved["table"][2][:-1] > saved["table"][2][1:]).any():
            raise ValueError("the rows of the table overlap")
        if saved["shape"][1] > len(self.context.catalog):
            raise ValueError("the table has more articles than the catalogue")
        table = sparse.csr_array(tuple(saved["table"]), tuple(saved["shape"]), copy=True)
        table.check_format()
        self._hold(table)

    @abstractmethod
    def _learn(self, centred: sparse.csr_array) -> None:
        """From the centred votes, readers by items."""

    @abstractmethod
    def _neighbourhood(self, history: sparse.csr_array, users: Array) -> tuple[Any, Any]:
        """Queries by items: the sums of similarity times centred vote, and of similarity."""

    def _hold(self, table: sparse.csr_array) -> None:
        self._table = table

    def _targets(self, ratings: Array, liked: Array) -> Array:
        rated = self._scale == "rating"
        return self._ratings.targets(ratings if rated else np.full(len(liked), np.nan), liked)

    def _nearest(self, rows: sparse.csr_array, others: "_Columns", own: Array) -> sparse.csr_array:
        """Each row's positive similarities to its nearest columns, but for column `own`."""
        shared = _pattern(rows) @ others.pattern
        shared.data /= shared.data + self.config.shrinkage
        similar = (_unit(rows) @ others.unit).multiply(shared).tocsr()
        similar.data[similar.indices == own[owners(similar.indptr)]] = 0
        kept = []
        for start, stop in zip(similar.indptr[:-1], similar.indptr[1:], strict=True):
            places, most = (
                start + np.flatnonzero(similar.data[start:stop] > 0),
                self.config.neighbours,
            )
            if len(places) > most:
                # Equal similarities are settled by column, whatever else is in the batch.
                places = places[np.argsort(similar.indices[places])]
                places = places[np.argpartition(-similar.data[places], most)[:most]]
            kept.append(places)
        places, offsets = np.concatenate(kept), offsets_of(np.array([len(row) for row in kept]))
        return sparse.csr_array(
            (similar.data[places], similar.indices[places], offsets), similar.shape
        )


class UserKnn(Neighbours[UserKnnConfig]):
    name = "user-knn"
    summary = "The votes of the most similar readers"
    config_type = UserKnnConfig

    def forget(self, user: int) -> None:
        if user < self._table.shape[0]:
            self._table.data[self._table.indptr[user] : self._table.indptr[user + 1]] = 0
            self._hold(self._table)

    def _learn(self, centred: sparse.csr_array) -> None:
        self._hold(centred)

    def _hold(self, table: sparse.csr_array) -> None:
        table.eliminate_zeros()
        self._table, self._voted, self._readers = table, _pattern(table), _Columns(table)

    def _neighbourhood(self, history: sparse.csr_array, users: Array) -> tuple[Any, Any]:
        nearest = self._nearest(history, self._readers, users)
        return nearest @ self._table, nearest @ self._voted


class ItemKnn(Neighbours[ItemKnnConfig]):
    name = "item-knn"
    summary = "The reader's own votes on the most similar items"
    config_type = ItemKnnConfig

    def _learn(self, centred: sparse.csr_array) -> None:
        by_item = centred.T.tocsr()
        items, rows = _Columns(by_item), np.arange(by_item.shape[0])
        parts = np.split(rows, rows[_ROWS_AT_ONCE::_ROWS_AT_ONCE])
        nearest = [self._nearest(by_item[part], items, part) for part in parts]
        self._hold(sparse.vstack(nearest, format="csr").T.tocsr())

    def _neighbourhood(self, history: sparse.csr_array, users: Array) -> tuple[Any, Any]:
        return history @ self._table, _pattern(history) @ self._table


class _Columns:
    """Rows turned into columns, ready to be compared with."""

    def __init__(self, rows: sparse.csr_array) -> None:
        self.unit = _unit(rows).T.tocsr()
        self.pattern = _pattern(self.unit)


def _means(owner: Array, values: Array, count: int) -> Array:
    sums, sizes = np.bincount(owner, values, count), np.bincount(owner, minlength=count)
    return np.asarray(sums / (sizes + _MEAN_PRIOR), np.float32)


def _pattern(rows: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((np.ones_like(rows.data), rows.indices, rows.indptr), rows.shape)


def _unit(rows: sparse.csr_array) -> sparse.csr_array:
    owner = owners(rows.indptr)
    lengths = np.sqrt(np.bincount(owner, rows.data**2)).clip(1e-9).astype(np.float32)
    return sparse.csr_array((rows.data / lengths[owner], rows.indices, rows.indptr), rows.shape)


def _at(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    if matrix.shape[0] * matrix.shape[1] < 50 * (matrix.nnz + len(rows)):
        return np.asarray(matrix.toarray()[rows, columns])
    matrix.sort_indices()
    return np.asarray(matrix[rows, columns])
