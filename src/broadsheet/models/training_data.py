"""What a model learns from, and the slice on which it chooses its settings."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from broadsheet.arrays import Array, offsets_of, owners, run_offsets
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME
from broadsheet.data.history import History
from broadsheet.data.impressions import CLICK, DISLIKE, ENTRY, LIKE, Impressions, Kind
from broadsheet.data.log import Knowledge
from broadsheet.data.split import held_out
from broadsheet.models.batch import Batch
from broadsheet.models.examples import Examples, Protocol, moments, without_rereads
from broadsheet.models.questions import Questions, sampled_sizes
from broadsheet.signals.activity import Activity
from broadsheet.signals.current import CurrentItems

_MOST_VALIDATION_CANDIDATES = 200_000
_MOST_VOTES_PER_QUERY = 16


@dataclass(frozen=True)
class TrainingData:
    """Learn from `impressions`, and choose settings with `validate`."""

    catalog: Catalog
    impressions: Impressions
    held: Impressions  # the validation slice; empty when refitting
    protocol: Protocol
    knowledge: Knowledge
    checkpoints: Path | None  # a folder in which a long run may keep its progress

    @classmethod
    def of(
        cls,
        catalog: Catalog,
        impressions: Impressions,
        protocol: Protocol,
        knowledge: Knowledge,
        checkpoints: Path | None,
    ) -> "TrainingData":
        """With nothing held out yet."""
        nothing = impressions[np.zeros(0, np.int64)]
        return cls(catalog, impressions, nothing, protocol, knowledge, checkpoints)

    def split(self, share: float, seed: int = 0) -> "TrainingData":
        """Hold out the newest `share` of `impressions`. What was held before is left out."""
        held = held_out(self.impressions, share, seed)
        return replace(self, impressions=self.impressions[~held], held=self.impressions[held])

    @cached_property
    def activity(self) -> Activity:
        """The events and supplied histories of `impressions`, and no others."""
        activity = Activity()
        activity.absorb(self.impressions, self.protocol.delay)
        return activity

    @cached_property
    def questions(self) -> Questions:
        return self.held_questions(_MOST_VALIDATION_CANDIDATES)

    @cached_property
    def validation(self) -> Examples:
        return self.questions.examples()

    def held_questions(self, candidates: int) -> Questions:
        """The held slice as it would be evaluated, or a sample of about that many candidates."""
        held, activity, sizes = self.held, copy.deepcopy(self.activity), sampled_sizes(self.held)
        if sizes.sum() > candidates:
            self.protocol.admit(held, activity)
            share = candidates / sizes.sum()
            # Votes are ranked per reader, so whole readers are sampled.
            draws = np.random.default_rng(0).random(len(held) + held.user.max() + 2)
            voter = len(held) + 1 + held.user
            held = held[
                draws[np.where(held.kind == Kind.VOTE, voter, np.arange(len(held)))] < share
            ]
        return Questions.of(held, self.protocol, activity, self.catalog)

    def validate(self, score: Callable[[Batch], Array]) -> float:
        """The AUC on the held slice; NaN if it has nothing to rank."""
        if not len(self.held):
            return float("nan")
        return self.validation.auc(score(self.validation.batch))

    @cached_property
    def examples(self) -> Examples:
        """The impressions as queries to learn from. No label is in its own query's history.

        A reader's votes come in short runs that share one history. Without times, that history
        is the rest of what the reader did. Counters then include the query's own label, so a
        model that reads them must learn from the `validation` of a further `split`.
        """
        single = without_rereads(
            self.protocol.queries(self.impressions, self.activity), self.activity
        )
        untimed = single.batch.views_until == END_OF_TIME
        shuffled = np.where(untimed, np.random.default_rng(0).random(len(single)), 0)
        order = np.lexsort((shuffled, single.kind, single.batch.user, untimed))
        single, untimed = single[order], untimed[order]
        user, voted = single.batch.user, single.kind == Kind.VOTE
        runs = run_offsets(user, voted, untimed)
        length = np.clip(np.diff(runs) // 8, 2, _MOST_VOTES_PER_QUERY)[owners(runs)]
        place = np.arange(len(single)) - runs[owners(runs)]
        examples = single.merged(np.flatnonzero(~voted | (place % length == 0)))
        return _with_other_events_as_history(examples) if untimed.any() else examples

    def release(self) -> None:
        """Give back the memory of the queries made so far. They are made again if asked for."""
        for name in ("examples", "questions", "validation"):
            vars(self).pop(name, None)

    def negatives(self, batch: Batch, own: Array, count: int, seed: int) -> Array:
        """For each query, `count` current articles that are unread and not `own`; -1 pads."""
        return self._current.sample(batch.user, moments(batch), own, count, seed)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal data, so that a run resumes only its own checkpoint."""
        digest = hashlib.blake2b(repr((self.protocol, self.catalog.articles)).encode())
        for part in (self.impressions, self.held):
            for values in (part.user, part.time, part.item, part.label, part.supplied["item"]):
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:24]

    @cached_property
    def _current(self) -> CurrentItems:
        # An article that nobody has touched may be a later split's; it is no negative.
        touched = self.activity.touched_items(len(self.catalog))
        return CurrentItems(self.catalog, self.activity, touched)


def _with_other_events_as_history(examples: Examples) -> Examples:
    """Lay each reader's untimed events out twice in a row, so that all but a run is one slice."""
    batch = examples.batch
    untimed = (batch.views_until == END_OF_TIME) & (batch.user >= 0)
    voted = (examples.kind == Kind.VOTE)[batch.owner]
    acted = np.flatnonzero(untimed[batch.owner] & (voted | (examples.label == 1)))
    entries = np.zeros(len(acted), ENTRY)
    entries["item"], entries["rating"] = batch.items[acted], examples.rating[acted]
    entries["time"] = moments(batch)[batch.owner[acted]]
    vote = np.where(examples.label[acted] == 1, LIKE, DISLIKE)
    entries["sign"] = np.where(voted[acted], vote, CLICK)
    queries = offsets_of(np.bincount(batch.owner[acted], minlength=len(batch)))
    runs = run_offsets(batch.user, untimed)
    first, size = queries[runs[:-1]], np.diff(queries[runs])
    doubled = offsets_of(2 * size)
    reader = owners(doubled)
    twice = entries[first[reader] + (np.arange(len(reader)) - doubled[reader]) % size[reader]]
    reader, old = owners(runs), batch.history
    shift = len(old.entries) + doubled[reader] - first[reader]
    history = History(
        np.concatenate([old.entries, twice], dtype=ENTRY),
        np.where(untimed, shift + queries[1:], old.start),
        np.where(untimed, shift + queries[:-1] + size[reader], old.stop),
    )
    return replace(examples, batch=replace(batch, history=history))
