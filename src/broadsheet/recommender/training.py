"""From a log to a recommender."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from broadsheet import memory
from broadsheet.data.clock import NO_TIME, SECOND
from broadsheet.data.impressions import UNLABELLED, Impressions
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.models import registry
from broadsheet.models.base import Config, Context, Model
from broadsheet.models.examples import Protocol
from broadsheet.models.plain import Popular, PopularConfig
from broadsheet.models.training_data import TrainingData
from broadsheet.progress import note
from broadsheet.recommender.intake import refuse_far_future
from broadsheet.recommender.measure import Novelty, judge, result_of
from broadsheet.recommender.recommender import Facts, Recommender
from broadsheet.signals.activity import Activity
from broadsheet.signals.ages import usual_max_age
from broadsheet.text.vectors import TextVectors

# The whole log, the part that is learned from, its queries, and the past that validation sees.
_COPIES_OF_THE_PAST = 4


def train(
    log: Log,
    model: str | Config | type[Model[Any]] = registry.DEFAULT,
    *,
    preset: str = "default",
    checkpoints: str | Path | None = None,
    **settings: Any,
) -> Recommender:
    """Train a model, given by name, by class or by its typed config.

    `settings`, such as `seed`, override the preset's. With a `checkpoints` folder, an interrupted
    run of a neural model goes on where it stopped.
    """
    kind, config = resolve(model, preset, settings)
    _check_labels(log)
    refuse_far_future(log.impressions.time, NO_TIME, log.source)
    impressions = _newest(log.impressions, config.max_impressions)
    _check_memory(impressions)
    catalog = copy.deepcopy(log.catalog)
    device = getattr(config, "device", "auto")
    text = TextVectors(catalog, device=device)
    if config.encoder == "pretrained":
        text = TextVectors.from_encoder(catalog, config.encoder_model, device)
    context = Context(catalog, copy.deepcopy(log.readers), text)
    protocol = Protocol(round(config.feedback_delay * SECOND), kind.live_history)
    folder = None if checkpoints is None else Path(checkpoints)
    whole = TrainingData.of(catalog, impressions, protocol, log.knowledge, folder)
    data = whole.split(config.validation, config.seed)

    fitted, baseline = kind(config, context), Popular(PopularConfig(), context)
    fitted.fit(data)
    baseline.fit(data)
    facts = Facts(usual_max_age(catalog, impressions), log.like_from, preset=preset)
    facts.impressions = len(log.impressions)
    if len(impressions) < len(log.impressions):
        facts.learned_since = int(impressions.time.min())
    facts.read_options = log.options.model_dump(exclude_defaults=True)
    if len(data.held) and len(data.validation):
        own, popular = judge([fitted, baseline], data.questions, Novelty.of(data.activity, context))
        facts.validation = result_of(fitted, own, popular, data.questions)
    held = len(data.held)
    del data
    if config.refit and held:
        fitted.refit(whole)
    for message in fitted.notes:
        note(message)
    return Recommender(fitted, baseline, whole.activity, facts)


def resolve(
    model: str | Config | type[Model[Any]], preset: str, settings: dict[str, Any]
) -> tuple[type[Model[Any]], Config]:
    """Check a model's name, preset and settings."""
    if isinstance(model, Config):
        kind, settings = registry.owner_of(model), model.model_dump() | settings
    else:
        kind = registry.model_type(model) if isinstance(model, str) else model
    return kind, registry.configure(kind, preset, settings)


def _newest(impressions: Impressions, most: int | None) -> Impressions:
    if most is None or most >= len(impressions):
        return impressions
    return impressions[np.sort(np.argsort(impressions.time, kind="stable")[-most:])]


def _check_memory(impressions: Impressions) -> None:
    sizes = _COPIES_OF_THE_PAST * Activity.size_for(impressions)
    newest_first = sizes[np.argsort(impressions.time, kind="stable")[::-1]]
    fitting = int(np.searchsorted(np.cumsum(newest_first), 0.8 * memory.available()))
    memory.require(
        sizes.sum(),
        f"Training on {len(impressions):,} impressions",
        f"Use the newest ones only, with --set max_impressions={max(fitting, 1)}.",
    )


def _check_labels(log: Log) -> None:
    labels = log.impressions.label
    if (labels == UNLABELLED).any():
        raise BroadsheetError(
            f"{log.source}: labels are missing, so it cannot be trained on. Use it with `predict`."
        )
    if not (labels == 1).any():
        raise BroadsheetError(f"{log.source} holds no click or like, so there is nothing to learn.")
