"""The options of every command that reads DATA."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from broadsheet.errors import BroadsheetError


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Reading your tables")


@dataclass(frozen=True)
class Reading:
    columns: Annotated[
        list[str] | None,
        _option("--column", "FIELD=NAME", "Map a column: item=article_id, or events.item=page."),
    ] = None
    values: Annotated[
        list[str] | None, _option("--value", "EVENT=VALUE", "Map event names: like=1,dislike=-1.")
    ] = None
    like_from: Annotated[
        float | None,
        _option(
            "--like-from", "RATING", "The lowest rating that is a like; 4 on a scale of 1 to 5."
        ),
    ] = None
    anonymous: Annotated[
        list[str] | None, _option("--anonymous", "ID", "A user id that stands for nobody.")
    ] = None
    day_order: Annotated[
        str | None, _option("--day-order", "dmy|mdy", "How to read a date such as 01/02/2025.")
    ] = None
    time_zone: Annotated[
        str | None, _option("--time-zone", "ZONE", "For times that name none: Europe/Berlin.")
    ] = None

    def options(self) -> dict[str, Any]:
        """The keywords for `read`. Only those given are set, to be laid over saved ones."""
        events: dict[str, list[str]] = {}
        for name, spellings in _pairs(self.values, "--value", "like=1,dislike=-1"):
            events.setdefault(name.lower(), []).extend(spellings.split(","))
        options = {
            "columns": dict(_pairs(self.columns, "--column", "item=article_id")) or None,
            "values": events or None,
            "like_from": self.like_from,
            "anonymous": self.anonymous or None,
            "day_order": self.day_order,
            "time_zone": self.time_zone,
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
