"""An article's entities: names, or objects as in MIND."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from broadsheet.data.formats import cells
from broadsheet.data.formats.table import Table

_LIST = pl.List(pl.String)


def entities(table: Table) -> list[pl.Series]:
    """The names, and as many types, which are empty where they are not known."""
    names = table.convert("entities", lambda cell: [name for name, _ in _typed(cell)], _LIST)
    types = table.convert("entities", lambda cell: [kind for _, kind in _typed(cell)], _LIST)
    if "entity_types" in table:
        given = table.convert("entity_types", _types, _LIST)
        types = given.zip_with((given.list.len() == names.list.len()).fill_null(False), types)
    return [names, types.alias("entity_types")]


def _typed(cell: Any) -> list[tuple[str, str]]:
    found = []
    for member in cells.members(cell):
        if isinstance(member, Mapping):
            name = _first(member, "WikidataId", "id", "Label", "name")
            if not name:
                raise ValueError("has an entity with no WikidataId, id, Label or name. Add one.")
            found.append((name, _first(member, "Type", "type")))
        elif member is not None and (plain := cells.prose(member)):
            found.append((plain, ""))
    return found


def _first(entity: Mapping[str, Any], *keys: str) -> str:
    return cells.prose(next(filter(None, map(entity.get, keys)), "")) or ""


def _types(cell: Any) -> list[str]:
    return [cells.text(member or "") or "" for member in cells.members(cell)]
