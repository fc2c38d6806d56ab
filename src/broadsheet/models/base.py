"""What every model is: a config class and a scorer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.history import History
from broadsheet.data.readers import Readers
from broadsheet.models.batch import Batch
from broadsheet.models.training_data import TrainingData
from broadsheet.retrieval.nearest import NearestTexts
from broadsheet.text.vectors import TextVectors

_CLICKS_EXPLAINED = 50


class Config(BaseModel):
    """The settings that every model has. A subclass's defaults are its default preset."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed and thread count give the same model."""
    validation: float = Field(0.1, ge=0, le=0.5)
    """The newest share of the log, on which settings are chosen."""
    max_impressions: int | None = Field(None, ge=1)
    """Use only this many of the newest lists, clicks or votes, to save memory and time."""
    refit: bool = False
    """Once the settings are chosen, learn again from the whole log."""
    feedback_delay: float = Field(60, ge=0, le=1e9)
    """Seconds until a logged click becomes known, in training and in evaluation."""
    encoder: Literal["pretrained", "words"] = "words"
    """Read articles with a sentence encoder, or learn their words from the log."""
    encoder_model: str | None = None
    """The sentence encoder's hub name or folder; by default chosen by language."""


@dataclass
class Context:
    """What a model may look up by row. It grows after training."""

    catalog: Catalog
    readers: Readers
    text: TextVectors

    @cached_property
    def nearest(self) -> NearestTexts:
        return NearestTexts(self.text)


class Contribution(NamedTuple):
    """A share of one score. The shares of a score add up to it."""

    reason: str  # plain words, such as "trending"; the title of `item` follows if there is one
    value: float
    item: int = -1
    baseline: bool = False  # true for a term whose level says nothing, such as an intercept


BECAUSE_YOU_READ = "because you read"
BROAD_APPEAL = "of broad appeal"

Settings = TypeVar("Settings", bound=Config)


class Model(ABC, Generic[Settings]):
    """Models are deep-copied for evaluation, and called by one thread at a time."""

    name: ClassVar[str]
    summary: ClassVar[str]
    config_type: type[Settings]
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    # For `broadsheet models`: the fields it reads, and what it does with the unseen.
    reads: ClassVar[tuple[str, ...]] = ()
    new_items: ClassVar[str] = "scored from their text"
    new_readers: ClassVar[str] = "scored from their history"
    # Whether logged clicks join a history that the data set supplies.
    live_history: ClassVar[bool] = False
    # Whether scoring a whole catalogue is cheaper than retrieving from it.
    exhaustive: ClassVar[bool] = False
    # Whether two readers' scores can differ at one moment.
    personal: ClassVar[bool] = True

    def __init__(self, config: Settings, context: Context) -> None:
        self.config = config
        self.context = context

    @property
    def scale(self) -> Literal["rank", "logit", "rating"]:
        """What a score means: only an order, the log-odds of a like, or a rating."""
        return "rank"

    @property
    def notes(self) -> list[str]:
        """What a fitted model did without, or did instead. Shown with its results."""
        return []

    @abstractmethod
    def fit(self, data: TrainingData) -> None:
        """Learn from `data.impressions`, forgetting any earlier fit."""

    def refit(self, data: TrainingData) -> None:
        """Learn from the whole log, with what `fit` chose on validation. `data.held` is empty."""

    @abstractmethod
    def score(self, batch: Batch) -> Array:
        """One finite float32 per candidate, whatever else is in the batch."""

    def refresh(self, rows: Array) -> None:
        """These articles have new text. Rows without any may appear unannounced."""

    def forget(self, user: int) -> None:
        """Erase whatever was learned about this one reader."""

    def factors(self, queries: Batch) -> tuple[Array, Array] | None:
        """If every score is a dot product: float32 vectors of the queries and of all articles."""
        return None

    def explain_all(self, queries: Batch) -> list[list[Contribution]]:
        """For each candidate of any number of queries."""
        if len(queries) == 1:
            return self.explain(queries)
        asking = np.flatnonzero(np.diff(queries.offsets))[:, None]
        return [shares for one in asking for shares in self.explain(queries[one])]

    def explain(self, query: Batch) -> list[list[Contribution]]:
        """For each candidate of one query. By default: what leaving out each click would change."""
        entries, _ = query.history.latest()
        first = max(0, len(entries) - _CLICKS_EXPLAINED)
        without = [np.delete(entries, at) for at in range(first, len(entries))]
        variants = [entries, entries[:0], *without]
        bounds = np.cumsum([0, *map(len, variants)])
        history = History(np.concatenate(variants, dtype=entries.dtype), bounds[:-1], bounds[1:])
        batch = replace(query[np.zeros(len(variants), np.int64)], history=history)
        scores = self.score(batch).reshape(len(variants), -1).astype(np.float64)
        explained = []
        for full, alone, *others in scores.T.tolist():
            clicks = [
                Contribution(BECAUSE_YOU_READ, full - other, item, baseline=sign < 0)
                for other, (item, sign) in zip(
                    others, entries[first:][["item", "sign"]].tolist(), strict=True
                )
            ]
            rest = full - alone - sum(click.value for click in clicks)
            explained.append(
                [
                    Contribution(BROAD_APPEAL, alone, baseline=True),
                    *clicks,
                    Contribution("in line with your reading", rest, baseline=True),
                ]
            )
        return explained

    def dump(self) -> dict[str, Any]:
        """What `restore` needs: nested dicts and lists of JSON values and NumPy arrays."""
        return {}

    def restore(self, saved: dict[str, Any]) -> None:
        """Become the fitted model that `dump` described."""
