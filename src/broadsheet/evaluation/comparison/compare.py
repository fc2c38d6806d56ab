"""Training and measuring every model with every seed."""

from collections.abc import Iterator, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from broadsheet import executor, limits
from broadsheet.data.impressions import UNLABELLED
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.attempts import attempt
from broadsheet.evaluation.comparison.entries import Choices, Entry, differences, entries_of
from broadsheet.evaluation.comparison.processes import Processes
from broadsheet.evaluation.comparison.runs import Record, Run, encode_in_advance
from broadsheet.evaluation.comparison.summary import summarise_runs
from broadsheet.evaluation.identity import kept_in, key_of, log_key
from broadsheet.metrics.ranking import NAMES
from broadsheet.models.registry import choices
from broadsheet.progress import note


def compare(
    train: Log,
    test: Log,
    models: Choices,
    *,
    seeds: int = 5,
    settings: Mapping[str, Any] | None = None,
    refit: bool = False,
    frozen: bool = False,
    metric: str = "auc",
    against: str | None = None,
    runs: str | Path | None = None,
    fresh: bool = False,
    isolate: bool = False,
) -> dict[str, Any]:
    """Train each model with the seeds from 0 up, and test it against the best, or `against`.

    A model is a name such as "caum:paper" or "my.py:Mine", a class, or a typed config; a dict
    names them. `settings` go to the models that have them, and a key "NAME.KEY" to one alone.
    Finished runs are kept in the folder `runs`, and used again unless `fresh`.

    `isolate` gives each run a process of its own, which measures its memory and contains a crash.
    As with any use of multiprocessing, a script then needs `if __name__ == "__main__":`. Inside
    `cluster`, each worker takes a run at a time.
    """
    entries = entries_of(models, settings or {}, refit)
    check_options(entries, seeds, metric, against)
    if not len(test.impressions) or (test.impressions.label == UNLABELLED).any():
        raise BroadsheetError(f"{test.source}: labels are missing, so nothing can be compared.")
    root, data = kept_in(runs, "runs"), key_of(log_key(train), log_key(test))
    root.mkdir(parents=True, exist_ok=True)
    # Seed by seed, so that a model which cannot run shows early.
    planned = [Run.of(one, seed, frozen, data, root) for seed in range(seeds) for one in entries]
    if fresh:
        for run in planned:
            run.discard()
    pending = [run for run in planned if not run.is_done]
    if reused := len(planned) - len(pending):
        note(f"Reusing {reused} of {len(planned)} runs from {root}; --fresh repeats them.")
    failures = _perform(pending, train, test, isolate)
    finished: dict[str, list[Run]] = {entry.name: [] for entry in entries}
    for run in planned:
        if run.is_done:
            finished[run.entry.name].append(run)
    finished = {name: done for name, done in finished.items() if done}
    if not finished:
        raise BroadsheetError(f"Every run failed. {failures[0]['model']}: {failures[0]['error']}")
    result = {
        "broadsheet": version("broadsheet"),
        "train": train.source,
        "test": test.source,
        "seeds": seeds,
        "refit": refit,
        **summarise_runs(finished, metric, against if against in finished else None),
        "differences": differences(entries),
        "failures": failures,
        "reused": reused,
    }
    return result | {"notes": _notes(result)}


def check_options(entries: list[Entry], seeds: int, metric: str, against: str | None) -> None:
    names = [entry.name for entry in entries]
    if not 1 <= seeds <= limits.COMPARED_SEEDS:
        raise BroadsheetError(
            f"--seeds is {seeds}. Give a count from 1 to {limits.COMPARED_SEEDS}."
        )
    if metric not in NAMES:
        raise BroadsheetError(f"There is no ranking metric {metric!r}. {choices(metric, NAMES)}")
    if against is not None and against not in names:
        raise BroadsheetError(f"--against {against!r} is not compared. {choices(against, names)}")


def _perform(runs: list[Run], train: Log, test: Log, isolate: bool) -> list[dict[str, Any]]:
    entries, where = [run.entry for run in runs], executor.current()
    if isolate and not where.remote:
        where = Processes(_modules(entries))
    pretrained = [one.settings for one in entries if one.settings["encoder"] == "pretrained"]
    # From here, a cluster's workers share the encoding. If it fails, the runs say why.
    encoding = executor.Executor() if where.remote else where
    with encoding.pool(partial(attempt, encode_in_advance), (train, test)) as encode:
        list(encode({settings["encoder_model"] for settings in pretrained}))

    # Equal runs under two names share a folder.
    distinct = {run.folder: run for run in reversed(runs)}
    errors: dict[Path, str] = {}

    def announced() -> Iterator[Run]:
        for number, run in enumerate(runs, 1):
            note(f"Run {number} of {len(runs)}: {run.entry.name}, seed {run.seed}")
            if distinct[run.folder] is run and not run.is_done:
                yield run

    with where.pool(_attempt_run, (train, test, isolate), fresh=isolate) as pool:
        for run, record in pool(announced()):
            if isinstance(record, BroadsheetError):
                note(f"{run.entry.name} failed with seed {run.seed}: {record}")
                errors[run.folder] = str(record)
            else:
                run.keep(record)
    return [
        {"model": run.entry.name, "seed": run.seed, "error": errors[run.folder]}
        for run in runs
        if run.folder in errors
    ]


def _attempt_run(shared: tuple[Log, Log, bool], run: Run) -> Record | BroadsheetError:
    return attempt(run.perform, *shared)


def _modules(entries: list[Entry]) -> list[str]:
    """What the runs would each spend a second or more importing."""
    homes = {base.__module__ for entry in entries for base in entry.kind.__mro__}
    modules = sorted(name for name in homes if name.startswith("broadsheet."))
    if any("title" in one.kind.reads and one.settings["encoder"] == "words" for one in entries):
        modules.append("sklearn.utils.extmath")
    return modules


def _notes(result: dict[str, Any]) -> list[str]:
    notes = []
    if single := [one["model"] for one in result["models"] if len(one["seeds"]) == 1]:
        notes.append(
            f"With one seed of {', '.join(single)}, the test allows for other readers but not "
            "for other seeds: it speaks of these trained models, not of their methods."
        )
    if any(len(one["seeds"]) == 2 for one in result["models"]):
        notes.append("Two seeds show little of how seeds vary, so p is rough. Publish with five.")
    for one in result["models"]:
        if len(one["seeds"]) < result["seeds"]:
            notes.append(
                f"{one['model']} finished {len(one['seeds'])} of {result['seeds']} seeds, "
                "and its figures leave out the failures."
            )
    if result["already_known"]:
        notes.append(f"Left out {result['already_known']:,} test impressions seen in training.")
    return notes
