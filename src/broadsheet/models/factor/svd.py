"""SVD and SVD++, and all that the topic models share with them."""

from dataclasses import asdict, fields
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl

from broadsheet.arrays import Array, grown
from broadsheet.models.base import BROAD_APPEAL, Context, Contribution, Model
from broadsheet.models.batch import Batch
from broadsheet.models.factor.config import SvdConfig, SvdPlusPlusConfig
from broadsheet.models.factor.descent import pair_scores
from broadsheet.models.factor.groups import Groups
from broadsheet.models.factor.layout import (
    FACTORS,
    ITEM_BIAS,
    READER_BIAS,
    Content,
    free_width,
    lanes_for,
)
from broadsheet.models.factor.learner import Learner
from broadsheet.models.factor.tastes import Tastes
from broadsheet.models.factor.votes import Scale, Votes
from broadsheet.models.training_data import TrainingData

_QUERIES_AT_ONCE = 1024
_LIKED_BY_SIMILAR_READERS = "liked by readers like you"

Settings = TypeVar("Settings", bound=SvdConfig)


class FactorModel(Model[Settings]):
    new_items = "scored as an average item until they have votes in training"
    new_readers = "scored from their votes and clicks, with no retraining"
    exhaustive = True

    tastes: Tastes
    ratings: Scale
    explicit: bool
    curve: list[dict[str, float]]
    """Points of `epochs` and `rmse`; for topics, first some of `sweeps` and `log_likelihood`."""

    def __init__(self, config: Settings, context: Context) -> None:
        super().__init__(config, context)
        self.groups, self._sampled = Groups(), False
        self._items, self._known = np.zeros((0, 0), np.float32), 0
        self._grouped: tuple[pl.DataFrame | None, dict[str, int]] = None, {}
        self._solved: tuple[Batch, Array] | None = None

    @property
    def scale(self) -> Literal["rank", "logit", "rating"]:
        return "rank" if not self.explicit else "rating" if self.ratings.spread else "logit"

    @property
    def notes(self) -> list[str]:
        return [
            "The log is past max_votes or max_readers, so a sample of its readers was learned from."
        ] * self._sampled

    def fit(self, data: TrainingData) -> None:
        votes = self._votes(data)
        learner = self._learner(votes, Content.none(votes.items))
        errors = learner.train(self.config.epochs)
        self.curve = [{"epochs": done, "rmse": rmse} for done, rmse in enumerate(errors, 1)]
        self._keep(learner)

    def refit(self, data: TrainingData) -> None:
        self.fit(data)

    def score(self, batch: Batch) -> Array:
        scores = np.empty(len(batch.items), np.float32)
        for start in range(0, len(batch), _QUERIES_AT_ONCE):
            queries = slice(start, start + _QUERIES_AT_ONCE)
            pairs = slice(batch.offsets[start], batch.offsets[min(queries.stop, len(batch))])
            readers = self.readers(batch, queries)
            items = np.array(batch.items[pairs], np.int32)
            pair_scores(readers, self.items, batch.owner[pairs] - start, items, scores[pairs])
        return scores

    def factors(self, queries: Batch) -> tuple[Array, Array]:
        return self.readers(queries, slice(None)), self.items

    def explain(self, query: Batch) -> list[list[Contribution]]:
        return self.explain_all(query)

    def explain_all(self, queries: Batch) -> list[list[Contribution]]:
        # A feed asks for reasons right after its scores, and the readers need not be solved again.
        solved = self._solved
        known = solved and solved[0].history is queries.history and solved[0].user is queries.user
        readers = solved[1] if solved and known else self.readers(queries, slice(None))
        self._solved, explained, ends = None, [], queries.offsets.tolist()
        for reader, start, stop in zip(readers.astype(float), ends, ends[1:], strict=False):
            if start < stop:
                level = Contribution("your usual level", reader[READER_BIAS], -1, True)
                parts = self._reasons(reader, queries.items[start:stop])
                explained += [[*reasons, level] for reasons in parts]
        return explained

    def readers(self, batch: Batch, queries: slice) -> Array:
        """On the scale of the scores."""
        entries, offsets = batch.history[queries].latest(self.config.history)
        group = self._groups_of(batch.user[queries])
        readers = self.tastes.readers(entries, offsets, group, self.items, self.ratings)
        if self.ratings.spread:
            readers *= np.float32(self.ratings.spread)
            readers[:, READER_BIAS] += np.float32(self.ratings.mean)
        self._solved = (batch, readers) if len(readers) == len(batch) else None
        return readers

    def forget(self, user: int) -> None:
        self._solved = None

    @property
    def items(self) -> Array:
        """A vector for every row of the catalogue."""
        if self._known < (rows := len(self.context.catalog)):
            self._items = grown(self._items, rows)
            self._items[self._known : rows] = self._new_items(np.arange(self._known, rows))
            self._known = rows
        return self._items[: self._known]

    def dump(self) -> dict[str, Any]:
        return {
            "items": self._items[: self._known],
            "tastes": {field.name: getattr(self.tastes, field.name) for field in fields(Tastes)},
            "ratings": asdict(self.ratings),
            "explicit": self.explicit,
            "sampled": self._sampled,
            "groups": self.groups.dump(),
            "curve": self.curve,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._items, self._known = np.array(saved["items"], np.float32), len(saved["items"])
        self.tastes, self.ratings = Tastes(**saved["tastes"]), Scale(**saved["ratings"])
        # Compiled code checks no bounds.
        width = lanes_for(self._items.shape[1])
        shapes = self._items.shape[1:], self.tastes.group_means.shape[1:], self.tastes.prior.shape
        if shapes != ((width,), (width,), (3, width)) or self.tastes.group_means.dtype != "f4":
            raise ValueError("the readers' and the items' vectors do not match")
        touched = self.tastes.touched_weights
        if touched.shape[1:] != (free_width(self.config.factors),) or touched.dtype != "f4":
            raise ValueError("the weights of touched items do not match the factors")
        self.explicit, self._sampled = saved["explicit"], saved["sampled"]
        self.groups, self.curve = Groups.restore(saved["groups"]), saved["curve"]

    def _votes(self, data: TrainingData) -> Votes:
        config, loss = self.config, self.config.loss
        votes = Votes.of(data, config.seed, config.max_votes, config.max_readers)
        squared = loss == "squared" or (loss == "auto" and np.isfinite(votes.rating).all())
        self.ratings = Scale.of_ratings(votes.rating, votes.liked) if squared else Scale()
        self.explicit, self._sampled = votes.explicit, votes.sampled
        return votes

    def _learner(self, votes: Votes, content: Content) -> Learner:
        self._grouped = None, {}
        return Learner(votes, self.ratings, content, self._groups_of(votes.users), self.config)

    def _keep(self, learner: Learner) -> None:
        self.tastes, self._items = Tastes.of(learner), learner.items.vectors
        self._known = len(self._items)

    def _new_items(self, rows: Array) -> Array:
        vectors = np.zeros((len(rows), self._items.shape[1]), np.float32)
        vectors[:, READER_BIAS] = 1
        return vectors

    def _reasons(self, reader: Array, rows: Array) -> list[list[Contribution]]:
        """For each item, every part of its score but the reader's bias."""
        return self._from_votes(reader, self.items[rows])

    def _from_votes(self, reader: Array, vectors: Array) -> list[list[Contribution]]:
        biases = (vectors[:, ITEM_BIAS] * reader[ITEM_BIAS]).tolist()
        matches = (vectors[:, FACTORS:] @ reader[FACTORS:]).tolist()
        return [
            [Contribution(BROAD_APPEAL, bias), Contribution(_LIKED_BY_SIMILAR_READERS, match)]
            for bias, match in zip(biases, matches, strict=True)
        ]

    def _groups_of(self, users: Array) -> Array:
        if not self.groups.cuts:
            return np.zeros(len(users), np.int64)
        table, names = self.context.readers.table, self.context.readers.ids.names
        if self._grouped[0] is not table:
            found = self.groups.of(table.drop("user"), len(table)).tolist()
            self._grouped = table, dict(zip(table["user"], found, strict=True))
        group = self._grouped[1]
        return np.array([group.get(names[u], 0) if u >= 0 else 0 for u in users.tolist()], np.int64)


class Svd(FactorModel[SvdConfig]):
    name = "svd"
    summary = "Biases and factors: logistic for likes, squared error for ratings"
    config_type = SvdConfig


class SvdPlusPlus(FactorModel[SvdPlusPlusConfig]):
    name = "svd++"
    summary = "SVD in which a reader's vector also follows from which items they touched"
    config_type = SvdPlusPlusConfig
