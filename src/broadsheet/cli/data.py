"""`inspect` and `simulate`, and the options of every command that reads DATA."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from broadsheet.cli.output import Json, emit_json, print_line, print_table
from broadsheet.errors import BroadsheetError


def _reading(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Reading your tables")


Columns = Annotated[
    list[str] | None,
    _reading("--column", "FIELD=NAME", "Map a column: item=article_id, or events.item=page."),
]
Values = Annotated[
    list[str] | None, _reading("--value", "EVENT=VALUE", "Map event names: like=1,dislike=-1.")
]
LikeFrom = Annotated[
    float | None,
    _reading("--like-from", "RATING", "The lowest rating that is a like; 4 on a scale of 1 to 5."),
]
Anonymous = Annotated[
    list[str] | None, _reading("--anonymous", "ID", "A user id that stands for nobody.")
]
DayOrder = Annotated[
    str | None, _reading("--day-order", "dmy|mdy", "How to read a date such as 01/02/2025.")
]


def read_options(
    columns: list[str] | None = None,
    values: list[str] | None = None,
    like_from: float | None = None,
    anonymous: list[str] | None = None,
    day_order: str | None = None,
) -> dict[str, Any]:
    """The keywords for `read`. Only those given are set, so they can be laid over saved ones."""
    events: dict[str, list[str]] = {}
    for name, spellings in _pairs(values, "--value", "like=1,dislike=-1"):
        events.setdefault(name.lower(), []).extend(spellings.split(","))
    options = {
        "columns": dict(_pairs(columns, "--column", "item=article_id")) or None,
        "values": events or None,
        "like_from": like_from,
        "anonymous": anonymous or None,
        "day_order": day_order,
    }
    return {name: value for name, value in options.items() if value is not None}


def _pairs(given: list[str] | None, flag: str, example: str) -> list[tuple[str, str]]:
    pairs = []
    for pair in (part for one in given or () for part in re.split(r",(?=\s*[\w.]+\s*=)", one)):
        name, equals, value = pair.partition("=")
        if not equals:
            raise BroadsheetError(f"{flag} {pair!r} has no '='. Write it like {flag} {example}.")
        pairs.append((name.strip(), value.strip()))
    return pairs


def inspect(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Folders or zips.")],
    columns: Columns = None,
    values: Values = None,
    like_from: LikeFrom = None,
    anonymous: Anonymous = None,
    day_order: DayOrder = None,
    json: Json = False,
) -> None:
    """Show what was read, and what was skipped and why."""
    from broadsheet.data.reading import read
    from broadsheet.data.report import CAUSES

    summary = read(
        *data, **read_options(columns, values, like_from, anonymous, day_order)
    ).summary()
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
    days: Annotated[float, typer.Option(help="How many days the log covers.")] = 7,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    json: Json = False,
) -> None:
    """Write a simulated log, whose readers have planted interests."""
    from broadsheet.data import simulate as simulator

    simulator.simulate(users, items, impressions, seed, kind=kind, days=days).write(out, format)
    if json:
        sizes = {"users": users, "items": items, "impressions": impressions}
        emit_json({"out": str(out), "format": format, "kind": kind, **sizes, "simulated": True})
    else:
        print_line(
            f"Wrote {impressions:,} simulated {kind} of {users:,} readers "
            f"on {items:,} articles to {out}."
        )
