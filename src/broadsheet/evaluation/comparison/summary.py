"""From finished runs to the figures of a comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.comparison.runs import Run
from broadsheet.evaluation.comparison.significance import LEVEL, Means
from broadsheet.metrics.ranking import NAMES

COSTS = ("train_seconds", "train_cpu_seconds", "score_seconds", "latency_ms", "peak_mb")
_HISTORIES = {"0": 0, "1-5": 1, "6-20": 6, "21-50": 21, "51+": 51}


def summarise_runs(runs: dict[str, list[Run]], metric: str, against: str | None) -> dict[str, Any]:
    """`runs` holds each model's finished seeds."""
    # Slices must be the same for all, so they follow the supplied history where a model does.
    first = min((seeds[0] for seeds in runs.values()), key=lambda run: run.facts()["live_history"])
    groups, facts = first.groups("reader", "new_reader", "history"), first.facts()
    if not len(groups):
        raise BroadsheetError(
            "The test labels are all alike: no impression has both a click and a non-click, "
            "and no reader both a like and a dislike."
        )
    for run in (run for seeds in runs.values() for run in seeds):
        if not run.groups("reader")["reader"].equals(groups["reader"]):
            raise BroadsheetError(
                f"{run.entry.name} was measured on other rankings than {first.entry.name}, "
                "so they cannot be paired. Run again with --fresh."
            )
    values = {name: _column(seeds, metric) for name, seeds in runs.items()}
    means = Means(groups["reader"].to_numpy(), values)
    best = means.ranked()[0]
    pairs = {
        pair: {
            "difference": found.value,
            "difference_interval": found.interval and list(found.interval),
            "p": found.p,
            "p_adjusted": adjusted,
            "significant": adjusted < LEVEL,
        }
        for pair, (found, adjusted) in means.tests(against).items()
    }
    untested = dict.fromkeys(
        ("difference", "difference_interval", "p", "p_adjusted", "significant")
    )
    reference = against or best
    length = np.digitize(groups["history"].to_numpy(), list(_HISTORIES.values())) - 1
    models = []
    for name, seeds in runs.items():
        own, among_new = values[name], _column(seeds, f"new_{metric}")
        interval = means.estimate(name).interval
        models.append(
            {
                **_figures(seeds),
                "interval": interval and list(interval),
                **pairs.get((name, reference), untested),
                "new_items": _slice(among_new, ~np.isnan(among_new[0])),
                "new_readers": _slice(own, groups["new_reader"].to_numpy()),
                "by_history": {key: _slice(own, length == at) for at, key in enumerate(_HISTORIES)},
            }
        )
    return {
        "protocol": "; or ".join(dict.fromkeys(s[0].facts()["protocol"] for s in runs.values())),
        "groups": len(groups),
        "readers": means.readers,
        "already_known": facts["already_known"],
        "metric": metric,
        "best": best,
        "reference": reference,
        "models": models,
        "pairs": [{"model": one, "against": other, **test} for (one, other), test in pairs.items()],
    }


def _figures(runs: list[Run]) -> dict[str, Any]:
    entry, facts = runs[0].entry, [run.facts() for run in runs]
    means = [run.groups(*NAMES).mean().row(0, named=True) for run in runs]
    per_seed = {name: [one[name] for one in means] for name in NAMES}
    per_seed |= {name: [one[name] for one in facts] for name in ("rmse", "validation_auc", *COSTS)}
    return {
        "model": entry.name,
        "label": entry.label,
        "preset": entry.preset,
        "seeds": [run.seed for run in runs],
        **{name: _mean(values) for name, values in per_seed.items()},
        "peak_mb": max(filter(None, per_seed["peak_mb"]), default=None),
        "std": {name: _deviation(per_seed[name]) for name in (*NAMES, "rmse")},
        "per_seed": per_seed,
        "notes": list(dict.fromkeys(message for one in facts for message in one["notes"])),
        "settings": entry.settings,
        "runs": [run.folder.name for run in runs],
    }


def _column(runs: list[Run], name: str) -> Array:
    return np.stack([run.groups(name)[name].to_numpy() for run in runs])


def _slice(values: Array, mask: Array) -> dict[str, Any]:
    means = values[:, mask].mean(axis=1).tolist() if mask.any() else []
    return {"mean": _mean(means), "std": _deviation(means), "groups": int(mask.sum())}


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _deviation(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.std(known, ddof=1)) if len(known) > 1 else None
