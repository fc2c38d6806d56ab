"""How well the labelled queries of a file were ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from broadsheet.arrays import Array, offsets_of, segment_sums
from broadsheet.data.impressions import Kind
from broadsheet.metrics.ranking import per_group
from broadsheet.metrics.summary import summarise, summarise_errors
from broadsheet.models.base import Context, Model
from broadsheet.models.examples import Examples
from broadsheet.models.questions import Questions
from broadsheet.recommender.scoring import finite_scores, over_parts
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


class Judgement(NamedTuple):
    # One row per ranked group: an impression, or a reader's votes.
    reader: Array
    new_reader: Array
    kind: Array
    history: Array  # its length
    values: Array  # as from `per_group`
    among_new: Array  # the same for new articles alone
    # One value per vote, if the model's scores are ratings or log-odds.
    voter: Array
    error: Array

    @classmethod
    def of(cls, examples: Examples, scores: Array, novelty: Novelty, scale: str) -> "Judgement":
        batch, groups, first = examples.batch, examples.groups, examples.group_starts
        new, errors = novelty.items[batch.items], _errors(examples, scores, scale)
        new_groups, known = offsets_of(segment_sums(new, groups)), ~np.isnan(errors)
        return cls(
            batch.user[first],
            novelty.readers[batch.user[first]],
            batch.kind[first],
            (batch.history.stop - batch.history.start)[first],
            per_group(examples.label, scores, groups).astype(np.float32),
            per_group(examples.label[new], scores[new], new_groups).astype(np.float32),
            batch.user[batch.owner[known]],
            errors[known],
        )

    def summary(self) -> dict[str, Any]:
        result: dict[str, Any] = {**summarise(self.values, self.reader), "rmse": None}
        result["new_items"] = summarise(self.among_new, self.reader)
        strangers = self.new_reader
        result["new_readers"] = summarise(self.values[strangers], self.reader[strangers])
        if len(self.error):
            result["rmse"], result["intervals"]["rmse"] = summarise_errors(self.error, self.voter)
        return result


def judge(models: Sequence[Model[Any]], questions: Questions, novelty: Novelty) -> list[Judgement]:
    """Only a few numbers per group are kept of each part's scores."""
    parts = over_parts(_judge, (models, questions, novelty), questions.parts())
    return [
        Judgement(*map(np.concatenate, zip(*pieces, strict=True)))
        for pieces in zip(*parts, strict=True)
    ]


def result_of(
    model: Model[Any], own: Judgement, popular: Judgement, questions: Questions
) -> dict[str, Any]:
    """The model's metrics, with those of `popular` beside them."""
    return {
        "model": model.name,
        "protocol": questions.description,
        **own.summary(),
        "popular": popular.summary(),
        "notes": model.notes,
    }


def _judge(shared: tuple[Sequence[Model[Any]], Questions, Novelty], part: Array) -> list[Judgement]:
    models, questions, novelty = shared
    examples = questions.examples(part)
    return [
        Judgement.of(examples, finite_scores(model, examples.batch), novelty, model.scale)
        for model in models
    ]


def _errors(examples: Examples, scores: Array, scale: str) -> Array:
    """For each vote, the predicted rating or probability less the real one; otherwise NaN."""
    if scale == "rank":
        return np.full(len(scores), np.nan)
    if scale == "rating":
        return np.asarray(scores - examples.rating)
    voted = (examples.kind == Kind.VOTE)[examples.batch.owner]
    return np.where(voted, 0.5 + 0.5 * np.tanh(scores / 2) - examples.label, np.nan)
