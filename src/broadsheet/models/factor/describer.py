"""From an item's topic shares, text vector and wording to its `Content`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array, expect
from broadsheet.data.catalog import Article
from broadsheet.models.factor.layout import Content
from broadsheet.models.factor.wording import Wording

# The prior size of each block's weights, relative to an item's own deviation.
_TOPICS_ALONE, _TOPICS_AMONG_OTHERS, _PRETRAINED_VECTORS, _WORD_VECTORS = 0.3, 0.1, 0.4, 0.2


@dataclass(frozen=True)
class Describer:
    """Dense content is the shares, then any text vector, less `centre` and times `stretch`."""

    topics: int
    centre: Array
    stretch: Array
    strength: Array
    personal: bool
    wording: Wording | None

    @classmethod
    def fit(
        cls,
        shares: Array,
        vectors: Array,
        personal: bool,
        wording: Wording | None,
        pretrained: bool = False,
    ) -> "Describer":
        """A row of zeros in `shares` or `vectors` stands for an item without that text."""
        alone = wording is None and not vectors.shape[1]
        centres, stretches, strengths = [], [], []
        topical = _TOPICS_ALONE if alone else _TOPICS_AMONG_OTHERS
        vectorial = _PRETRAINED_VECTORS if pretrained else _WORD_VECTORS
        for block, size in (shares, topical), (vectors, vectorial):
            known = block[block.any(axis=1)] if block.any() else block
            centres.append(known.mean(axis=0))
            stretches.append(np.full(block.shape[1], max(known.var(axis=0).sum(), 1e-4) ** -0.5))
            strengths.append(np.full(block.shape[1], size))
        centre, stretch, strength = (
            np.concatenate(row, dtype=np.float32) for row in (centres, stretches, strengths)
        )
        return cls(shares.shape[1], centre, stretch, strength, personal, wording)

    def dense(self, shares: Array, vectors: Array) -> Array:
        """Where text is missing, the content is average."""
        dense = np.hstack([shares, vectors], dtype=np.float32)
        dense -= self.centre
        dense *= self.stretch
        dense[~shares.any(axis=1), : self.topics] = 0
        dense[~vectors.any(axis=1), self.topics :] = 0
        return dense

    def shares(self, dense: Array) -> Array:
        """The inverse of `dense`, with zeros for an item that has no known word."""
        topics = slice(self.topics)
        shares = (dense[:, topics] / self.stretch[topics] + self.centre[topics]).clip(0, 1)
        return np.asarray(shares * dense[:, topics].any(axis=1, keepdims=True))

    def content(
        self, dense: Array, articles: Sequence[Article], counts: sparse.csr_array
    ) -> Content:
        blocks = [slice(0, self.topics), slice(self.topics, len(self.centre))]
        wording = Content.none(len(dense)).wording
        if self.wording:
            wording = self.wording.features(articles, counts)
        kept = [block for block in blocks if block.stop > block.start]
        return Content(dense, wording, kept, self.strength, self.personal)

    def check(self, topics: int, words: int) -> int:
        """Of a loaded one. Returns the number of columns of its content."""
        for row in self.centre, self.stretch, self.strength:
            expect(row, "f4", len(self.centre))
        if self.topics != topics:
            raise ValueError("the content has another number of topics")
        return len(self.centre) + (self.wording.check(words) if self.wording else 0)

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Describer":
        fields: dict[str, Any] = {"wording": saved["wording"] and Wording(**saved["wording"])}
        return cls(**saved | fields)
