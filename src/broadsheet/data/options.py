"""How to read a user's tables."""

from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError, field_validator

from broadsheet.errors import BroadsheetError

TEXT_FIELDS = ("title", "abstract", "body")
FIELDS = {
    "items": (
        *("item", *TEXT_FIELDS, "category", "subcategory"),
        *("entities", "entity_types", "published", "url"),
    ),
    "events": ("user", "item", "event", "rating", "time", "impression", "session", "event_id"),
    "users": ("user",),
}
EVENT_NAMES = ("click", "shown", "like", "dislike", "skip")


class ReadOptions(BaseModel):
    """The keywords of `read`. `model_dump()` gives them back in a form that JSON can hold."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    # `item` or `events.item` -> the user's column. An empty name says that there is none.
    columns: dict[str, str] = {}
    # An event's name -> what the user's table calls it. Rows mapped to `skip` are left out.
    values: dict[str, list[str]] = {}
    like_from: FiniteFloat | None = None
    anonymous: list[str] = []
    day_order: Literal["dmy", "mdy"] | None = None
    time_zone: str | None = None  # of the times that name none; UTC by default

    @classmethod
    def of(cls, **options: Any) -> "ReadOptions":
        """Validate keywords, of which None stands for the default."""
        if unknown := sorted(set(options) - set(cls.model_fields)):
            known = ", ".join(cls.model_fields)
            raise BroadsheetError(f"{unknown[0]!r} is not an option for reading. Use: {known}.")
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            raise BroadsheetError(f"Option {first['loc'][0]}: {cause}.") from None

    def column(self, table: str, field: str) -> str | None:
        return self.columns.get(f"{table}.{field}", self.columns.get(field))

    @field_validator("columns")
    @classmethod
    def _known_fields(cls, columns: dict[str, str]) -> dict[str, str]:
        columns = {name.strip().lower(): source for name, source in columns.items()}
        for name in columns:
            table, _, field = name.rpartition(".")
            if table and table not in FIELDS:
                raise ValueError(f"{table!r} is not a table. Use: {', '.join(FIELDS)}")
            known = FIELDS[table] if table else dict.fromkeys(sum(FIELDS.values(), ()))
            if field not in known:
                raise ValueError(
                    f"{name!r} is not a field. Write FIELD=YOUR_COLUMN, with one of: "
                    + ", ".join(known)
                )
        return columns

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (LookupError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a zone. Write one like Europe/Berlin") from None

    @field_validator("values", mode="before")
    @classmethod
    def _known_events(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for name in values:
            if name not in EVENT_NAMES:
                raise ValueError(
                    f"{name!r} is not an event. Write EVENT=YOUR_VALUE, with one of: "
                    + ", ".join(EVENT_NAMES)
                )
        return {name: cls._listed(spelt) for name, spelt in values.items()}

    @field_validator("anonymous", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> list[str]:
        several = given if isinstance(given, list | tuple | set) else [given]
        return [str(value).strip() for value in several]
