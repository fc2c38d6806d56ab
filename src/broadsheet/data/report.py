"""What was read, and what was skipped and why."""

from collections import Counter
from dataclasses import dataclass, field

CAUSES = {
    "empty_rows": "empty rows, skipped",
    "repeated_items": "earlier rows of an item that has a later one, replaced",
    "repeated_users": "earlier rows of a reader who has a later one, replaced",
    "skipped_events": "events mapped to skip, left out",
    "repeated_event_ids": "events whose event_id came before, counted once",
    "duplicate_events": "events identical to another, counted once",
    "replaced_votes": "votes without a time on an item that the reader voted on again, replaced",
    "repeated_views": "items shown twice in one impression, counted once",
    "repeated_clicks": "items clicked twice in one impression, counted once",
    "clicks_not_shown": "clicks on an item that their impression does not show, added to it",
    "clicks_out_of_view": "clicks on an item that is not in view, left out",
    "repeated_impressions": "impressions that an earlier source has too, counted once",
    "events_from_sessions": "events with no user, for which the session stands in",
    "events_renamed": "events matched to an item by its URL, or by a number ending in .0",
}


@dataclass
class Report:
    layout: str = "tables"  # or "mind", "ebnerd", or several joined by "+"
    files: dict[str, int] = field(default_factory=dict)  # the rows read from each
    unused_columns: dict[str, list[str]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)  # by key of `CAUSES`

    def count(self, cause: str, rows: float) -> None:
        if rows:
            self.counts[cause] += int(rows)

    def __or__(self, later: "Report") -> "Report":
        return Report(
            "+".join(dict.fromkeys([*self.layout.split("+"), *later.layout.split("+")])),
            self.files | later.files,
            self.unused_columns | later.unused_columns,
            self.counts + later.counts,
        )
