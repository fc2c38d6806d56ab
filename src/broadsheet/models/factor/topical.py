"""What SVD-LDA and SVD-ARTM share: topics and tastes, learned in turn."""

from abc import abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import expit

from broadsheet import progress
from broadsheet.arrays import Array, grown
from broadsheet.models.base import BROAD_APPEAL, Contribution
from broadsheet.models.factor import ridge
from broadsheet.models.factor.config import TopicalConfig
from broadsheet.models.factor.descent import pair_scores
from broadsheet.models.factor.groups import Groups
from broadsheet.models.factor.learner import (
    FACTORS,
    ITEM_BIAS,
    READER_BIAS,
    Content,
    Learner,
    lanes_for,
)
from broadsheet.models.factor.svd import LIKED_BY_SIMILAR_READERS, FactorModel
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
S = dict(topics=0.25, vectors=0.4)

Settings = TypeVar("Settings", bound=TopicalConfig)


@dataclass(frozen=True)
class Pull:
    """How the votes' likelihood changes with the items' topic shares."""

    residuals: sparse.csr_array  # items by readers: the derivative by each vote's score
    curvatures: Array  # minus its second derivative, in the order of `residuals.data`
    weights: Array  # readers by topics


class Topics(Protocol):
    """A topic model in training."""

    def shares(self) -> Array: ...
    def word_probabilities(self) -> Array: ...
    def log_likelihood(self) -> float: ...


class TopicalModel(FactorModel[Settings]):
    reads = ("title", "abstract", "body", "category", "reader attributes")
    new_items = "scored from their text"
    new_readers = "scored from their attributes, votes and clicks, with no retraining"
    _PAPER: ClassVar[dict[str, Any]] = {
        "topics": 50,
        "factors": 5,
        "touched": 0,
        "wording": False,
        "vectors": False,
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {**_PAPER, "weights": "shared"},
        "paper-dem": {**_PAPER, "weights": "cluster"},
        "pretrained": {"encoder": "pretrained"},
    }

    counter: WordCounter
    topics: Array
    """Words by padded topics: each word's probability."""
    _wording: Wording | None
    # An item's content is its topic shares and text vector, less `_centre`, times `_stretch`.
    _centre: Array
    _stretch: Array
    _strength: Array
    _item_weights: Array

    @abstractmethod
    def _start(self, counts: sparse.csr_array) -> Topics: ...

    @abstractmethod
    def _advance(self, topics: Any, times: int, pull: Pull | None, settled: bool) -> None:
        """Make passes over the text. They are `settled` once the first third is over."""

    @abstractmethod
    def _infer(self, counts: sparse.csr_array, threads: int) -> Array:
        """Items by padded topics, in proportion to their shares."""

    def fit(self, data: TrainingData) -> None:
        config, articles = self.config, data.catalog.articles
        self.counter = WordCounter(
            stem=config.stem, stop_words=config.stop_words, common_share=config.common_share
        )
        counts = checked_counts(self.counter.fit_transform(a.full_text for a in articles))
        self._wording = Wording.fit(articles, counts) if config.wording else None
        votes, rows = self._votes(data), np.arange(len(articles))
        self.groups = Groups()
        if config.weights != "shared":
            self.groups = Groups.fit(self.context.readers.attributes(votes.users))
        wording = self._features(rows, counts)
        self._learn_topics(counts, votes, wording)
        # Sampled topics have seen their own item's votes, which a new item's have not. So the
        # weights that are kept come from shares inferred from the words alone.
        self._content = self._describe(rows, counts, self._shares(counts), wording)
        self.curve += [{"rmse": self._rmse(rmse)} for rmse in self._learn_tastes(votes)]

    def refit(self, data: TrainingData) -> None:
        """The topics stay, and the tastes are learned again from every vote."""
        self._learn_tastes(self._votes(data))
        del self._content

    def refresh(self, rows: Array) -> None:
        rows = rows[rows < self._known]
        if len(rows):
            # What the votes say beyond the text still holds after an edit.
            own = self._items[rows, : self._free] - self._item_means[rows]
            self._items[rows] = self._new_items(rows)
            self._items[rows, : self._free] += own

    def topic_shares(self) -> Array:
        """Items by topics. An item with no known words has the mean shares."""
        count = self.config.topics
        content = self.items[:, self._free : self._free + count]
        return np.asarray((content / self._stretch[:count] + self._centre[:count]).clip(0, 1))

    def topic_weights(self, readers: Array) -> Array:
        """For each reader vector, `l`: what a whole share of each topic adds to a score."""
        count, free = self.config.topics, self._free
        through = readers[:, :free] @ self._item_weights[:count].T * self._strength[:count]
        return np.asarray((readers[:, free : free + count] + through) * self._stretch[:count])

    def dump(self) -> dict[str, Any]:
        return super().dump() | {
            "counter": self.counter.to_json(),
            "topics": self.topics[:, : self.config.topics].copy(),
            "wording": asdict(self._wording) if self._wording else None,
            "centre": self._centre,
            "stretch": self._stretch,
            "strength": self._strength,
            "item_weights": self._item_weights,
            "item_means": self._item_means[: self._known],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.counter, self.topics = (
            WordCounter.from_json(saved["counter"]),
            widened(saved["topics"]),
        )
        self._wording = Wording(**saved["wording"]) if saved["wording"] else None
        self._centre, self._stretch, self._strength = (
            saved["centre"],
            saved["stretch"],
            saved["strength"],
        )
        self._item_weights, self._item_means = saved["item_weights"], np.array(saved["item_means"])

    @property
    def _free(self) -> int:
        return lanes_for(FACTORS + self.config.factors)

    def _learn_topics(
        self, counts: sparse.csr_array, votes: Votes, wording: sparse.csr_array
    ) -> None:
        config, topics, rows = self.config, self._start(counts), np.arange(counts.shape[0])
        sweeps = config.sweeps or int(np.clip(_TOKEN_DRAWS // max(counts.data.sum(), 1), 30, 100))
        by_item = votes.matrix(np.arange(len(votes.item))).T.tocsr()
        learner, self.curve = None, []
        for done in progress.track(range(0, sweeps, _SWEEPS_PER_EPOCH), "Learning topics"):
            pull, point, settled = None, {}, 3 * done >= sweeps
            if config.joint and settled:
                # Topics alone are asked to explain the votes, or single words would do it for them.
                content = self._describe(
                    rows, counts, topics.shares(), wording[:, :0], vectors=False
                )
                if learner is None:
                    learner = self._learner(votes, content)
                    learner.train(3)
                learner.set_content(content.dense)
                point["rmse"] = self._rmse(learner.epoch(0.7))
                self._item_weights = learner.item_ridge.weights
                pull = self._pull(learner, by_item)
            self._advance(topics, min(_SWEEPS_PER_EPOCH, sweeps - done), pull, settled)
            self.curve.append({**point, "log_likelihood": topics.log_likelihood()})
        self.topics = widened(topics.word_probabilities())

    def _pull(self, learner: Learner, by_item: sparse.csr_array) -> Pull:
        votes, readers = learner.votes, learner.means + learner.own
        scores = np.empty(len(votes.item), np.float32)
        pair_scores(readers, learner.items, votes.reader, votes.item, scores)
        if learner.noise:
            residuals = (learner.targets - scores) / learner.noise
            curvatures = np.full(len(scores), 1 / learner.noise)
        else:
            chances = expit(scores)
            residuals, curvatures = learner.targets - chances, chances * (1 - chances)
        parts = residuals[by_item.data], by_item.indices, by_item.indptr
        return Pull(
            sparse.csr_array(parts, by_item.shape),
            curvatures[by_item.data],
            self.topic_weights(readers),
        )

    def _learn_tastes(self, votes: Votes) -> list[float]:
        learner = self._learner(votes, self._content)
        curve = learner.train(self.config.epochs)
        self._keep(learner)
        self._item_weights, self._item_means = learner.item_ridge.weights, learner.item_means
        return curve

    def _describe(
        self,
        rows: Array,
        counts: sparse.csr_array,
        shares: Array,
        wording: sparse.csr_array,
        vectors: bool = True,
    ) -> Content:
        """Choose the content's centre and stretch, and return the training items' content."""
        parts = (
            [shares, self.context.text.matrix[rows]]
            if vectors and self.config.vectors
            else [shares]
        )
        written, ends = (
            np.diff(counts.indptr) > 0,
            np.cumsum([0] + [part.shape[1] for part in parts]).tolist(),
        )
        blocks = [slice(start, stop) for start, stop in zip(ends, ends[1:], strict=False)]
        raw = np.hstack(parts, dtype=np.float32)
        sample = raw[written] if written.any() else raw
        self._centre, variances = sample.mean(axis=0), sample.var(axis=0)
        self._stretch, self._strength = np.empty_like(variances), np.empty_like(variances)
        for block, strength in zip(blocks, S.values(), strict=False):
            self._stretch[block] = max(variances[block].sum(), 1e-4) ** -0.5
            self._strength[block] = strength
        dense = self._centred(raw, counts)
        personal = self.config.weights == "hierarchical"
        return Content(dense, blocks, wording, self._strength, personal, personal)

    def _centred(self, raw: Array, counts: sparse.csr_array) -> Array:
        dense, count = (raw - self._centre) * self._stretch, self.config.topics
        dense[np.diff(counts.indptr) == 0, :count] = 0
        dense[~raw[:, count:].any(axis=1), count:] = 0
        return np.asarray(dense, np.float32)

    def _shares(self, counts: sparse.csr_array) -> Array:
        threads = 1 if counts.shape[0] < 100 else thread_count(self.config.threads, counts.nnz)
        return normalised(self._infer(counts, threads)[:, : self.config.topics])

    def _features(self, rows: Array, counts: sparse.csr_array) -> sparse.csr_array:
        if self._wording is None:
            return sparse.csr_array((len(rows), 0), dtype=np.float32)
        return self._wording.features([self.context.catalog.articles[row] for row in rows], counts)

    def _new_items(self, rows: Array) -> Array:
        articles, free = self.context.catalog.articles, self._free
        counts = checked_counts(self.counter.transform(articles[row].full_text for row in rows))
        parts = [
            self._shares(counts),
            *([self.context.text.matrix[rows]] if self.config.vectors else []),
        ]
        dense, vectors = self._centred(np.hstack(parts), counts), super()._new_items(rows)
        vectors[:, free : free + dense.shape[1]] = dense
        vectors[:, :free] += ridge.predict(
            self._item_weights, dense * self._strength, self._features(rows, counts)
        )
        self._item_means = grown(self._item_means, len(articles))
        self._item_means[rows] = vectors[:, :free]
        return vectors

    def _reasons(self, reader: Array, item: int) -> list[Contribution]:
        count, vector, free = self.config.topics, self.items[item], self._free
        content = vector[free : free + count] / self._stretch[:count]
        weights = self.topic_weights(reader[None])[0]
        # Against the average topic, so that only topics which the item has count for it.
        weights -= weights @ self._centre[:count]
        by_topic = weights * (content + self._centre[:count])
        strongest = np.argsort(-np.abs(by_topic))[: _TOPICS_EXPLAINED * content.any()]
        tops = top_words(self.topics[:, strongest].T, 4)
        reasons = [
            Contribution(
                "about " + ", ".join(self.counter.words[word] for word in top), by_topic[topic]
            )
            for topic, top in zip(strongest, tops, strict=True)
            if len(top) and content[topic] > 0
        ]
        own = reader[:free] * (vector[:free] - self._item_means[item])
        reasons.append(Contribution(BROAD_APPEAL, own[ITEM_BIAS]))
        reasons.append(Contribution(LIKED_BY_SIMILAR_READERS, own[FACTORS:].sum()))
        rest = reader @ vector - reader[READER_BIAS] - sum(reason.value for reason in reasons)
        return [*reasons, Contribution("the rest of its text", rest, baseline=True)]
