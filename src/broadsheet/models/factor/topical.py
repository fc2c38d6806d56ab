"""What SVD-LDA and SVD-ARTM share: topics and tastes, learned in turn."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from scipy import sparse

from broadsheet import progress
from broadsheet.arrays import Array, expect, grown
from broadsheet.models.base import Contribution
from broadsheet.models.factor import ridge
from broadsheet.models.factor.config import TopicalConfig
from broadsheet.models.factor.describer import Describer
from broadsheet.models.factor.groups import Groups
from broadsheet.models.factor.layout import READER_BIAS, Content, free_width
from broadsheet.models.factor.learner import Pull, falling_rates
from broadsheet.models.factor.svd import FactorModel
from broadsheet.models.factor.votes import Votes
from broadsheet.models.factor.wording import Wording
from broadsheet.models.training_data import TrainingData
from broadsheet.text.counts import WordCounter
from broadsheet.topics.checks import checked_counts
from broadsheet.topics.inference import normalised
from broadsheet.topics.lanes import widened
from broadsheet.topics.quality import top_words
from broadsheet.topics.threads import thread_count

_SWEEPS_PER_EPOCH = 3
_TOKEN_DRAWS = 200_000_000
_TOPICS_EXPLAINED = 5
_PAPER = {"factors": 5, "touched": 0, "wording": False, "vectors": False, "encoder": "words"}

Settings = TypeVar("Settings", bound=TopicalConfig)


class Topics(Protocol):
    """A topic model in training."""

    def shares(self) -> Array: ...
    def word_probabilities(self) -> Array: ...
    def log_likelihood(self) -> float: ...


class TopicalModel(FactorModel[Settings]):
    reads = ("title", "abstract", "body", "category", "reader attributes")
    new_items = "scored from their text"
    new_readers = "scored from their attributes, votes and clicks, with no retraining"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "words": {"encoder": "words"},
        "paper": {**_PAPER, "weights": "shared"},
        "paper-dem": {**_PAPER, "weights": "cluster"},
    }

    counter: WordCounter
    topics: Array
    """Words by padded topics: each word's probability."""
    topic_vectors: Array
    """The item vector of a text wholly about each topic, less that of an average text."""
    group_readers: Array
    """The average reader of each group; first, that of all readers."""
    _names: list[str]
    _describer: Describer
    _item_weights: Array
    _item_means: Array

    @abstractmethod
    def _start(self, counts: sparse.csr_array) -> Topics: ...

    @abstractmethod
    def _advance(self, topics: Any, times: int, pull: Pull | None, settled: bool) -> None:
        """Make passes over the text. They are `settled` once the first third is over."""

    @abstractmethod
    def _infer(self, counts: sparse.csr_array, threads: int) -> Array:
        """Items by padded topics, in proportion to their shares."""

    def fit(self, data: TrainingData) -> None:
        config, articles, votes = self.config, data.catalog.articles, self._votes(data)
        self.counter = WordCounter(
            stem=config.stem, stop_words=config.stop_words, common_share=config.common_share
        )
        counts = checked_counts(self.counter.fit_transform(a.full_text for a in articles))
        self.groups = Groups()
        if config.weights != "shared":
            self.groups = Groups.fit(self.context.readers.attributes(votes.users))
        self._learn_topics(counts, votes)
        # Sampled shares have seen their own item's votes, which a new item's have not. So the
        # tastes that are kept are fitted to shares inferred from the words alone.
        text = self._shares(counts), self._vectors(np.arange(len(articles)))
        personal = config.weights == "hierarchical"
        wording = Wording.fit(articles, counts) if config.wording else None
        self._describer = Describer.fit(
            *text, personal, wording, self.context.text.pretrained is not None
        )
        content = self._describer.content(self._describer.dense(*text), articles, counts)
        self.curve += [
            {"epochs": n, "rmse": e} for n, e in enumerate(self._learn_tastes(votes, content), 1)
        ]

    def refit(self, data: TrainingData) -> None:
        """The topics stay, and the tastes are learned again from every vote."""
        articles, dense = data.catalog.articles, self._dense(slice(len(data.catalog)))
        counts = self.counter.transform(
            a.full_text if self.config.wording else "" for a in articles
        )
        self._learn_tastes(self._votes(data), self._describer.content(dense, articles, counts))

    def refresh(self, rows: Array) -> None:
        if len(rows := rows[rows < self._known]):
            # What the votes say beyond the text still holds after an edit.
            own = self._items[rows, : self._free] - self._item_means[rows]
            self._items[rows] = self._new_items(rows)
            self._items[rows, : self._free] += own

    def topic_shares(self, rows: Array | slice = slice(None)) -> Array:
        """Items by topics, with zeros for an item that has no known word."""
        return self._describer.shares(self._dense(rows))

    def topic_words(self, topics: Array, count: int) -> list[list[str]]:
        """None for a topic that holds no tokens."""
        tops = top_words(self.topics[:, topics].T, count)
        return [[self.counter.words[word] for word in top] for top in tops]

    def dump(self) -> dict[str, Any]:
        return super().dump() | {
            "counter": self.counter.to_json(),
            "topics": self.topics[:, : self.config.topics].copy(),
            "topic_vectors": self.topic_vectors,
            "group_readers": self.group_readers,
            "describer": self._describer.dump(),
            "item_weights": self._item_weights,
            "item_means": self._item_means[: self._known],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.counter = WordCounter.from_json(saved["counter"])
        if saved["topics"].shape != (len(self.counter.words), self.config.topics):
            raise ValueError("the topics do not match the vocabulary")
        self._set_topics(saved["topics"])
        self._describer = Describer.restore(saved["describer"])
        self.topic_vectors, self.group_readers = saved["topic_vectors"], saved["group_readers"]
        self._item_weights, self._item_means = saved["item_weights"], np.array(saved["item_means"])
        expect(self._item_means, "f4", self._known, self._free)
        width = self._describer.check(self.config.topics, len(self.counter.words))
        expect(self._item_weights, "f4", width, self._free)

    @property
    def _free(self) -> int:
        return free_width(self.config.factors)

    def _learn_topics(self, counts: sparse.csr_array, votes: Votes) -> None:
        """Votes see the topics alone here, or single words would explain them instead."""
        config, topics, learner = self.config, self._start(counts), None
        sweeps = config.sweeps or int(np.clip(_TOKEN_DRAWS // max(counts.data.sum(), 1), 30, 100))
        written, nothing = np.diff(counts.indptr)[:, None] > 0, np.zeros((counts.shape[0], 0))
        # The topics' weights get the variance that the items' own deviations lose.
        strength, self.curve = np.full(config.topics, config.slack**-0.5, np.float32), []
        for done in progress.track(range(0, sweeps, _SWEEPS_PER_EPOCH), "Learning topics"):
            pull, point, settled = None, {}, 3 * done >= sweeps
            if config.joint:
                shares = topics.shares() * written
                describer = Describer.fit(shares, nothing, config.weights == "hierarchical", None)
                dense = describer.dense(shares, nothing)
                if learner is None:
                    content = describer.content(dense, (), counts)
                    content = replace(content, strength=strength, slack=config.slack)
                    learner = self._learner(votes, content)
                    for rate in falling_rates(3):
                        learner.epoch(rate)
                learner.items.set_content(dense)
                point["rmse"] = learner.epoch(0.7)
                pull = learner.pull(describer.stretch, strength)
            point["sweeps"] = min(done + _SWEEPS_PER_EPOCH, sweeps)
            self._advance(topics, int(point["sweeps"]) - done, pull, settled)
            self.curve.append({**point, "log_likelihood": topics.log_likelihood()})
        self._set_topics(topics.word_probabilities())

    def _set_topics(self, probabilities: Array) -> None:
        self.topics = widened(probabilities)
        self._names = [", ".join(top) for top in self.topic_words(np.arange(self.config.topics), 4)]

    def _learn_tastes(self, votes: Votes, content: Content) -> list[float]:
        learner = self._learner(votes, content)
        curve = learner.train(self.config.epochs)
        self._keep(learner)
        self._item_weights, self._item_means = learner.items.ridge.weights, learner.items.means
        self.group_readers = learner.readers.group_averages()
        # All that text says of an item, by least squares on its topic shares.
        shares = content.dense[:, : self.config.topics] / self._describer.stretch[0]
        from_text = shares.T @ self.items
        from_text[:, : self._free] = shares.T @ self._item_means
        from_text[:, READER_BIAS] = 0
        gram = (shares.T @ shares).astype(float) + 0.1 * np.eye(self.config.topics)
        vectors = np.linalg.solve(gram, from_text)
        centre = self._describer.centre[: self.config.topics]
        self.topic_vectors = (vectors - centre @ vectors).astype(np.float32)
        return curve

    def _dense(self, rows: Array | slice) -> Array:
        return self.items[rows, self._free : self._free + len(self._describer.centre)]

    def _shares(self, counts: sparse.csr_array) -> Array:
        threads = 1 if counts.shape[0] < 100 else thread_count(self.config.threads, counts.nnz)
        shares = normalised(self._infer(counts, threads)[:, : self.config.topics])
        return np.asarray(shares * (np.diff(counts.indptr)[:, None] > 0))

    def _vectors(self, rows: Array) -> Array:
        return self.context.text.matrix[rows] if self.config.vectors else np.zeros((len(rows), 0))

    def _new_items(self, rows: Array) -> Array:
        articles, free = [self.context.catalog.articles[row] for row in rows.tolist()], self._free
        counts = checked_counts(self.counter.transform(a.full_text for a in articles))
        dense = self._describer.dense(self._shares(counts), self._vectors(rows))
        content, vectors = (
            self._describer.content(dense, articles, counts),
            super()._new_items(rows),
        )
        vectors[:, free : free + dense.shape[1]] = dense
        vectors[:, :free] += ridge.predict(
            self._item_weights, dense * content.strength, content.wording
        )
        self._item_means = grown(self._item_means, len(self.context.catalog))
        self._item_means[rows] = vectors[:, :free]
        return vectors

    def _reasons(self, reader: Array, rows: Array) -> list[list[Contribution]]:
        shares, vectors, free = self.topic_shares(rows), self.items[rows], self._free
        # Only a topic of which the item has more than usual can be said to be what it is about.
        shares *= shares > self._describer.centre[: self.config.topics]
        by_topic = shares * (self.topic_vectors @ reader)
        strongest = np.argsort(-np.abs(by_topic))[:, :_TOPICS_EXPLAINED].tolist()
        explained = self._from_votes(reader[:free], vectors[:, :free] - self._item_means[rows])
        wholes = (vectors @ reader - reader[READER_BIAS]).tolist()
        for reasons, named, values, whole in zip(
            explained, strongest, by_topic.tolist(), wholes, strict=True
        ):
            reasons += [
                Contribution(f"about {self._names[topic]}", values[topic])
                for topic in named
                if values[topic] and self._names[topic]
            ]
            rest = whole - sum(reason.value for reason in reasons)
            reasons.append(Contribution("the rest of its text", rest, baseline=True))
        return explained
