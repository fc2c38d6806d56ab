"""`compare` and `experiment`."""

import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from broadsheet.cli.arguments import FeedbackDelay, parse_settings
from broadsheet.cli.cluster import Cluster
from broadsheet.cli.output import Json, emit_json, print_line, print_table
from broadsheet.cli.reading import Reading
from broadsheet.cli.scoring import Frozen
from broadsheet.errors import BroadsheetError

Train = Annotated[str, typer.Argument(metavar="TRAIN", help="A folder or zip.")]
Test = Annotated[
    str | None, typer.Argument(metavar="TEST", help="A later one; else TRAIN's newest fifth.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--models", "--model", metavar="A,B,C", help="Such as nrms,caum:paper,my.py:Mine."
    ),
]
Seeds = Annotated[int, typer.Option(help="How many seeds, from 0 up.")]
Shared = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="For the models that have it; MODEL.KEY for one alone."
    ),
]
Reports = Annotated[
    list[Path] | None,
    typer.Option(
        "--report", metavar="FILE", help=".html, .json, .csv, .tex, .md; .svg, .png or .pdf plot."
    ),
]
Refit = Annotated[bool, typer.Option("--refit", help="Train again with the validation slice too.")]
Metric = Annotated[str, typer.Option(help="The metric that picks the best, and is tested.")]
Against = Annotated[
    str | None, typer.Option(metavar="MODEL", help="Test against this one instead of the best.")
]
Runs = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Keep finished runs here, not in the cache.")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Repeat runs that are already finished.")]


class Experiment(StrEnum):
    main = "main"
    ablation = "ablation"
    speed = "speed"


class _Design(NamedTuple):
    models: str
    settings: dict[str, Any]
    seeds: int
    metric: str
    against: str | None


def compare(
    train: Train,
    test: Test = None,
    models: Models = None,
    seeds: Seeds = 5,
    set_: Shared = None,
    reports: Reports = None,
    refit: Refit = False,
    metric: Metric = "auc",
    against: Against = None,
    frozen: Frozen = False,
    feedback_delay: FeedbackDelay = None,
    runs: Runs = None,
    fresh: Fresh = False,
    *,
    reading: Reading,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Compare models over several seeds, with significance. If interrupted, it resumes."""
    settings = parse_settings(set_)
    if feedback_delay is not None:
        settings["feedback_delay"] = feedback_delay
    _check(reports)
    options = reading.options()
    design = _Design(",".join(models or ()), settings, seeds, metric, against)
    with cluster.running():
        result = _compared(
            train, test, options, design, refit=refit, frozen=frozen, runs=runs, fresh=fresh
        )
    _show(result, reports, json)


def experiment(
    name: Annotated[Experiment, typer.Argument(help="`main`, `ablation`, or `speed` of scoring.")],
    train: Train,
    test: Test = None,
    preset: Annotated[str, typer.Option(help="For every model, such as `paper`.")] = "default",
    models: Annotated[
        list[str] | None,
        typer.Option("--models", metavar="A,B,C", help="Add these; for speed, time only these."),
    ] = None,
    seeds: Seeds = 5,
    set_: Shared = None,
    reports: Reports = None,
    refit: Refit = False,
    metric: Metric = "auc",
    against: Against = None,
    candidates: Annotated[
        str | None, typer.Option(metavar="1,10,100", help="For speed: the counts to time.")
    ] = None,
    runs: Runs = None,
    fresh: Fresh = False,
    *,
    reading: Reading,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Repeat an experiment of the CAUM paper on your data."""
    from broadsheet.evaluation.comparison import experiments

    _check(reports)
    settings, chosen = parse_settings(set_), experiments.main_table(preset)
    options = reading.options()
    if name == Experiment.speed:
        if cluster != Cluster():
            raise BroadsheetError("speed times one process. Leave out --workers and --ray-address.")
        result = _timed(train, options, ",".join(models or chosen), settings, candidates)
    else:
        if name == Experiment.ablation:
            chosen, switches = experiments.ablation(preset)
            settings, against = settings | switches, against or experiments.BASE
        design = _Design(",".join([*chosen, *(models or ())]), settings, seeds, metric, against)
        with cluster.running():
            result = _compared(train, test, options, design, refit=refit, runs=runs, fresh=fresh)
    _show(result, reports, json)


def _compared(
    train: str, test: str | None, options: dict[str, Any], design: _Design, **rest: Any
) -> dict[str, Any]:
    from broadsheet.data.reading import read
    from broadsheet.evaluation.comparison.compare import check_options, compare
    from broadsheet.evaluation.comparison.entries import entries_of

    # A typing error should not have to wait for a large log to be read.
    entries = entries_of(design.models, design.settings, False)
    check_options(entries, design.seeds, design.metric, design.against)
    earlier = read(train, **options)
    if test is None:
        earlier, later = earlier.split(0.2)
        earlier.source, later.source = f"four fifths of {train}", f"the last fifth of {train}"
    else:
        later = read(test, **options)
    return compare(earlier, later, isolate=True, **design._asdict(), **rest)


def _timed(
    data: str, options: dict[str, Any], models: str, settings: dict[str, Any], counts: str | None
) -> dict[str, Any]:
    from broadsheet.data.reading import read
    from broadsheet.evaluation.comparison.timing import CANDIDATES, scoring_times

    try:
        candidates = [int(count) for count in counts.split(",")] if counts else CANDIDATES
    except ValueError:
        raise BroadsheetError(f"--candidates {counts!r}: write it like 1,10,100.") from None
    return scoring_times(read(data, **options), models, settings=settings, candidates=candidates)


def _check(reports: list[Path] | None) -> None:
    from broadsheet.evaluation.comparison.reports import check_report

    for path in reports or ():
        check_report(path)


def _show(result: dict[str, Any], reports: list[Path] | None, json: bool) -> None:
    from broadsheet.evaluation.comparison.reports import Page, write_report

    for path in reports or ():
        write_report(result, path)
    if json:
        emit_json(result)
        return
    page = Page.of(result)
    print_line(page.heading)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    for table in page.tables:
        print_line(f"\n{table.title}")
        for at, (columns, *rows) in enumerate(table.pieces(width)):
            print_table(columns, rows, " " if at else "")
        if table.caption:
            print_line(table.caption)
    if page.remarks:
        print_line("\n" + "\n".join(page.remarks))
