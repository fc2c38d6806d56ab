"""What may appear in a feed, and how it may be reordered."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import DAY, HOUR, MINUTE, SECOND
from broadsheet.data.urls import aliases
from broadsheet.errors import BroadsheetError
from broadsheet.retrieval.eligibility import unread

_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "": HOUR}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) *([smhdw]?)")


class FeedRules(BaseModel):
    """Filters leave articles out. Caps, diversity and exploration only reorder."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    k: int = Field(10, ge=1)
    """Articles per page."""
    page: int = Field(1, ge=1)
    """Which page of k articles."""
    exclude: list[str] = Field(default_factory=list)
    """Ids to leave out, such as those already on screen."""
    categories: list[str] = Field(default_factory=list)
    """Only these categories."""
    exclude_categories: list[str] = Field(default_factory=list)
    """Not these categories."""
    category_cap: int | None = Field(None, ge=1)
    """At most this many of one category on a page, while others are to be had."""
    diversity: float = Field(0, ge=0, le=1)
    """How much likeness to the articles above counts against one."""
    explore: float = Field(0, ge=0, le=1)
    """The share of places that go to articles which few have seen."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes the exploration."""
    max_age: str | None = None
    """Such as 90m, 48h or 7d, or `none`. By default, the age by which 99% of clicks happened."""

    @field_validator("max_age", mode="before")
    @classmethod
    def _check_max_age(cls, value: Any) -> str | None:
        if value is None:
            return None
        text = f"{value.total_seconds():.0f}s" if isinstance(value, timedelta) else str(value)
        text = text.strip().lower()
        if text != "none" and not _DURATION.fullmatch(text):
            raise ValueError("write it like 90m, 48h or 7d, or none")
        return text

    @classmethod
    def of(cls, **settings: Any) -> "FeedRules":
        try:
            return cls(**settings)
        except ValidationError as error:
            causes = "; ".join(f"{cause['loc'][0]}: {cause['msg']}" for cause in error.errors())
            raise BroadsheetError(f"Bad feed setting. {causes}") from None

    @property
    def filters(self) -> bool:
        return bool(self.categories or self.exclude_categories or self.exclude)

    @property
    def reorders(self) -> bool:
        return bool(self.category_cap or self.diversity or self.explore)

    def age_limit(self, default: int | None) -> int | None:
        if self.max_age is None:
            return default
        match = _DURATION.fullmatch(self.max_age)
        return int(float(match[1]) * _UNITS[match[2]]) if match else None

    def unknown_categories(self, catalog: Catalog) -> list[str]:
        """A note for each category in the filters that no article has."""
        named = (*self.categories, *self.exclude_categories)
        return [
            f"No article has the category {one!r}."
            for one in named
            if not _category_rows(catalog, [one])
        ]

    def passing(self, catalog: Catalog, rows: Array) -> Array:
        """The rows that get through the filters."""
        if not self.filters:
            return rows
        keep = np.ones(len(rows), bool)
        if self.categories:
            keep &= np.isin(catalog.category[rows], _category_rows(catalog, self.categories))
        if self.exclude_categories:
            keep &= ~np.isin(
                catalog.category[rows], _category_rows(catalog, self.exclude_categories)
            )
        excluded = rows_named(catalog, self.exclude)
        return unread(catalog, rows[keep], excluded[excluded >= 0])


def rows_named(catalog: Catalog, names: Sequence[str]) -> Array:
    """By id, or else by URL as in a log. An unknown name gives -1."""
    rows = catalog.ids.rows(names)
    if unknown := [name for name in names if name not in catalog.ids]:
        found = aliases(unknown, catalog)
        rows = catalog.ids.rows([found.get(name, name) for name in names])
    return rows


def _category_rows(catalog: Catalog, names: list[str]) -> list[int]:
    wanted = {name.casefold() for name in names}
    return [row for row, name in enumerate(catalog.categories.names) if name.casefold() in wanted]
