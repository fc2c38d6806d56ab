"""Scoring a batch of any size, a part at a time, wherever the current executor runs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from broadsheet import executor
from broadsheet.arrays import Array
from broadsheet.models.base import Model
from broadsheet.models.batch import Batch
from broadsheet.progress import track

_CANDIDATES_PER_PART = 100_000


def score_all(model: Model[Any], batch: Batch) -> Array:
    return np.concatenate([scores for _, scores in scored_parts(model, batch)])


def scored_parts(model: Model[Any], batch: Batch) -> Iterator[tuple[range, Array]]:
    """Consecutive runs of queries, each with the scores of its candidates."""
    marks = np.arange(_CANDIDATES_PER_PART, len(batch.items), _CANDIDATES_PER_PART)
    cuts = np.unique(np.searchsorted(batch.offsets, marks))
    parts = [range(*ends) for ends in pairwise([0, *cuts[cuts < len(batch)].tolist(), len(batch)])]
    # Workers take longer to start on a batch than this process takes to finish one part.
    where = executor.current() if len(parts) > 1 else executor.Executor()
    scores = track(where.map(_score, (model, batch), parts), "Scoring", len(parts))
    return zip(parts, scores, strict=True)


def _score(shared: tuple[Model[Any], Batch], queries: range) -> Array:
    model, batch = shared
    if len(queries) < len(batch):
        batch = batch[np.arange(queries.start, queries.stop)]
    scores = model.score(batch)
    if not np.isfinite(scores).all():
        raise FloatingPointError(f"{model.name} gave a score that is NaN or infinite")
    return scores
