"""`evaluate` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from broadsheet.cli.arguments import Data, FeedbackDelay, ModelFolder, OwnModel, read_for
from broadsheet.cli.cluster import Cluster
from broadsheet.cli.output import Json, emit_json, print_line, print_table
from broadsheet.cli.reading import Reading
from broadsheet.progress import note

Frozen = Annotated[bool, typer.Option("--frozen", help="Let none of DATA's events become known.")]


def evaluate(
    model: ModelFolder,
    data: Data,
    frozen: Frozen = False,
    feedback_delay: FeedbackDelay = None,
    recall: Annotated[
        int, typer.Option(metavar="N", min=0, help="Also recall@10 from the catalogue, on N feeds.")
    ] = 0,
    own: OwnModel = None,
    *,
    reading: Reading,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Replay a later log, and measure the model beside `popular`."""
    from broadsheet.evaluation.evaluate import evaluate
    from broadsheet.recommender.storage import load

    rec = load(model, own)
    log = read_for(rec, [data], reading.options())
    with cluster.running():
        result = evaluate(rec, log, frozen=frozen, feedback_delay=feedback_delay, recall=recall)
    for message in result["notes"]:
        note(message)
    if json:
        emit_json(result)
    else:
        print_result(result, f"On {log.source}")


def predict(
    model: ModelFolder,
    data: Data,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help=".csv or .parquet; .txt or .zip for a leaderboard.")
    ],
    frozen: Frozen = False,
    feedback_delay: FeedbackDelay = None,
    own: OwnModel = None,
    *,
    reading: Reading,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Score every candidate of a log. It need not have labels."""
    from broadsheet.evaluation.predict import check_ending, write_predictions
    from broadsheet.recommender.storage import load

    check_ending(out)
    rec = load(model, own)
    log = read_for(rec, [data], reading.options())
    with cluster.running():
        protocol = write_predictions(rec, log, out, frozen=frozen, feedback_delay=feedback_delay)
    count = len(log.impressions.item)
    if json:
        emit_json({"out": out, "candidates": count, "protocol": protocol})
    else:
        print_line(f"Scored {count:,} candidates into {out} ({protocol}).")


def print_result(result: dict[str, Any], title: str) -> None:
    from broadsheet.metrics.ranking import NAMES

    columns = {result["model"]: result, "popular": result["popular"]}
    rows = [[name, *(_figure(one, name) for one in columns.values())] for name in (*NAMES, "rmse")]
    for part, label in (("new_items", "new articles"), ("new_readers", "new readers")):
        figures = [_figure(one[part], "auc") for one in columns.values()]
        rows.append([f"auc, {label} ({result[part]['groups']:,})", *figures])
    print_line(
        f"{title}: {result['groups']:,} rankings, {result['skipped']:,} with one label skipped."
    )
    print_line(f"Protocol: {result['protocol']}. Brackets hold 95% intervals.")
    print_table(["", *columns], [row for row in rows if row[1]])
    if recall := result.get("recall@10"):
        listed = ", ".join(f"{name} {_figure(recall, name)}" for name in recall["intervals"])
        print_line(f"Recall@10 from the whole catalogue: {listed}")


def _figure(summary: dict[str, Any], name: str) -> str | None:
    if summary[name] is None:
        return None
    if summary.get("groups") == 1:
        return f"{summary[name]:.4f}"
    low, high = summary["intervals"][name]
    return f"{summary[name]:.4f} [{low:.3f}, {high:.3f}]"
