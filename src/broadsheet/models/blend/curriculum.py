"""What the rankers learn from: later queries, fresh and aged, with retrieved negatives."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from broadsheet.arrays import Array, offsets_of, owners, segment_sums
from broadsheet.data.clock import END_OF_TIME, HOUR, NO_TIME
from broadsheet.data.impressions import Kind
from broadsheet.models.batch import Batch
from broadsheet.models.blend.ageing import aged
from broadsheet.models.blend.boosting import Sample
from broadsheet.models.blend.features import with_list_columns
from broadsheet.models.examples import Examples
from broadsheet.models.training_data import TrainingData
from broadsheet.progress import track
from broadsheet.retrieval.candidates import CANDIDATES, Retriever
from broadsheet.retrieval.eligibility import eligible_rows, unread
from broadsheet.retrieval.lists import Lists
from broadsheet.signals.ages import usual_max_age

if TYPE_CHECKING:
    from broadsheet.models.blend.model import Blend

RETRIEVED_NEGATIVES = 28
_UNRETRIEVED_NEGATIVES = 2
_LOGGED_NEGATIVES = 10
_MOST_RETRIEVALS = 5000
_MOST_ARTICLES_CHARTED = 30_000_000
_FEEDS_JUDGED = 150


@dataclass(frozen=True)
class OpenSample:
    """Logged candidates, each query's followed by unshown ones."""

    sample: Sample
    place: Array  # per row: 0 if logged, or else its number among the query's unshown ones

    def with_negatives(self, unshown: int, logged: float = 1) -> Sample:
        """That many unshown negatives per query, and that share of the logged ones."""
        spared = np.random.default_rng(0).random(len(self.place)) < logged
        kept = np.where(self.place > 0, self.place <= unshown, spared | (self.sample.label == 1))
        return self.sample.only(kept)


@dataclass(frozen=True)
class Feeds:
    """All that is retrieved for some queries."""

    sample: Sample
    clicks: Array  # per query, also those that retrieval missed

    def recall(self, scores: Array) -> float:
        if not len(self.clicks):
            return 0.0
        owner = owners(self.sample.groups)
        order = np.lexsort((-scores, owner))
        top = order[np.arange(len(order)) - self.sample.groups[owner] < 10]
        hits = np.bincount(owner[top], self.sample.label[top], len(self.clicks))
        return float(np.mean(hits / self.clicks))


class Curriculum:
    def __init__(self, blend: "Blend", data: TrainingData) -> None:
        self._blend, self._catalog = blend, data.catalog
        self._random = np.random.default_rng(blend.config.seed)
        self._max_age = usual_max_age(data.catalog, data.impressions)

    def logged(self, examples: Examples) -> Sample:
        """The candidates as they are, each scored on its own."""
        return Sample(self._table(examples.batch), examples.label, examples.groups)

    def lists(self, examples: Examples, rows: int | None = None) -> Sample:
        """The shown lists, with the columns that compare. With `rows`, also aged, and capped."""
        shown = examples[np.flatnonzero(examples.kind == Kind.LIST)]
        return Sample.join(
            [
                Sample(
                    with_list_columns(self._table(one.batch), one.batch.offsets),
                    one.label,
                    one.groups,
                )
                for one in self._versions(shown, rows)
            ]
        )

    def votes(self, examples: Examples, rows: int | None = None) -> Sample:
        """The votes. With `rows`, also aged, and capped."""
        votes = examples[np.flatnonzero(examples.kind == Kind.VOTE)]
        return Sample.join([self.logged(one) for one in self._versions(votes, rows)])

    def open(self, examples: Examples, rows: int) -> OpenSample:
        examples = self._thinned(examples)
        queries = int((segment_sums(examples.label == 1, examples.batch.offsets) > 0).sum())
        size = len(examples.label) + RETRIEVED_NEGATIVES * queries
        copies = min(rows / max(size, 1), _MOST_RETRIEVALS / max(queries, 1))
        samples, places = [], []
        for one in self._fresh_and_aged(examples, copies):
            clicked = np.flatnonzero(segment_sums(one.label == 1, one.batch.offsets))
            negatives = np.full((len(clicked), RETRIEVED_NEGATIVES), -1, np.int32)
            retrievals = self._retrievals(one.batch[clicked])
            for at, eligible, retrieved in track(retrievals, "Retrieving negatives", len(clicked)):
                found = self._unshown(one.batch[clicked[at : at + 1]], eligible, retrieved)
                negatives[at, : len(found)] = found
            wide = one.extended(clicked, negatives)
            place = (
                np.arange(len(wide.label))
                - (wide.batch.offsets[:-1] + np.diff(one.batch.offsets))[wide.batch.owner]
            )
            samples.append(self.logged(wide))
            places.append(np.maximum(place + 1, 0))
        return OpenSample(Sample.join(samples), np.concatenate(places))

    def feeds(self, examples: Examples) -> Feeds:
        batch = examples.batch
        clicks = segment_sums(examples.label == 1, batch.offsets)
        count = min(_FEEDS_JUDGED, np.count_nonzero(clicks) // 2)
        queries = np.sort(self._random.permutation(np.flatnonzero(clicks))[:count])
        retrieved = {at: rows for at, _, rows in self._retrievals(batch[queries])}
        items, labels = [batch.items[:0]], [np.zeros(0, bool)]
        for at, query in enumerate(queries):
            own = slice(batch.offsets[query], batch.offsets[query + 1])
            items.append(retrieved[at])
            labels.append(np.isin(items[-1], batch.items[own][examples.label[own] == 1]))
        lengths = np.array([len(found) for found in items[1:]], np.int64)
        table = self._table(batch[queries].with_items(np.concatenate(items), lengths))
        return Feeds(Sample(table, np.concatenate(labels), offsets_of(lengths)), clicks[queries])

    def _table(self, batch: Batch) -> Array:
        return np.concatenate([self._blend.table(part)[0] for part in batch.parts(50_000)])

    def _versions(self, examples: Examples, rows: int | None) -> list[Examples]:
        if rows is None:
            return [examples]
        return self._fresh_and_aged(examples, rows / max(len(examples.label), 1))

    def _fresh_and_aged(self, examples: Examples, copies: float) -> list[Examples]:
        """Up to `copies` times the groups, three fresh for every two aged."""
        if (examples.batch.views_until == END_OF_TIME).all():
            return [self._some(examples, copies)]
        old = self._some(examples, 0.4 * copies if copies < 1.8 else 0.8)
        return [
            self._some(examples, 0.6 * copies),
            replace(old, batch=aged(old.batch, self._random)),
        ]

    def _some(self, examples: Examples, share: float) -> Examples:
        group = owners(np.append(examples.group_starts, len(examples)))
        return examples[np.flatnonzero(self._random.random(len(examples))[group] < share)]

    def _thinned(self, examples: Examples) -> Examples:
        """Every click and vote, and about ten of each query's non-clicks."""
        batch = examples.batch
        share = np.where(
            examples.kind == Kind.VOTE, 1, _LOGGED_NEGATIVES / np.maximum(np.diff(batch.offsets), 1)
        )
        return examples.only(
            (examples.label == 1) | (self._random.random(len(batch.items)) < share[batch.owner])
        )

    def _retrievals(self, batch: Batch) -> Iterator[tuple[int, Array, Array]]:
        """Each query's number, the rows that are eligible for it, and those that are retrieved.

        To save work in a large catalogue, queries of one hour share the charts of one that knows
        no more than they do.
        """
        catalog, nearest = self._catalog, self._blend.context.nearest
        share = math.ceil(max(len(batch) * len(catalog), 1) / _MOST_ARTICLES_CHARTED)
        hours = batch.time // HOUR
        order = np.lexsort((batch.clicks_until, hours))
        ranks = np.arange(len(order)) - np.searchsorted(hours[order], hours[order])
        for rank, at in zip(ranks.tolist(), order.tolist(), strict=True):
            now, read = int(batch.time[at]), batch.history.touched(at)
            current = eligible_rows(catalog, now, self._max_age)
            if rank % share == 0:
                until = int(batch.clicks_until[at])
                retriever = Retriever(nearest, batch.activity, current, now, until)
            rows = current
            if len(current) > CANDIDATES:
                rows = retriever.retrieve(batch.history[at : at + 1], Lists.of(read)).rows
                rows = rows[current.take(np.searchsorted(current, rows), mode="clip") == rows]
            yield at, current, unread(catalog, rows, read)

    def _unshown(self, query: Batch, eligible: Array, retrieved: Array) -> Array:
        """Mostly retrieved articles. A few others show that a click is not always retrieved."""
        if not len(retrieved):
            return retrieved
        retrieved = self._random.permutation(retrieved)
        others = self._random.choice(eligible, _UNRETRIEVED_NEGATIVES)
        others = unread(self._catalog, others, query.history.touched(0))
        drawn = self._random.permutation(
            np.union1d(retrieved[: RETRIEVED_NEGATIVES - len(others)], others)
        )
        # An undated article that no event names may not have existed yet.
        existed = (self._catalog.published[drawn] != NO_TIME) | query.activity.has_seen(drawn)
        return np.asarray(drawn[existed & ~np.isin(drawn, query.items)])
