"""Columns that look like a field under another name. A guess is only ever suggested."""

import re
import shlex
from collections.abc import Iterable, Mapping

from broadsheet.data.formats.table import Table, quoted
from broadsheet.errors import BroadsheetError

_THING = "(item|article|post|story|content|news|doc|document|movie|book|product)"
_READER = "(user|visitor|reader|customer|member|client)_?(id)?|uid|user_pseudo_id"
_ADDRESS = "(page_?|canonical_?)?(url|link|permalink|path|location)"
# For each field, the likeliest names first.
_NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "items": {
        "item": (f"{_THING}_?id", "id|guid|slug", _ADDRESS),
        "title": (f"({_THING}_?)?(title|headline|heading|name)",),
        "abstract": ("teaser|summary|description|excerpt|standfirst|subtitle|lead",),
        "body": ("(full_?)?text|content",),
        "category": ("section|channel|department|genre|rubric",),
        "published": ("pub(lish|lished|lication)?_?(date|time|at|on)", "date|created(_?at)?"),
        "url": (_ADDRESS,),
    },
    "events": {
        "user": (_READER,),
        "item": (f"{_THING}_?(id)?", f"page|{_ADDRESS}"),
        "time": ("(event_?)?(time_?stamp|date_?time|time|ts)", "(event_?)?date|created_?at|when"),
        "session": ("(session|visit)_?id",),
        "impression": ("impression_?id",),
    },
    "users": {"user": (_READER, "id")},
}

_FEEDBACK_WORDS = re.compile(
    r"(^|[^a-z]|is|was|has)((up|down)?vote[ds]?|labels?|click(ed)?|(dis)?liked?|feedback|reaction"
    r"|thumbs?|stars?|rating|rated|(inter)?action|event_?(type|name))($|[^a-z])"
)
_FEEDBACK_NAMES = {"type", "score", "target", "y", "response", "outcome", "value", "sentiment"}
_OTHER_FACTS = re.compile(r"time|date|url|position|rank|(^|_)(id|at|ts)$")
_FEEDBACK_VALUES = {"dislike", "disliked", "shown", "disagree", "downvote", "down", "impression"}
# With more different values than this, a column is a measurement or an id.
_MOST_FEEDBACK_VALUES = 101


def guessed_fields(unused: list[str], kind: str, present: Iterable[str] = ()) -> dict[str, str]:
    """For each field that is not `present`, the unused column that probably holds it."""
    guesses: dict[str, str] = {}
    for field, patterns in _NAMES[kind].items():
        fitting = (name for pattern in patterns for name in unused if re.fullmatch(pattern, name))
        if field not in present and (name := next(fitting, None)):
            guesses[field] = name
    return guesses


def column_option(guesses: Mapping[str, Mapping[str, str]]) -> str:
    """One option that maps the guesses for every kind of table."""
    pairs = [
        f"{kind}.{field}={name}" if field in ("item", "user") else f"{field}={name}"
        for kind, fields in guesses.items()
        for field, name in fields.items()
    ]
    return f"--column {shlex.quote(','.join(pairs))}"


class UnreadFeedback:
    """Stops rows from becoming clicks while an unused column says what they were."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, None]] = {}
        self._has_events = self._has_unrated = False

    def add(self, table: Table, unused: list[str], has_unrated: bool) -> None:
        self._has_unrated |= has_unrated
        if self._has_events or not unused:
            return
        self._has_events = "event" in table and any(v != "" for v in table.distinct("event", 2))
        for name in unused:
            values = self._values.setdefault(name, {})
            if len(values) <= _MOST_FEEDBACK_VALUES and not _OTHER_FACTS.search(name):
                found = table.distinct(name, _MOST_FEEDBACK_VALUES + 1)
                values |= dict.fromkeys(str(value)[:100] for value in found)

    def refuse(self, table: str) -> None:
        if self._has_events or not self._has_unrated:
            return
        for name, values in self._values.items():
            spelt = {value.strip().lower().removesuffix(".0") for value in values} - {""}
            by_name = name in _FEEDBACK_NAMES or _FEEDBACK_WORDS.search(name)
            by_value = spelt & _FEEDBACK_VALUES or spelt - {"0"} == {"1", "-1"}
            most = _MOST_FEEDBACK_VALUES if by_name else 10 if by_value else 0
            if 0 < len(spelt) <= most:
                shown = quoted(name)[1:-1]
                raise BroadsheetError(
                    f"{table} has no event column, but {quoted(name)} looks like feedback "
                    f"({', '.join(map(quoted, list(values)[:5]))}), and its rows would all count "
                    f"as clicks. Map it with --column event={shown} and "
                    "--value like=...,dislike=... (or click=...,shown=...), or with "
                    f"--column rating={shown}. "
                    "If every row is a click, pass --column event= with no name."
                )
