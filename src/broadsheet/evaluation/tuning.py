"""Searching for settings, on the validation slice of a training log and nothing else."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from broadsheet import executor, limits
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.attempts import attempt
from broadsheet.evaluation.identity import code_key, kept_in, key_of, log_key, settings_key
from broadsheet.extras import needing
from broadsheet.files import replacing
from broadsheet.metrics.ranking import NAMES
from broadsheet.models import registry
from broadsheet.models.base import Config, Model
from broadsheet.progress import note
from broadsheet.recommender.training import resolve, train

FORMAT = 1


def tune(
    log: Log,
    model: str | Config | type[Model[Any]] = registry.DEFAULT,
    *,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    search: Mapping[str, str] | None = None,
    trials: int = 20,
    metric: str = "auc",
    studies: str | Path | None = None,
    fresh: bool = False,
) -> dict[str, Any]:
    """Try the preset, then what Optuna's TPE proposes. `settings` stay fixed.

    `search` maps settings to "a,b,c", "low:high" or "low:high:log". Trials are kept in the folder
    `studies`, so the same call goes on after an interruption, or up to a higher `trials`.
    """
    with needing("tune"):
        from broadsheet.evaluation.spaces import distribution_of, usual_space
    fixed = dict(settings or {})
    kind, config = resolve(model, preset, fixed | {"refit": False})
    base = config.model_dump(mode="json")
    if not 1 <= trials <= limits.TUNING_TRIALS:
        raise BroadsheetError(f"--trials is {trials}. Give 1 to {limits.TUNING_TRIALS:,}.")
    if metric not in (metrics := (*NAMES, "rmse")):
        raise BroadsheetError(f"There is no metric {metric!r}. {registry.choices(metric, metrics)}")
    if not config.validation:
        raise BroadsheetError("validation=0 leaves nothing to tune on. Give a share such as 0.1.")
    space = dict(search or {})
    ranges = {key: distribution_of(kind, preset, fixed, key, text) for key, text in space.items()}
    for key, text in ({} if search else usual_space(config)).items():
        # A usual range is left out where the setting is fixed, or means something else.
        with suppress(BroadsheetError):
            ranges[key], space[key] = distribution_of(kind, preset, fixed, key, text), text
    if not space:
        raise BroadsheetError(
            f"{kind.name} has no usual settings to search. Name some, as in --search KEY=1:10."
        )
    key = key_of(FORMAT, log_key(log), code_key(kind), settings_key(base), space, metric)
    path, sign = kept_in(studies, "studies") / f"{key}.json", -1 if metric == "rmse" else 1
    done = [] if fresh else _finished(path)[:trials]
    if reused := len(done):
        note(f"Reusing {reused} of {trials} trials from {path}; --fresh repeats them.")

    where = executor.current()
    with where.pool(_perform, _Study(log, kind, preset, base, list(ranges), metric)) as pool:
        while len(done) < trials:
            # A round for the workers. Each round begins at a multiple of their number.
            first = len(done) - len(done) % where.workers
            planned: list[dict[str, Any]] = []
            for number in range(len(done), min(first + where.workers, trials)):
                known, tried = done[:first], [one["proposal"] for one in done + planned]
                proposal = _proposal(ranges, known, tried, sign, config.seed) if number else {}
                if proposal is None:
                    break
                values = {key: registry.value_of(key, value) for key, value in proposal.items()}
                planned.append({"trial": number, "proposal": proposal, "settings": values})
            if not planned:
                note("Every combination has been tried.")
                break
            for trial, outcome in pool(planned):
                trial |= _failed(outcome) if isinstance(outcome, BroadsheetError) else outcome
            if not done and planned[0]["error"]:
                raise BroadsheetError(f"The starting settings fail. {planned[0]['error']}")
            done += planned
            with replacing(path) as draft:
                draft.write_text(json.dumps({"format": FORMAT, "trials": done}, indent=1), "utf-8")
            for trial in planned:
                said = trial["error"] or f"{metric} {trial['value']:.4f}"
                note(f"Trial {trial['trial'] + 1} of {trials}: {said}")
    best = max((one for one in done if not one["error"]), key=lambda one: sign * one["value"])
    return {
        "model": kind.name,
        "preset": preset,
        "metric": metric,
        "search": space,
        "settings": fixed | best["settings"],
        "value": best["value"],
        "starting_value": done[0]["value"],
        "trials": [{k: v for k, v in one.items() if k != "proposal"} for one in done],
        "reused": reused,
    }


class _Study(NamedTuple):
    log: Log
    kind: type[Model[Any]]
    preset: str
    base: dict[str, Any]
    searched: list[str]
    metric: str


def _perform(study: _Study, trial: dict[str, Any]) -> dict[str, Any]:
    """The trial's settings as the model has them, and its value or its error."""
    log, kind, preset, base, searched, metric = study
    outcome: dict[str, Any] = {}

    def measure() -> dict[str, Any]:
        values = registry.configure(kind, preset, base | trial["settings"]).model_dump(mode="json")
        outcome["settings"] = {key: values[key] for key in searched}
        result = train(log, kind, preset=preset, **values).facts.validation
        if not result or result[metric] is None:
            raise BroadsheetError(f"The validation slice gives {kind.name} no {metric}.")
        return {"value": result[metric], "error": None}

    measured = attempt(measure)
    return outcome | (_failed(measured) if isinstance(measured, BroadsheetError) else measured)


def _failed(error: BroadsheetError) -> dict[str, Any]:
    return {"value": None, "error": str(error)}


def _finished(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    try:
        return list(json.loads(path.read_bytes())["trials"])
    except (ValueError, KeyError, TypeError):
        raise BroadsheetError(f"{path} is damaged. Start again with --fresh.") from None


def _proposal(
    ranges: dict[str, Any], done: list[dict[str, Any]], tried: list[Any], sign: int, seed: int
) -> dict[str, Any] | None:
    """It follows from the trials so far alone, so a resumed search ends as an unbroken one would.

    `tried` also holds the proposals that are still running. None if no combination is left.
    """
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=(seed + len(tried)) % 2**32)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    optuna.logging.set_verbosity(verbosity)
    for one in done[1:]:
        value = -math.inf if one["error"] else sign * one["value"]
        past = optuna.trial.create_trial(params=one["proposal"], distributions=ranges, value=value)
        study.add_trial(past)
    for _ in range(1000):
        if (proposal := study.ask(ranges).params) not in tried:
            return proposal
        # TPE would keep to its favourite, and training it again would give the same figure.
        if study.sampler is sampler:
            study.sampler = optuna.samplers.RandomSampler((seed + len(tried)) % 2**32)
    return None
