"""One unit vector per article, computed when first needed and shared by all that read it."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from broadsheet.arrays import Array, expect, grown
from broadsheet.data.catalog import Catalog, articles_of
from broadsheet.text.pretrained import SentenceEncoder, choose_encoder

if TYPE_CHECKING:
    from broadsheet.text.latent import LatentEncoder


class TextVectors:
    """From a sentence encoder if given one, or else from the catalogue's own words."""

    def __init__(
        self, catalog: Catalog, pretrained: SentenceEncoder | None = None, device: str = "auto"
    ) -> None:
        self.catalog = catalog
        self.pretrained, self.device = pretrained, device
        self._latent: LatentEncoder | None = None
        # The words come from the training catalogue, however late they are first needed.
        self.training_rows = len(catalog)
        self._matrix = np.zeros((0, 0), np.float32)
        self._done = 0

    @classmethod
    def from_encoder(
        cls, catalog: Catalog, name: str | None, device: str = "auto"
    ) -> "TextVectors":
        """With no name, the encoder is chosen by the catalogue's language."""
        name = name or choose_encoder([article.lead for article in catalog.articles])
        return cls(catalog, SentenceEncoder.open(name), device)

    @property
    def matrix(self) -> Array:
        """A row for every article; zeros for one without text."""
        if self._done < len(self.catalog):
            self._store(np.arange(self._done, len(self.catalog)))
            self._done = len(self.catalog)
        return self._matrix[: self._done]

    def prepare(self, items: pl.DataFrame) -> None:
        """Encode articles that are about to be added into the encoder's cache, changing nothing."""
        if self.pretrained:
            rows, known = self.catalog.ids.rows(items["item"]).tolist(), self.catalog.articles
            pairs = zip(rows, articles_of(items), strict=True)
            new = [a.lead for row, a in pairs if a.lead and (row < 0 or known[row] != a)]
            if new:
                self.pretrained.encode(new, self.device)

    def refresh(self, rows: Array) -> None:
        """These articles' text has changed."""
        if (stale := rows[rows < self._done]).size:
            self._store(stale)

    def dump(self) -> dict[str, Any]:
        return {
            "pretrained": asdict(self.pretrained) if self.pretrained else None,
            "latent": self._latent.dump() if self._latent else None,
            "training_rows": self.training_rows,
            "matrix": self._matrix[: self._done].astype(np.float16),
        }

    @classmethod
    def restore(
        cls, catalog: Catalog, saved: dict[str, Any], device: str = "auto"
    ) -> "TextVectors":
        pretrained = SentenceEncoder.restore(**saved["pretrained"]) if saved["pretrained"] else None
        text = cls(catalog, pretrained, device)
        if saved["latent"]:
            from broadsheet.text.latent import LatentEncoder

            text._latent = LatentEncoder.restore(saved["latent"])
        width = text._latent.word_vectors.shape[1] if text._latent else None
        text.training_rows, done = saved["training_rows"], len(saved["matrix"])
        expect(saved["matrix"], "f2", None, width if done else None)
        if text.training_rows not in range(len(catalog) + 1) or done > len(catalog):
            raise ValueError("there are more text vectors than articles")
        if done and not (pretrained or text._latent):
            raise ValueError("the text vectors have no encoder")
        text._matrix, text._done = saved["matrix"].astype(np.float32), done
        return text

    def _store(self, rows: Array) -> None:
        texts = self._texts(rows)
        written = np.flatnonzero([bool(text) for text in texts])
        if len(written) or not self._done:
            # The first call encodes something in any case, to learn the width.
            vectors = self._encode([texts[at] for at in written] or [""])[: len(written)]
            if not self._done:
                self._matrix = np.zeros((0, vectors.shape[1]), np.float32)
        else:
            vectors = self._matrix[:0]
        self._matrix = grown(self._matrix, len(self.catalog))
        self._matrix[rows] = 0
        self._matrix[rows[written]] = vectors.astype(np.float16)  # as they are saved

    def _texts(self, rows: Array) -> list[str]:
        articles = [self.catalog.articles[row] for row in rows.tolist()]
        return [
            a.lead if self.pretrained else f"{a.full_text} {a.category}".strip() for a in articles
        ]

    def _encode(self, texts: list[str]) -> Array:
        if self.pretrained:
            return self.pretrained.encode(texts, self.device)
        if self._latent is None:
            from broadsheet.text.latent import LatentEncoder

            self._latent = LatentEncoder.fit(self._texts(np.arange(self.training_rows)))
        return self._latent.encode(texts)
