"""`blend`: small forests that add the signals to the scores of other models."""

from typing import Any, ClassVar

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.impressions import Kind
from broadsheet.models import registry
from broadsheet.models.base import Contribution, Model
from broadsheet.models.batch import Batch
from broadsheet.models.blend import features, fitting, reasons
from broadsheet.models.blend.config import BlendConfig
from broadsheet.models.blend.forest import Forest
from broadsheet.models.blend.taste import Taste
from broadsheet.models.training_data import TrainingData
from broadsheet.progress import note


class Blend(Model[BlendConfig]):
    """The list ranker scores a logged impression, and may compare its candidates with each other.

    The vote ranker scores logged votes: whether an article is liked, given that it was judged.
    The open ranker scores each candidate on its own, and serves `rank` and every feed.
    """

    name = "blend"
    summary = "LightGBM over past-only counters and the scores of caum and svd-lda"
    config_type = BlendConfig
    reads: ClassVar[tuple[str, ...]] = (
        *("title", "abstract", "body", "entities", "category", "subcategory"),
        *("published", "time", "user attributes"),
    )
    new_items = "scored from their text, and from their counts as soon as they have any"
    new_readers = "scored from their history; without one, by what is being read"
    live_history = True

    parts: dict[str, Model[Any]]
    anchor: str | None  # the part that did best alone, if the forests add to its score
    taste: Taste
    open_ranker: Forest
    list_ranker: Forest | None
    vote_ranker: Forest | None
    choices: dict[str, Any]  # what validation showed
    _material: fitting.Material | None = None
    _scored: tuple[Batch, Array, Array] | None = None

    def fit(self, data: TrainingData) -> None:
        material = fitting.fit(self, data)
        self._material = material if self.config.refit and len(data.held) else None
        if not len(data.held):
            self._refit_parts(data)
        used = " and ".join(self.parts) or "no other model"
        note(f"blend keeps {used} beside its signals.")

    def fit_parts(self, data: TrainingData, voted: bool) -> None:
        self.parts = {name: self._new_part(name, voted) for name in self.config.parts}
        inner = data.split(0.1, self.config.seed)
        inner = inner if (inner.impressions.label == 1).any() else data.split(0)
        for part in self.parts.values():
            part.fit(inner)
            inner.release()

    def refit(self, data: TrainingData) -> None:
        if self._material is not None and self.list_ranker is not None:
            self.list_ranker = fitting.refit_lists(self._material, self.list_ranker)
        self._material = None
        self._refit_parts(data)

    def table(self, batch: Batch) -> tuple[Array, Array]:
        blocks, nearest = features.signals(self.context, self.taste, batch)
        scores = {name: part.score(batch) for name, part in self.parts.items()}
        return features.table_of(blocks, scores), nearest

    def score(self, batch: Batch) -> Array:
        table, nearest = self.table(batch)
        self._scored = (batch, table, nearest) if len(batch) == 1 else None
        scores, left = np.zeros(len(table), np.float32), np.ones(len(table), bool)
        for kind, ranker in ((Kind.LIST, self.list_ranker), (Kind.VOTE, self.vote_ranker)):
            if ranker is not None and (batch.kind == kind).any():
                wide = (
                    features.with_list_columns(table, batch.offsets) if kind == Kind.LIST else table
                )
                rows = (batch.kind == kind)[batch.owner]
                scores[rows], left[rows] = ranker.score(wide[rows]), False
        scores[left] = self.open_ranker.score(table if left.all() else table[left])
        return scores + table[:, features.NAMES.index(self.anchor)] if self.anchor else scores

    def explain(self, query: Batch) -> list[list[Contribution]]:
        table, nearest = self._table_again(query)
        shares = self.open_ranker.shares(table)
        if self.anchor:
            # A part's level says nothing, so only its lead over its usual score is its share.
            column, usual = features.NAMES.index(self.anchor), self.choices["usual_score"]
            shares[:, column] += table[:, column] - usual
            shares[:, -1] += usual
        topics = [Contribution("", 0)] * len(table)
        if "svd-lda" in self.parts:
            topics = [
                max(terms, key=lambda term: (not term.baseline, term.value))
                for terms in self.parts["svd-lda"].explain(query)
            ]
        categories = [self.context.catalog.articles[row].category for row in query.items.tolist()]
        return reasons.contributions(shares, table, nearest, categories, topics)

    def refresh(self, rows: Array) -> None:
        self.taste.refresh(rows)
        for part in self.parts.values():
            part.refresh(rows)

    def forget(self, user: int) -> None:
        self._scored = None
        for part in self.parts.values():
            part.forget(user)

    def dump(self) -> dict[str, Any]:
        return {
            # With their settings, so that a change of their defaults leaves this model as it is.
            "parts": {
                name: {"config": part.config.model_dump(mode="json"), "state": part.dump()}
                for name, part in self.parts.items()
            },
            "anchor": self.anchor,
            "taste": self.taste.saved,
            "columns": features.LIST_NAMES,
            "open_ranker": self.open_ranker.text,
            "list_ranker": None if self.list_ranker is None else self.list_ranker.text,
            "vote_ranker": None if self.vote_ranker is None else self.vote_ranker.text,
            "choices": self.choices,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        if tuple(saved["columns"]) != features.LIST_NAMES:
            raise ValueError("its rankers read other signals than this release computes")
        self.parts = {}
        for name in filter(saved["parts"].__contains__, features.PARTS):
            kind, part = registry.model_type(name), saved["parts"][name]
            self.parts[name] = kind(
                registry.configure(kind, "default", part["config"]), self.context
            )
            self.parts[name].restore(part["state"])
        self.anchor, self.choices = saved["anchor"], saved["choices"]
        self.taste = Taste(self.context, saved["taste"])
        self.open_ranker = Forest(saved["open_ranker"], len(features.NAMES))
        self.list_ranker, self.vote_ranker = (
            None if (text := saved[name]) is None else Forest(text, len(columns))
            for name, columns in (
                ("list_ranker", features.LIST_NAMES),
                ("vote_ranker", features.NAMES),
            )
        )

    def _table_again(self, query: Batch) -> tuple[Array, Array]:
        """A feed asks for reasons right after its scores, and most of the work is the same."""
        scored, self._scored = self._scored, None
        if scored and scored[0].history is query.history and scored[0].time is query.time:
            places = {row: at for at, row in enumerate(scored[0].items.tolist())}
            if None not in (wanted := [places.get(row) for row in query.items.tolist()]):
                return scored[1][np.array(wanted)], scored[2][np.array(wanted)]
        return self.table(query)

    def _new_part(self, name: str, voted: bool) -> Model[Any]:
        settings = self.config.model_dump(include={"seed", "encoder", "encoder_model"})
        if name == "caum":
            settings |= self.config.model_dump(include={"epochs", "max_steps", "device"})
        elif not voted:
            # Beside counters and caum, the slow refinements of svd-lda are not worth their time.
            settings |= {"wording": False, "sweeps": 20, "epochs": 10}
            settings |= {"max_votes": 3_000_000, "max_readers": 50_000}
        kind = registry.model_type(name)
        return kind(registry.configure(kind, "default", settings), self.context)

    def _refit_parts(self, data: TrainingData) -> None:
        for part in self.parts.values():
            part.refit(data)
            data.release()
        self.taste = Taste.fit(self.context, data)
