"""Finding the fields among a user's columns."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace

from broadsheet.data.formats.guesses import column_option, guessed_fields
from broadsheet.data.formats.table import Table, column_key, quoted
from broadsheet.data.options import FIELDS, TEXT_FIELDS, ReadOptions
from broadsheet.errors import BroadsheetError

# A table needs one field of each group.
REQUIRED: dict[str, list[tuple[str, ...]]] = {
    "items": [("item",), TEXT_FIELDS],
    "events": [("item",), ("user", "session")],
    "users": [("user",)],
}


def with_fields(table: Table, kind: str, options: ReadOptions) -> Table:
    """The table with its mapped columns under the names of the fields."""
    if not options.columns:
        return table
    columns, moved = dict(table.columns), {}
    spare = set(unused(table, kind)) - set(map(column_key, options.columns.values()))
    for field in FIELDS[kind]:
        source = options.column(kind, field)
        # A saved model passes its options on, and a later file may well have dislikes.
        if source == "" and field != "event":
            columns.pop(field, None)
        elif source and column_key(source) in table:
            moved[field] = table.columns[column_key(source)]
            columns.pop(column_key(source), None)
        # With no column left over, the name is no typo: this table just lacks the field. One
        # that has the field's own name may be another source, unless a column is spelt alike.
        elif source and spare and (field not in table or _resembles(source, spare)):
            raise BroadsheetError(
                f"{table.name} has no column {quoted(source)} to read {field} from. "
                f"{_listing(table)} Correct --column, or limit it to one table "
                f"by writing {kind}.{field} for {field}."
            )
    return replace(table, columns=columns | moved)


def require(table: Table, kind: str, *choices: str, advice: str = "") -> None:
    """Stop unless the table has one of these fields, or is a list of no rows."""
    if table.columns and not any(field in table for field in choices):
        advice = advice or f"Rename one, or name it after --column {kind}.{choices[0]}="
        raise BroadsheetError(
            f"{table.name} has no {' or '.join(choices)} column. {_listing(table)} {advice}"
        )


def require_fields(tables: Mapping[str, Table], options: ReadOptions) -> None:
    """Check the tables of one source together, so that one message can suggest every mapping."""
    tables = {kind: with_fields(table, kind, options) for kind, table in tables.items()}
    guesses = {}
    for kind, table in tables.items():
        settled = [f for f in FIELDS[kind] if f in table or options.column(kind, f) is not None]
        guesses[kind] = guessed_fields(unused(table, kind), kind, settled)
    advice = f"These look right, if you agree: {column_option(guesses)}"
    for kind, table in tables.items():
        for choices in REQUIRED[kind]:
            guessed = not guesses[kind].keys().isdisjoint(choices)
            require(table, kind, *choices, advice=advice if guessed else "")
    if name := guesses.get("events", {}).get("time"):
        raise BroadsheetError(
            f"{tables['events'].name} has no time column, but {quoted(name)} looks like one, and "
            "without times the past cannot be told from the future. If it is not one, pass "
            f"--column time= with no name. {advice}"
        )


def unused(table: Table, kind: str) -> list[str]:
    return [name for name in table.columns if name not in FIELDS[kind]]


def refuse_unread_readers(table: Table) -> None:
    """A request may leave out the reader, but not call it something else."""
    if any(
        re.search("user(?!.?agent)|reader|visitor|uid$", name) for name in unused(table, "events")
    ):
        require(table, "events", "user", "session")


def _resembles(name: str, columns: set[str]) -> bool:
    return bool(difflib.get_close_matches(column_key(name), columns, cutoff=0.8))


def _listing(table: Table) -> str:
    names = [quoted(name) for name in table.columns if name]
    return f"Its columns are: {', '.join(names[:30]) or 'none'}."
