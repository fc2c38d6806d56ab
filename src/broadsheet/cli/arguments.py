"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from broadsheet.errors import BroadsheetError

if TYPE_CHECKING:
    from broadsheet.data.log import Log
    from broadsheet.recommender.recommender import Recommender

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A folder or zip.")]
Sources = Annotated[list[str], typer.Argument(metavar="DATA...", help="Folders or zips.")]
OwnModel = Annotated[
    str | None, typer.Option("--model", metavar="FILE.py:CLASS", help="The code of your own model.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting; see `broadsheet models NAME`."),
]
FeedbackDelay = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="How late a click becomes known.")
]


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    from broadsheet.models.registry import value_of

    settings: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise BroadsheetError(f"--set {pair!r} has no '='. Write it like --set epochs=3.")
        settings[key] = value_of(key, value)
    return settings


def read_for(rec: "Recommender", sources: list[str], options: dict[str, Any]) -> "Log":
    """Read as the model's training data was read, unless told otherwise."""
    from broadsheet.data.reading import read

    return read(*sources, known=rec.catalog, **(rec.facts.read_options | options))
