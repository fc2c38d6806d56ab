"""Scoring labelled queries, and summing up how well they were ranked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from broadsheet.arrays import Array, offsets_of, segment_sums
from broadsheet.data.clock import END_OF_TIME, SECOND
from broadsheet.data.impressions import Kind
from broadsheet.metrics.ranking import per_group
from broadsheet.metrics.summary import summarise, summarise_errors
from broadsheet.models.base import Context, Model
from broadsheet.models.examples import SAMPLED_NEGATIVES, Examples, Protocol
from broadsheet.recommender.scoring import score_all
from broadsheet.signals.activity import Activity


@dataclass(frozen=True)
class Novelty:
    """Masks of the articles and readers of which the model knew no event. Row -1 is new."""

    items: Array
    readers: Array

    @classmethod
    def of(cls, activity: Activity, context: Context) -> "Novelty":
        active = activity.active_readers(np.arange(len(context.readers)))
        return cls(~activity.touched_items(len(context.catalog)), np.append(~active, True))


def result_of(
    model: Model[Any],
    baseline: Model[Any],
    examples: Examples,
    novelty: Novelty,
    protocol: Protocol,
) -> dict[str, Any]:
    """The model's metrics, with those of `popular` beside them."""
    return {
        "model": model.name,
        "protocol": describe(protocol, examples),
        **measure(examples, score_all(model, examples.batch), novelty, model.scale),
        "popular": measure(examples, score_all(baseline, examples.batch), novelty, "rank"),
        "notes": model.notes,
    }


def measure(examples: Examples, scores: Array, novelty: Novelty, scale: str) -> dict[str, Any]:
    batch, groups = examples.batch, examples.groups
    readers = batch.user[examples.group_starts]
    values = per_group(examples.label, scores, groups)
    result: dict[str, Any] = {**summarise(values, readers), "rmse": None}
    new = novelty.items[batch.items]
    among_new = per_group(examples.label[new], scores[new], offsets_of(segment_sums(new, groups)))
    result["new_items"] = summarise(among_new, readers)
    strangers = novelty.readers[readers]
    result["new_readers"] = summarise(values[strangers], readers[strangers])
    errors = _errors(examples, scores, scale)
    if (known := ~np.isnan(errors)).any():
        result["rmse"], bounds = summarise_errors(errors[known], batch.user[batch.owner][known])
        result["intervals"]["rmse"] = bounds
    return result


def describe(protocol: Protocol, examples: Examples) -> str:
    if protocol.frozen:
        name = "frozen: no event of the file is known"
    elif (examples.batch.views_until == END_OF_TIME).all():
        name = "no times: no event of the file is known"
    else:
        name = f"replay: clicks known {protocol.delay / SECOND:g} s late"
    if (examples.source < 0).any():
        name += f"; sampled, {SAMPLED_NEGATIVES} negatives per click"
    return name


def _errors(examples: Examples, scores: Array, scale: str) -> Array:
    """For each vote, the predicted rating or probability less the real one; otherwise NaN."""
    if scale == "rank":
        return np.full(1, np.nan)
    if scale == "rating":
        return np.asarray(scores - examples.rating)
    voted = (examples.kind == Kind.VOTE)[examples.batch.owner]
    return np.where(voted, 0.5 + 0.5 * np.tanh(scores / 2) - examples.label, np.nan)
