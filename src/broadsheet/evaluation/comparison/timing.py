"""Scoring time against the number of candidates."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

from broadsheet import limits
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.attempts import attempt
from broadsheet.evaluation.comparison.entries import Choices, Entry, entries_of
from broadsheet.evaluation.comparison.runs import milliseconds
from broadsheet.models.batch import Batch
from broadsheet.progress import note
from broadsheet.recommender.training import train

CANDIDATES = (1, 10, 30, 100, 300, 1000)
_HISTORY = 50
_FEWEST_CALLS, _MOST_CALLS, _MILLISECONDS_PER_POINT = 3, 25, 100


def scoring_times(
    log: Log,
    models: Choices,
    *,
    settings: Mapping[str, Any] | None = None,
    candidates: Sequence[int] = CANDIDATES,
) -> dict[str, Any]:
    """The median time to score one reader with a full history, with articles already encoded.

    Time does not depend on the weights, so a network trains for one step. CAUM is also timed
    straight from its equations, which is how its factorised form is checked.
    """
    entries, counts = entries_of(models, settings or {}, False), sorted(set(candidates))
    if not counts or not 1 <= counts[0] <= counts[-1] <= limits.TIMED_CANDIDATES:
        raise BroadsheetError(f"Give counts of candidates from 1 to {limits.TIMED_CANDIDATES:,}.")
    random = np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(log.catalog.listed)).astype(np.int32)
    if not len(rows):
        raise BroadsheetError(f"{log.source} holds no articles.")
    history = [log.catalog.ids.names[row] for row in rows[-_HISTORY:]]
    users = log.impressions.user[log.impressions.user >= 0]
    user = log.readers.ids.names[np.bincount(users).argmax()] if len(users) else None
    timed, failures, notes = [], [], []

    def time_one(entry: Entry) -> None:
        brief = dict(entry.settings)
        if "max_steps" in brief:
            brief |= {"max_steps": 1, "validation": 0}
        rec = train(log, entry.kind, preset=entry.preset, **brief)
        query, _ = rec.answers.query(user, history)
        queries = [query.with_items(np.resize(rows, count)) for count in counts]
        forms: dict[str, list[Callable[[], object]]] = {}
        forms[""] = [partial(rec.model.score, batch) for batch in queries]
        if rec.model.name == "caum":
            forms[", unfactorised"] = [_unfactorised(rec.model, batch) for batch in queries]
        for suffix, calls in forms.items():
            times = [_median(call) for call in calls]
            names = {"model": entry.name + suffix, "label": entry.name + suffix}
            timed.append(names | {"milliseconds": times, "settings": entry.settings})

    for entry in entries:
        note(f"Timing {entry.name}")
        if (error := attempt(time_one, entry)) is not None:
            failures.append({"model": entry.name, "error": str(error)})
            notes.append(f"FAILED {entry.name}: {error}")
    if not timed:
        raise BroadsheetError(f"Every model failed. {failures[0]['model']}: {failures[0]['error']}")
    if counts[-1] > len(rows):
        notes.append(f"There are {len(rows):,} articles, so longer lists repeat them.")
    return {
        "broadsheet": version("broadsheet"),
        "data": log.source,
        "history": len(history),
        "candidates": counts,
        "models": timed,
        "failures": failures,
        "notes": notes,
    }


def _median(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < (_MOST_CALLS if sum(times) < _MILLISECONDS_PER_POINT else _FEWEST_CALLS):
        times.append(milliseconds(call))
    return float(np.median(times))


def _unfactorised(model: Any, query: Batch) -> Callable[[], object]:
    import torch

    from broadsheet.models.neural.caum_direct import direct_scores

    with torch.inference_mode():
        clicks = model.network.articles(query.history.padded(model.config.history)[0])
        candidates = model.network.articles(query.items)

    @torch.inference_mode()
    def score() -> object:
        return [direct_scores(model.network, clicks, part).cpu() for part in candidates.split(50)]

    return score
