"""An answer: articles in order, with their scores and reasons."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from broadsheet.data.catalog import Catalog
from broadsheet.models.base import Contribution
from broadsheet.progress import note

COLUMNS = pl.Schema(
    {
        "item": pl.String(),
        "score": pl.Float64(),
        "title": pl.String(),
        "url": pl.String(),
        "category": pl.String(),
        "reason": pl.String(),
    }
)


@dataclass(frozen=True)
class Ranking:
    """`notes` say where the answer had to fall back, as for an unknown reader."""

    columns: dict[str, list[Any]]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        catalog: Catalog,
        rows: list[int],
        scores: list[float],
        reasons: list[str] | None,
        notes: list[str],
    ) -> "Ranking":
        articles = [catalog.articles[row] for row in rows]
        columns: dict[str, list[Any]] = {
            "item": [catalog.ids.names[row] for row in rows],
            "score": scores,
            "title": [article.headline or None for article in articles],
            "url": [article.url or None for article in articles],
            "category": [article.category or None for article in articles],
            "reason": reasons or [None] * len(rows),
        }
        return cls(columns, notes)

    def to_dicts(self) -> list[dict[str, Any]]:
        rows = zip(*self.columns.values(), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def to_frame(self) -> pl.DataFrame:
        """Also says the notes, since a frame has no place for them."""
        for message in self.notes:
            note(message)
        return pl.DataFrame(self.columns, COLUMNS)


def in_words(catalog: Catalog, contribution: Contribution) -> str:
    if contribution.item < 0:
        return contribution.reason
    title = catalog.articles[contribution.item].headline or catalog.ids.names[contribution.item]
    return f"{contribution.reason} “{title}”"


def main_reason(catalog: Catalog, contributions: list[Contribution]) -> str:
    """The largest share that speaks for the article."""
    telling = [share for share in contributions if share.value > 0 and not share.baseline]
    plain = [share for share in contributions if share.baseline and share.item < 0]
    shares = telling or plain[:1] or contributions
    return in_words(catalog, max(shares, key=lambda share: share.value))
