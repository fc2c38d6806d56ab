"""Finding the fields among a user's columns."""

import re
from dataclasses import replace

from broadsheet.data.formats.table import Table, column_key, quoted
from broadsheet.data.options import FIELDS, ReadOptions
from broadsheet.errors import BroadsheetError

_FEEDBACK_WORDS = re.compile(
    r"(^|[^a-z]|is|was|has)((up|down)?vote[ds]?|labels?|click(ed)?|(dis)?liked?|feedback|reaction"
    r"|thumbs?|stars?|rating|rated|(inter)?action|event_?(type|name))($|[^a-z])"
)
_FEEDBACK_NAMES = {"type", "score", "target", "y", "response", "outcome", "value", "sentiment"}
_OTHER_FACTS = re.compile(r"time|date|url|position|rank|(^|_)(id|at|ts)$")
_FEEDBACK_VALUES = {"dislike", "disliked", "shown", "disagree", "downvote", "down", "impression"}
# With more different values than this, a column is a measurement or an id.
_MOST_FEEDBACK_VALUES = 101


def with_fields(table: Table, kind: str, options: ReadOptions) -> Table:
    """The table with its mapped columns under the names of the fields."""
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
        # With no column left over, the name is no typo: this table just lacks the field.
        elif source and field not in table and spare:
            raise BroadsheetError(
                f"{table.name} has no column {quoted(source)} to read {field} from. "
                f"{_listing(table)} Correct --column, or limit it to one table, "
                f"as in --column {kind}.{field}=NAME."
            )
    return replace(table, columns=columns | moved)


def require(table: Table, kind: str, *choices: str) -> None:
    """Stop unless the table has one of these fields, or is a list of no rows."""
    if table.columns and not any(field in table for field in choices):
        raise BroadsheetError(
            f"{table.name} has no {' or '.join(choices)} column. {_listing(table)} "
            f"Rename one, or map it with --column {kind}.{choices[0]}=NAME."
        )


def unused(table: Table, kind: str) -> list[str]:
    return [name for name in table.columns if name not in FIELDS[kind]]


def refuse_unread_feedback(table: Table) -> None:
    """Stop if rows are about to become clicks while another column says what they were."""
    others = unused(table, "events")
    if not others or ("event" in table and any(v != "" for v in table.distinct("event", 2))):
        return
    for name in others:
        if _OTHER_FACTS.search(name):
            continue
        values = table.distinct(name, _MOST_FEEDBACK_VALUES + 1)
        spelt = {str(value).strip().lower().removesuffix(".0") for value in values} - {""}
        by_name = name in _FEEDBACK_NAMES or _FEEDBACK_WORDS.search(name)
        by_value = len(spelt) <= 10 and (spelt & _FEEDBACK_VALUES or spelt - {"0"} == {"1", "-1"})
        if by_value or (by_name and 0 < len(spelt) <= _MOST_FEEDBACK_VALUES):
            shown = quoted(name)[1:-1]
            raise BroadsheetError(
                f"{table.name} has no event column, but {quoted(name)} looks like feedback "
                f"({', '.join(map(quoted, values[:5]))}), and its rows would all count as clicks. "
                f"Map it with --column event={shown} and --value like=...,dislike=... "
                f"(or click=...,shown=...), or with --column rating={shown}. "
                "If every row is a click, pass --column event= with no name."
            )


def refuse_unread_readers(table: Table) -> None:
    """A request may leave out the reader, but not call it something else."""
    if any(
        re.search("user(?!.?agent)|reader|visitor|uid$", name) for name in unused(table, "events")
    ):
        require(table, "events", "user", "session")


def _listing(table: Table) -> str:
    names = [quoted(name) for name in table.columns if name]
    return f"Its columns are: {', '.join(names[:30]) or 'none'}."
