"""Texts to a sparse matrix of word counts."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, Self

import numpy as np
import Stemmer
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.text.words import chunk_words, split_words

# A small or evenly used vocabulary has words with a large share that are no stop words.
_COMMON_OVER_MEAN = 10


class WordCounter:
    """Learn a vocabulary, and count its words in texts. A word must hold a letter.

    Args:
        stem: A Snowball language, such as `english` or `da`. A stem is shown as its most
            frequent spelling.
        stop_words: Words to leave out.
        common_share: Also leave out a word that makes up more than this share of all the text,
            if it is ten times as frequent as the average word. 1 keeps them all.
        min_documents: Leave out words found in fewer texts, unless that leaves none.
        max_words: Keep at most this many words, those found in the most texts.

    >>> counter = WordCounter(stem="english", min_documents=1)
    >>> counter.fit_transform(["Votes, votes and a vote", ""]).toarray().tolist(), counter.words
    ([[1, 1, 3], [0, 0, 0]], ['a', 'and', 'votes'])
    """

    def __init__(
        self,
        *,
        stem: str | None = None,
        stop_words: Iterable[str] = (),
        common_share: float = 0.001,
        min_documents: int = 2,
        max_words: int = 50_000,
    ) -> None:
        if isinstance(stop_words, str):
            raise BroadsheetError("stop_words is one string. Give a list of words.")
        if not 0 < common_share <= 1:
            raise BroadsheetError(f"common_share is {common_share}. Use a share above 0, up to 1.")
        if min(min_documents, max_words) < 1:
            raise BroadsheetError("min_documents and max_words must be 1 or more.")
        self.stem = stem
        self.stop_words = sorted({word for entry in stop_words for word in split_words(entry)})
        self.common_share = common_share
        self.min_documents = min_documents
        self.max_words = max_words
        self.unseen = 0
        """How many words of the latest `transform` were ignored as outside the vocabulary."""
        self._set_words([])

    def fit(self, texts: Iterable[str | None]) -> Self:
        self.fit_transform(texts)
        return self

    def fit_transform(self, texts: Iterable[str | None]) -> sparse.csr_array:
        """Choose the vocabulary and return the texts' counts, one row each."""
        spellings: dict[str, int] = defaultdict(count().__next__)
        stop_words = set(self.stop_words)
        counts, _ = _count(texts, lambda word: -1 if word in stop_words else spellings[word])
        counts, words = self._merge_spellings(counts, list(spellings))
        kept = sorted(self._choose(counts, words).tolist(), key=words.__getitem__)
        self._set_words([words[column] for column in kept])
        self.unseen = 0
        return _tidy(counts[:, kept])

    def transform(self, texts: Iterable[str | None]) -> sparse.csr_array:
        """Count the vocabulary's words in each text. An empty text keeps its row."""
        stems, stop_words = _stemmer(self.stem), set(self.stop_words)

        def column(word: str) -> int:
            return -1 if word in stop_words else self._columns.get(stems([word])[0], -1)

        counts, self.unseen = _count(texts, column)
        counts.resize((counts.shape[0], len(self.words)))
        return _tidy(counts)

    def to_json(self) -> dict[str, Any]:
        names = ("stem", "stop_words", "common_share", "min_documents", "max_words", "words")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        counter = cls(**{name: value for name, value in saved.items() if name != "words"})
        counter._set_words(list(saved["words"]))
        return counter

    def _set_words(self, words: list[str]) -> None:
        self.words = words
        self._columns = {stem: column for column, stem in enumerate(_stemmer(self.stem)(words))}

    def _merge_spellings(
        self, counts: sparse.csr_array, spellings: list[str]
    ) -> tuple[sparse.csr_array, list[str]]:
        if self.stem is None or not spellings:
            return counts, spellings
        stems: dict[str, int] = defaultdict(count().__next__)
        stem_of = np.array([stems[stem] for stem in _stemmer(self.stem)(spellings)], np.int32)
        words = [""] * len(stems)
        for spelling in np.argsort(counts.sum(axis=0), kind="stable").tolist():
            words[stem_of[spelling]] = spellings[spelling]
        return counts @ _ones(stem_of, np.arange(len(stem_of) + 1), len(stems)), words

    def _choose(self, counts: sparse.csr_array, words: list[str]) -> Array:
        uses = counts.sum(axis=0)
        documents = np.bincount(counts.indices, minlength=len(words))
        share = max(self.common_share, _COMMON_OVER_MEAN / max(len(words), 1))
        telling = uses <= share * uses.sum()
        frequent = telling & (documents >= self.min_documents)
        kept = np.flatnonzero(frequent if frequent.any() else telling)
        return kept[np.argsort(-documents[kept], kind="stable")[: self.max_words]]


def _stemmer(language: str | None) -> Callable[[Sequence[str]], list[str]]:
    """A new stemmer each time, since one must not be shared between threads."""
    if language is None:
        return list
    try:
        stems: Callable[[Sequence[str]], list[str]] = Stemmer.Stemmer(language.lower(), 0).stemWords
    except (KeyError, UnicodeError):
        known = ", ".join(Stemmer.algorithms())
        raise BroadsheetError(f"No stemmer for {language!r}. Choose from: {known}.") from None
    return stems


def _count(
    texts: Iterable[str | None], column: Callable[[str], int]
) -> tuple[sparse.csr_array, int]:
    """The counts by `column`, and how many words it refused with -1."""
    # Column 0 collects the refused words.
    counts = count_columns(
        texts, lambda chunk: [column(word) + 1 for word in chunk_words(chunk) if _has_letter(word)]
    )
    return counts[:, 1:], int(counts.data[counts.indices == 0].sum())


def count_columns(
    texts: Iterable[str | None], columns_of: Callable[[str], Iterable[int]]
) -> sparse.csr_array:
    """Count the columns that each run between spaces stands for. Each is looked up once."""
    if isinstance(texts, str):
        raise BroadsheetError("texts is one string. Give a list of texts.")
    chunks: dict[str, int] = defaultdict(count().__next__)
    text_chunks, text_ends = array("i"), [0]
    for row, text in enumerate(texts):
        if isinstance(text, str):
            text_chunks.extend(map(chunks.__getitem__, text.split()))
        elif text is not None and text == text:  # pandas marks a missing text with NaN
            raise BroadsheetError(f"Text {row} is of type {type(text).__name__}. Give strings.")
        text_ends.append(len(text_chunks))
    columns, chunk_ends = array("i"), [0]
    for chunk in chunks:
        columns.extend(columns_of(chunk))
        chunk_ends.append(len(columns))
    by_chunk = _ones(text_chunks, text_ends, len(chunks))
    return by_chunk @ _ones(columns, chunk_ends, max(columns, default=0) + 1)


def _has_letter(word: str) -> bool:
    return any(map(str.isalpha, word))


def _ones(columns: Any, ends: Any, width: int) -> sparse.csr_array:
    index = np.int32 if len(columns) < 2**31 else np.int64
    parts = np.ones(len(columns), np.int32), np.asarray(columns, index), np.asarray(ends, index)
    return sparse.csr_array(parts, shape=(len(ends) - 1, width))


def _tidy(counts: sparse.csr_array) -> sparse.csr_array:
    counts.sort_indices()
    return counts
