"""An item's single words, its title's spelling and its length, as sparse features."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array, expect
from broadsheet.data.catalog import Article
from broadsheet.text.counts import count_columns
from broadsheet.text.words import chunk_words

_BUCKETS = 2**15
# The length of each part of a row, and so the size of its weights' prior.
_WORDS, _SPELLING, _LENGTH = 0.4, 0.3, 0.1


@dataclass(frozen=True)
class Wording:
    """Topics blur what one name or one year says about an item. These features keep it."""

    rarity: Array  # of each word, then of each bucket of spellings
    mean_length: float

    @classmethod
    def fit(cls, articles: Sequence[Article], counts: sparse.csr_array) -> "Wording":
        holders = np.concatenate(
            [
                np.bincount(part.indices, minlength=part.shape[1])
                for part in (counts, _spellings(articles))
            ]
        )
        rarity = np.where(holders > 1, 1 + np.log(len(articles) / np.maximum(holders, 1)), 0)
        lengths = np.log1p(counts.sum(axis=1))
        return cls(
            rarity.astype(np.float32), float(lengths.sum() / max(np.count_nonzero(lengths), 1))
        )

    def check(self, words: int) -> int:
        """Of a loaded one. Returns the number of features."""
        if not np.isfinite(self.mean_length):
            raise ValueError("the mean length of a text is no number")
        return len(expect(self.rarity, "f4", words + _BUCKETS)) + 1

    def features(self, articles: Sequence[Article], counts: sparse.csr_array) -> sparse.csr_array:
        words, lengths = counts.shape[1], np.log1p(counts.sum(axis=1))
        parts = [
            _WORDS * _tf_idf(counts, self.rarity[:words]),
            _SPELLING * _tf_idf(_spellings(articles), self.rarity[words:]),
            sparse.csr_array(_LENGTH * np.where(lengths, lengths - self.mean_length, 0)[:, None]),
        ]
        return sparse.hstack(parts, format="csr", dtype=np.float32)


def _tf_idf(counts: sparse.csr_array, rarity: Array) -> sparse.csr_array:
    values = (1 + np.log(counts.data)) * rarity[counts.indices]
    weighted = sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
    lengths = np.sqrt(weighted.power(2).sum(axis=1)).clip(1e-9)
    return sparse.diags_array(1 / lengths) @ weighted


def _spellings(articles: Sequence[Article]) -> sparse.csr_array:
    """Hashed runs of three and four characters in each title's words, and its categories."""
    titles = count_columns((article.headline[:300] for article in articles), _runs)
    kinds = count_columns(
        (f"{a.category} {a.subcategory}" for a in articles), lambda name: [_bucket(name)]
    )
    for counts in titles, kinds:
        counts.resize((len(articles), _BUCKETS))
    return titles + kinds


@lru_cache(maxsize=1 << 16)
def _runs(chunk: str) -> list[int]:
    return [
        _bucket(edged[at : at + size])
        for edged in (f" {word} " for word in chunk_words(chunk))
        for size in (3, 4)
        for at in range(len(edged) - size + 1)
    ]


def _bucket(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) % _BUCKETS
