"""`inspect` and `simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from broadsheet.cli.output import Json, emit_json, print_line, print_table
from broadsheet.cli.reading import Reading


def inspect(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Folders or zips.")],
    *,
    reading: Reading,
    json: Json = False,
) -> None:
    """Show what was read, and what was skipped and why."""
    from broadsheet.data.reading import read
    from broadsheet.data.report import CAUSES

    summary = read(*data, **reading.options()).summary()
    if json:
        emit_json(summary)
        return
    unused, adjusted = summary.pop("unused_columns"), summary.pop("adjusted")
    files = summary.pop("files").items()
    print_table(
        ["File", "Rows", "Unused columns"],
        [(name, rows, ", ".join(unused.get(name, ())) or None) for name, rows in files],
    )
    print_line("")
    del summary["source"]
    found = [(name.replace("_", " "), value) for name, value in summary.items() if value]
    print_table(["Found", ""], found)
    print_line("")
    if adjusted:
        print_table(["Rows", "What happened"], [(n, CAUSES[key]) for key, n in adjusted.items()])
    else:
        print_line("Nothing was skipped.")


def simulate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    format: Annotated[str, typer.Option(metavar="tables|mind", help="The layout.")] = "tables",
    users: Annotated[int, typer.Option(help="How many readers.")] = 1000,
    items: Annotated[int, typer.Option(help="How many articles.")] = 1000,
    impressions: Annotated[int, typer.Option(help="How many lists, clicks or votes.")] = 15_000,
    kind: Annotated[
        str, typer.Option(help="The feedback: impressions, clicks, votes or ratings.")
    ] = "impressions",
    candidates: Annotated[int, typer.Option(help="How many articles a list has on average.")] = 16,
    days: Annotated[float, typer.Option(help="How many days the log covers.")] = 7,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    json: Json = False,
) -> None:
    """Write a simulated log, whose readers have planted interests."""
    from broadsheet.data import simulate as simulator

    shape: dict[str, Any] = {"kind": kind, "days": days, "candidates": candidates}
    simulator.simulate(users, items, impressions, seed, **shape).write(out, format)
    if json:
        sizes = {"users": users, "items": items, "impressions": impressions}
        emit_json({"out": str(out), "format": format, "kind": kind, **sizes, "simulated": True})
    else:
        print_line(
            f"Wrote {impressions:,} simulated {kind} of {users:,} readers "
            f"on {items:,} articles to {out}."
        )
