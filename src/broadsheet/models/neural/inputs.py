"""Articles as numbers: the words, entities and categories that a network embeds."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from broadsheet.arrays import Array, expect, grown
from broadsheet.data.catalog import Article
from broadsheet.errors import BroadsheetError
from broadsheet.models.base import Context
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.lessons import Lessons
from broadsheet.models.training_data import TrainingData
from broadsheet.text.word_vectors import read_vectors
from broadsheet.text.words import split_words

PAD, UNKNOWN = 0, 1
_MOST_NAMES = 100_000

# Each field: its vocabulary, and how to read it from an article.
_FIELDS: dict[str, tuple[str, Callable[[Article], Sequence[str]]]] = {
    "title": ("word", lambda article: split_words(article.headline[:2000])),
    "abstract": ("word", lambda article: split_words((article.abstract or article.body)[:4000])),
    "entities": ("entity", lambda article: article.entities),
    "entity_types": ("entity_type", lambda article: article.entity_types),
    "category": ("category", lambda article: [article.category] if article.category else []),
    "subcategory": ("subcategory", lambda a: [a.subcategory] if a.subcategory else []),
}


@dataclass
class Vocabulary:
    """Names in the order of their numbers, which start after `PAD` and `UNKNOWN`."""

    names: list[str]
    width: int
    start: Mapping[str, Array] = field(default_factory=dict)  # pretrained vectors; not saved

    def __post_init__(self) -> None:
        self.numbers = {name: number for number, name in enumerate(self.names, UNKNOWN + 1)}

    def __len__(self) -> int:
        return len(self.names) + UNKNOWN + 1

    def __deepcopy__(self, memo: object) -> "Vocabulary":
        return self


class Inputs:
    """What a network is built from. While it is being built to learn, `data` is set.

    A vocabulary is made when a network first asks for it, and is saved with the model.
    """

    def __init__(self, config: NeuralConfig, context: Context, data: TrainingData | None) -> None:
        self.config, self.context, self.data = config, context, data
        self.vocabularies: dict[str, Vocabulary] = {}
        # Whatever else a network derives from `data`, as arrays or JSON values. Saved too.
        self.extras: dict[str, Any] = {}
        # Each reader row's number among those whom training reaches, from 1; otherwise 0.
        self.user_numbers = np.zeros(0, np.int64)
        self._tables: dict[str, tuple[Array, Array]] = {}
        if data is not None:
            trained = Lessons(data, config).readers()
            self.user_numbers = np.zeros(len(context.readers), np.int64)
            self.user_numbers[trained] = np.arange(1, len(trained) + 1)
        self.user_count = int(self.user_numbers.max(initial=0)) + 1

    def users(self, rows: Array) -> Array:
        known = (rows >= 0) & (rows < len(self.user_numbers))
        numbers = np.zeros(len(rows), np.int64)
        numbers[known] = self.user_numbers[rows[known]]
        return numbers

    def vocabulary(self, name: str) -> Vocabulary:
        """For a field: `title`, `abstract`, `entities`, `entity_types` or a category."""
        kind = _FIELDS[name][0]
        if kind not in self.vocabularies:
            self.vocabularies[kind] = self._learn(kind)
        return self.vocabularies[kind]

    def numbers(self, name: str, rows: Array) -> Array:
        """A field of some articles, padded behind with `PAD` to the field's limit."""
        config, catalog = self.config, self.context.catalog
        limits = {"title": config.title_words, "abstract": config.abstract_words}
        limit = limits.get(name, config.entities if name.startswith("entit") else 1)
        table, ready = self._tables.get(name, (np.zeros((0, limit), np.int32), np.zeros(0, bool)))
        table, ready = self._tables[name] = grown(table, len(catalog)), grown(ready, len(catalog))
        if not ready[rows].all():
            known, read = self.vocabulary(name).numbers, _FIELDS[name][1]
            for row in np.unique(rows[~ready[rows]]).tolist():
                found = [known.get(word, UNKNOWN) for word in read(catalog.articles[row])[:limit]]
                table[row], ready[row] = found + [PAD] * (limit - len(found)), True
        return table[rows].astype(np.int64)

    def refresh(self, rows: Array) -> None:
        for _, ready in self._tables.values():
            ready[rows[rows < len(ready)]] = False

    def dump(self) -> dict[str, Any]:
        return {
            "vocabularies": {kind: [v.names, v.width] for kind, v in self.vocabularies.items()},
            "extras": self.extras,
            "user_numbers": self.user_numbers,
            "user_count": self.user_count,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.vocabularies = {kind: Vocabulary(*v) for kind, v in saved["vocabularies"].items()}
        self.extras, self.user_count = saved["extras"], saved["user_count"]
        self.user_numbers = expect(saved["user_numbers"], "i8", None)
        if ((self.user_numbers < 0) | (self.user_numbers >= self.user_count)).any():
            raise ValueError("a reader's number lies outside the weights")

    def _learn(self, kind: str) -> Vocabulary:
        if self.data is None:
            raise BroadsheetError(f"The saved model has no {kind} vocabulary. Train it again.")
        catalog, config = self.context.catalog, self.config
        readers = [read for of_kind, read in _FIELDS.values() if of_kind == kind]
        trained = self.data.activity.touched_items(len(catalog)).tolist()
        counts: Counter[str] = Counter()
        for article, is_trained in zip(catalog.articles, trained, strict=True):
            counts.update({name: int(is_trained) for read in readers for name in read(article)})
        start: Mapping[str, Array] = {}
        if path := {"word": config.word_vectors, "entity": config.entity_vectors}.get(kind):
            start = read_vectors(Path(path), counts.keys())
        elif kind == "entity":
            start = self.data.knowledge.entity_vectors
        # A name that training sees once or never would keep a random vector.
        names = [name for name, count in counts.most_common() if count >= 2 or name in start]
        width = config.word_width if kind == "word" else config.entity_width
        if start:
            width = len(next(iter(start.values())))
        return Vocabulary(names[:_MOST_NAMES], width, start)
