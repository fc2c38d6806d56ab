"""Scoring a file of any size, a part at a time, wherever the current executor runs."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from broadsheet import executor
from broadsheet.arrays import Array, spans
from broadsheet.models.base import Model
from broadsheet.models.batch import Batch
from broadsheet.models.questions import Questions
from broadsheet.progress import track

Shared = TypeVar("Shared")
Result = TypeVar("Result")

_FEW_PARTS = 3


def over_parts(
    function: Callable[[Shared, Array], Result], shared: Shared, parts: list[Array]
) -> Iterator[Result]:
    # Workers take longer to start on a file than this process takes to finish a few parts.
    where = executor.current() if len(parts) > _FEW_PARTS else executor.Executor()
    return track(where.map(function, shared, parts), "Scoring", len(parts))


def finite_scores(model: Model[Any], batch: Batch) -> Array:
    scores = model.score(batch) if len(batch) else np.zeros(0, np.float32)
    if not np.isfinite(scores).all():
        raise FloatingPointError(f"{model.name} gave a score that is NaN or infinite")
    return scores


def score_all(model: Model[Any], questions: Questions) -> Array:
    """A score for each candidate of the impressions, in their order."""
    offsets, parts = questions.impressions.offsets, questions.parts()
    scores = np.empty(offsets[-1], np.float32)
    for found, part in zip(over_parts(_score, (model, questions), parts), parts, strict=True):
        scores[spans(offsets[part], offsets[part + 1])[0]] = found
    return scores


def _score(shared: tuple[Model[Any], Questions], part: Array) -> Array:
    model, questions = shared
    examples = questions.logged(part)
    scores = np.empty(len(examples.source), np.float32)
    scores[examples.source] = finite_scores(model, examples.batch)
    return scores
