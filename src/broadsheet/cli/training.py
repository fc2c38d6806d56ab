"""`models`, `train` and `update`."""

import shutil
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from broadsheet.cli.arguments import (
    FeedbackDelay,
    ModelFolder,
    OwnModel,
    Settings,
    Sources,
    parse_settings,
    read_for,
)
from broadsheet.cli.cluster import Cluster
from broadsheet.cli.output import Json, emit_json, print_line, print_table
from broadsheet.cli.reading import Reading
from broadsheet.cli.scoring import print_result


def models(
    name: Annotated[str | None, typer.Argument(help="Show this model's settings.")] = None,
    json: Json = False,
) -> None:
    """List the models, or one model's settings and presets."""
    from broadsheet.models import registry

    described = [registry.describe(one) for one in ([name] if name else registry.MODELS)]
    if json:
        emit_json(described)
    elif name is None:
        rows = [(one["name"], one["summary"], ", ".join(one["presets"])) for one in described]
        print_table(["Model", "What it is", "Presets"], rows)
    else:
        (one,) = described
        print_line(f"{one['name']}: {one['summary']}\nReads: {', '.join(one['reads']) or 'ids'}")
        print_line(f"New articles: {one['new_items']}\nNew readers: {one['new_readers']}\n")
        settings = [
            (key, *(str(preset[key]) for preset in one["presets"].values()), meaning)
            for key, meaning in one["settings"].items()
        ]
        print_table(["Setting", *one["presets"], "Meaning"], settings)


def train(
    data: Sources,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to save the model in.")],
    model: Annotated[str | None, typer.Option(metavar="NAME", help="See `models`.")] = None,
    preset: Annotated[str, typer.Option(help="Such as `paper`.")] = "default",
    set_: Settings = None,
    seed: Annotated[int | None, typer.Option(help="0 by default.")] = None,
    feedback_delay: FeedbackDelay = None,
    holdout: Annotated[
        float, typer.Option(help="Keep this newest share of DATA out, for `evaluate MODEL DATA`.")
    ] = 0,
    *,
    reading: Reading,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Train a model. If interrupted, the same command goes on where it stopped."""
    from broadsheet.data.reading import read
    from broadsheet.models import registry
    from broadsheet.recommender import storage, training

    started = time.monotonic()
    given: dict[str, Any] = {"seed": seed, "feedback_delay": feedback_delay}
    settings = parse_settings(set_) | {k: v for k, v in given.items() if v is not None}
    kind, _ = training.resolve(model or registry.DEFAULT, preset, settings)
    storage.check_target(out)
    log = read(*data, **reading.options())
    if holdout:
        log, _ = log.split(holdout)
    checkpoints = out.resolve().with_name(f".{out.resolve().name}.checkpoints")
    with cluster.running():
        rec = training.train(log, kind, preset=preset, checkpoints=checkpoints, **settings)
    rec.save(out)
    shutil.rmtree(checkpoints, ignore_errors=True)
    seconds, validation = time.monotonic() - started, rec.facts.validation
    if json:
        emit_json({"model": kind.name, "out": out, "seconds": seconds, "validation": validation})
        return
    if validation and validation["groups"]:
        print_result(validation, "On the validation slice, which chose the settings")
    print_line(f"Trained {kind.name} in {seconds:.0f} s, and saved it in {out}.")


def update(
    model: ModelFolder,
    data: Sources,
    out: Annotated[Path | None, typer.Option(help="Save here, and leave MODEL as it is.")] = None,
    own: OwnModel = None,
    *,
    reading: Reading,
    json: Json = False,
) -> None:
    """Bring new articles and events into a model, without training. Overlaps count once."""
    from broadsheet.recommender import storage

    storage.check_target(out := out or model)
    rec = storage.load(model, own)
    log = read_for(rec, data, reading.options())

    def sizes() -> dict[str, int]:
        return {
            "items": int(rec.catalog.listed.sum()),
            "users": len(rec.readers),
            "events": len(rec.activity),
        }

    before = sizes()
    rec.update(log)
    added = {name: size - before[name] for name, size in sizes().items()}
    rec.save(out)
    if json:
        emit_json({"out": out, **added})
    else:
        print_line(
            "Added {items:,} articles, {users:,} readers and {events:,} events.".format(**added)
        )
