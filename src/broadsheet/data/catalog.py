"""The articles."""

import copy
import sys
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from broadsheet.arrays import Array, grown
from broadsheet.data.clock import NO_TIME
from broadsheet.data.ids import Ids

_OPENING_CHARACTERS = 160
_BLANK = (NO_TIME, -1, -1, -1, False, False)


class Article(NamedTuple):
    """One article's text. A missing field is empty."""

    title: str = ""
    abstract: str = ""
    body: str = ""
    category: str = ""
    subcategory: str = ""
    entities: Sequence[str] = ()
    entity_types: Sequence[str] = ()
    url: str = ""

    @property
    def headline(self) -> str:
        """The title, or else the opening of the text."""
        if self.title:
            return self.title
        text = " ".join((self.abstract or self.body)[: 4 * _OPENING_CHARACTERS].split())
        return textwrap.wrap(text, _OPENING_CHARACTERS)[0] if text else ""

    @property
    def lead(self) -> str:
        """The title and what follows it, as far as a sentence encoder reads."""
        return ". ".join(filter(None, [self.title, self.abstract or self.body]))[:600]

    @property
    def full_text(self) -> str:
        return "\n".join(filter(None, [self.title, self.abstract, self.body]))


ITEM_SCHEMA = pl.Schema(
    {
        "item": pl.String(),
        "published": pl.Int64(),
        **{
            field: pl.List(pl.String) if field.startswith("entit") else pl.String()
            for field in Article._fields
        },
    }
)


class Catalog:
    """Articles by row. It only grows, so a row keeps its meaning for a model's whole life.

    An id that events name, but no item table does, has a row with no text and is not `listed`.
    """

    def __init__(self) -> None:
        self.ids = Ids()
        self.articles: list[Article] = []
        self.categories = Ids()
        self.subcategories = Ids()
        # Counts edits, so that whatever is derived from the articles knows when it is stale.
        self.revision = 0
        self._headlines = Ids()
        self._facts = np.zeros(
            0,
            [
                ("published", "i8"),
                ("category", "i4"),
                ("subcategory", "i4"),
                ("story", "i4"),
                ("listed", "?"),
                ("hidden", "?"),
            ],
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __deepcopy__(self, memo: object) -> "Catalog":
        twin = copy.copy(self)
        twin.articles, twin._facts = list(self.articles), self._facts.copy()
        twin.ids, twin.categories = Ids(self.ids.names), Ids(self.categories.names)
        twin.subcategories = Ids(self.subcategories.names)
        twin._headlines = Ids(self._headlines.names)
        return twin

    @property
    def facts(self) -> Array:
        """The columns below as records, for compiled code."""
        return self._facts[: len(self)]

    @property
    def published(self) -> Array:
        return self._facts["published"][: len(self)]

    @property
    def category(self) -> Array:
        """Rows of `categories`; -1 for none."""
        return self._facts["category"][: len(self)]

    @property
    def subcategory(self) -> Array:
        return self._facts["subcategory"][: len(self)]

    @property
    def story(self) -> Array:
        """A number that the copies of a republished title share; -1 without a title."""
        return self._facts["story"][: len(self)]

    @property
    def listed(self) -> Array:
        return self._facts["listed"][: len(self)]

    @property
    def hidden(self) -> Array:
        return self._facts["hidden"][: len(self)]

    def rows(self, names: Sequence[str | None] | pl.Series) -> Array:
        """The row of each id. New ids get unlisted rows."""
        rows = self.ids.rows(names, add=True)
        known = len(self.articles)
        if len(self) > known:
            self.articles += [Article()] * (len(self) - known)
            self._facts = grown(self._facts, len(self))
            self._facts[known : len(self)] = _BLANK
        return rows

    def upsert(self, items: pl.DataFrame) -> Array:
        """Add or replace articles from a frame in `ITEM_SCHEMA`, where columns may be missing.

        Returns the rows whose text is new.
        """
        rows = self.rows(items["item"])
        articles = articles_of(items)
        changed = []
        for row, article in zip(rows.tolist(), articles, strict=True):
            if article != self.articles[row]:
                self.articles[row] = article
                changed.append(row)
        headlines = [" ".join(article.headline.casefold().split()) for article in articles]
        self.story[rows] = self._headlines.rows(headlines, add=True)
        self.category[rows] = self.categories.rows([a.category for a in articles], add=True)
        self.subcategory[rows] = self.subcategories.rows(
            [a.subcategory for a in articles], add=True
        )
        if "published" in items.columns:
            published = items["published"].fill_null(NO_TIME).to_numpy()
            self.published[rows] = np.where(published == NO_TIME, self.published[rows], published)
        self.listed[rows] = True
        self.revision += 1
        return np.array(changed, np.int32)

    def completed(self, items: pl.DataFrame) -> pl.DataFrame:
        """A frame from `to_frame`, with its empty fields filled from what is known here."""
        known = items.select("item").join(self.to_frame(), "item", "left", maintain_order="left")
        columns = []
        for name in Article._fields:
            column = items[name]
            lengths = column.str.len_bytes() if column.dtype == pl.String else column.list.len()
            columns.append(column.zip_with(lengths > 0, known[name]))
        return items.with_columns(columns)

    def hide(self, rows: Array, hidden: bool = True) -> None:
        self.hidden[rows] = hidden

    def remove(self, rows: Array) -> None:
        """Drop the articles' text. Their rows stay, unlisted, since histories refer to them."""
        for row in rows.tolist():
            self.articles[row] = Article()
        self._facts[rows] = _BLANK
        self.revision += 1

    def to_frame(self) -> pl.DataFrame:
        """Every row, in `ITEM_SCHEMA` plus `listed` and `hidden`."""
        columns = {
            field: [article[at] for article in self.articles]
            for at, field in enumerate(Article._fields)
        }
        published = pl.Series(self.published.copy()).replace(NO_TIME, None)
        frame = pl.DataFrame(
            {"item": self.ids.names, "published": published, **columns}, ITEM_SCHEMA
        )
        return frame.with_columns(listed=self.listed.copy(), hidden=self.hidden.copy())

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> "Catalog":
        """The inverse of `to_frame`."""
        catalog = cls()
        catalog.rows(frame["item"])
        catalog.upsert(frame.filter("listed"))
        catalog.hidden[:] = frame["hidden"].to_numpy()
        return catalog


def articles_of(items: pl.DataFrame) -> list[Article]:
    """Articles share the strings of their entities and categories."""
    columns = []
    for field, empty in Article._field_defaults.items():
        column = items.get_column(field, default=None)
        if column is None or column.null_count() == len(items):
            columns.append([empty] * len(items))
        elif field.endswith("category"):
            columns.append([sys.intern(value or "") for value in column.to_list()])
        elif empty == "":
            columns.append([value or "" for value in column.to_list()])
        else:
            columns.append([tuple(map(sys.intern, value or ())) for value in column.to_list()])
    return list(map(Article._make, zip(*columns, strict=True)))
