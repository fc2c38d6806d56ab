"""Text vectors that need no download: TF-IDF, reduced by a truncated SVD."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array, expect
from broadsheet.text.counts import WordCounter

WIDTH = 128
_MOST_TEXTS = 50_000


@dataclass(frozen=True)
class LatentEncoder:
    counter: WordCounter
    word_vectors: Array  # already weighted by rarity

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "LatentEncoder":
        from sklearn.utils.extmath import randomized_svd

        counter = WordCounter(common_share=1, max_words=30_000)
        counts = counter.fit_transform(texts[:: len(texts) // _MOST_TEXTS + 1]).log1p()
        word_vectors = np.zeros((counts.shape[1], WIDTH), np.float32)
        if counts.nnz:
            rarity = np.log1p(counts.shape[0] / np.bincount(counts.indices))
            weighted = counts @ sparse.diags_array(rarity)
            lengths = np.sqrt(weighted.power(2).sum(axis=1)).clip(1e-9)
            weighted = (sparse.diags_array(1 / lengths) @ weighted).astype(np.float32)
            basis = randomized_svd(weighted, min(WIDTH, *counts.shape), n_iter=3, random_state=0)[2]
            word_vectors[:, : len(basis)] = rarity[:, None] * basis.T
        return cls(counter, word_vectors)

    def encode(self, texts: Sequence[str]) -> Array:
        vectors = (self.counter.transform(texts).log1p() @ self.word_vectors).astype(np.float32)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))

    def dump(self) -> dict[str, Any]:
        return {"counter": self.counter.to_json(), "word_vectors": self.word_vectors}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "LatentEncoder":
        counter = WordCounter.from_json(saved["counter"])
        return cls(counter, expect(saved["word_vectors"], "f4", len(counter.words), WIDTH))
