"""`download`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from broadsheet.cli.output import Json, emit_json, print_line
from broadsheet.errors import BroadsheetError
from broadsheet.progress import note


def download(
    name: Annotated[str, typer.Argument(metavar="NAME", help="mind-small or mind-large.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the zips go.")] = Path(),
    accept: Annotated[
        bool, typer.Option("--accept-terms", help="Accept the data's terms without being asked.")
    ] = False,
    json: Json = False,
) -> None:
    """Download MIND, after showing its terms."""
    from broadsheet.data.download import TERMS, archives_of, download, local_copy_advice

    archives = archives_of(name)
    note(f"{TERMS}\n{local_copy_advice(archives)}")
    if not (accept or (sys.stdin.isatty() and typer.confirm("Accept the terms?", err=True))):
        raise BroadsheetError("Nothing was downloaded. To accept the terms, add --accept-terms.")
    paths = download(name, out)
    if json:
        emit_json({"name": name, "files": paths})
    else:
        print_line("\n".join(map(str, paths)))
