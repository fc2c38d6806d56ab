"""`tune`."""

import shlex
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from broadsheet.cli.arguments import Settings, Sources, parse_settings
from broadsheet.cli.cluster import Cluster
from broadsheet.cli.output import Json, emit_json, print_line, print_table
from broadsheet.cli.reading import Reading
from broadsheet.errors import BroadsheetError


def tune(
    data: Sources,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="See `models`.")] = None,
    preset: Annotated[str, typer.Option(help="Such as `paper`.")] = "default",
    trials: Annotated[int, typer.Option(help="In all, with those already finished.")] = 20,
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=RANGE", help="a,b,c or low:high or low:high:log."),
    ] = None,
    set_: Settings = None,
    seed: Annotated[int | None, typer.Option(help="0 by default.")] = None,
    metric: Annotated[str, typer.Option(help="What to optimise on validation.")] = "auc",
    studies: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep trials here, not in the cache.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget finished trials.")] = False,
    *,
    reading: Reading,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Search for settings on DATA's validation slice. If interrupted, it resumes."""
    from broadsheet.data.reading import read
    from broadsheet.evaluation.tuning import tune
    from broadsheet.models.registry import DEFAULT
    from broadsheet.recommender.training import resolve

    model, settings = model or DEFAULT, parse_settings(set_)
    if seed is not None:
        settings["seed"] = seed
    resolve(model, preset, settings)
    space = {}
    for pair in search or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise BroadsheetError(f"--search {pair!r} has no '='. Write it like dropout=0:0.5.")
        space[key.strip()] = text
    with cluster.running():
        result = tune(
            read(*data, **reading.options()),
            model,
            preset=preset,
            settings=settings,
            search=space,
            trials=trials,
            metric=metric,
            studies=studies,
            fresh=fresh,
        )
    if json:
        emit_json(result)
        return
    rows = [
        (
            one["trial"],
            one["value"],
            *(_typed(one["settings"].get(key), ".3g") for key in result["search"]),
            one["error"] or "",
        )
        for one in result["trials"]
    ]
    print_table(["trial", metric, *result["search"], ""], rows)
    words = ["--model", model, *["--preset", preset] * (preset != "default")]
    for key, value in result["settings"].items():
        words += ["--set", f"{key}={_typed(value)}"]
    print_line(
        f"Best {metric} on validation: {result['value']:.4f}, from {result['starting_value']:.4f}. "
        f"It was picked there, so expect less on a test log. Train with:\n{shlex.join(words)}"
    )


def _typed(value: Any, style: str = "") -> str:
    """As `--set` reads it."""
    if isinstance(value, float):
        return format(value, style)
    return value if isinstance(value, str) else dumps(value, separators=(",", ":"))
