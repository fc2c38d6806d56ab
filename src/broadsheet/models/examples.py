"""Impressions as queries with labels, each seeing only its own past."""

from dataclasses import dataclass, replace

import numpy as np

from broadsheet.arrays import Array, offsets_of, segment_sums, spans
from broadsheet.data.clock import END_OF_TIME, NO_TIME
from broadsheet.data.compact import taken_segments
from broadsheet.data.history import History
from broadsheet.data.impressions import Impressions, Kind
from broadsheet.metrics.ranking import mean_auc
from broadsheet.models.batch import Batch
from broadsheet.signals.activity import Activity


@dataclass(frozen=True)
class Examples:
    batch: Batch
    label: Array  # per candidate, like the two below
    rating: Array
    source: Array  # the candidate's index in the impressions; -1 for a sampled negative

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def kind(self) -> Array:
        return self.batch.kind

    def __getitem__(self, queries: Array) -> "Examples":
        bounds = self.batch.offsets[queries], self.batch.offsets[queries + 1]
        columns = (self.label, self.rating, self.source)
        return Examples(self.batch[queries], *(taken_segments(one, *bounds) for one in columns))

    @property
    def group_starts(self) -> Array:
        """The first query of each group that metrics rank: an impression, or a reader's votes."""
        voted, user = self.kind == Kind.VOTE, self.batch.user
        continues = voted[1:] & voted[:-1] & (user[1:] == user[:-1])
        return np.flatnonzero(np.append(True, ~continues)[: len(self)])

    @property
    def groups(self) -> Array:
        """The offsets of the groups' candidates."""
        return np.append(self.batch.offsets[self.group_starts], len(self.label))

    def auc(self, scores: Array) -> float:
        return mean_auc(self.label, scores, self.groups)

    def only(self, candidates: Array) -> "Examples":
        """The same queries, with the candidates of a mask."""
        batch = self.batch.with_items(
            self.batch.items[candidates], segment_sums(candidates, self.batch.offsets)
        )
        return Examples(
            batch,
            self.label[candidates],
            self.rating[candidates],
            self.source[candidates],
        )

    def merged(self, starts: Array) -> "Examples":
        """Runs of queries as one query each, which is the run's first."""
        batch = replace(
            self.batch.with_items(self.batch.items[:0], np.zeros(len(self), np.int64))[starts],
            items=self.batch.items,
            offsets=np.append(self.batch.offsets[starts], len(self.label)),
        )
        return replace(self, batch=batch)

    def extended(self, queries: Array, negatives: Array) -> "Examples":
        """Give some queries a row of further candidates each, with label 0; -1 is padding."""
        old = np.diff(self.batch.offsets)
        lengths = old.copy()
        lengths[queries] += (negatives >= 0).sum(axis=1)
        starts = offsets_of(lengths)[:-1]
        kept, _ = spans(starts, starts + old)

        def widened(values: Array, fill: float) -> Array:
            wide = np.full(lengths.sum(), fill, values.dtype)
            wide[kept] = values
            return wide

        items = widened(self.batch.items, -1)
        items[items < 0] = negatives[negatives >= 0]
        return Examples(
            self.batch.with_items(items, lengths),
            widened(self.label, 0),
            widened(self.rating, np.nan),
            widened(self.source, -1),
        )


@dataclass(frozen=True)
class Protocol:
    """What a query may know."""

    delay: int  # how long a click takes to become known
    live_history: bool = False  # add logged clicks to a supplied history
    frozen: bool = False  # let none of the file's events in

    def queries(self, impressions: Impressions, activity: Activity) -> Examples:
        """One query per impression, with each reader's votes together and in time order."""
        order = query_order(impressions)
        bounds = impressions.offsets[order], impressions.offsets[order + 1]
        count = len(impressions.item)
        numbers = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
        items, label, rating, source = (
            taken_segments(column, *bounds)
            for column in (impressions.item, impressions.label, impressions.rating, numbers)
        )
        user, time, kind = impressions.user[order], impressions.time[order], impressions.kind[order]
        timed = time != NO_TIME
        clicks_until = np.where(timed, time - self.delay, END_OF_TIME)
        history = activity.history(user, clicks_until)
        start, stop = impressions.history_start[order], impressions.history_stop[order]
        supplied = (start >= 0) & ((user < 0) | ~timed | (not self.live_history))
        if supplied.all():
            history = History(impressions.supplied, start, stop)
        elif supplied.any():
            history = history.where(~supplied, History(impressions.supplied, start, stop))
        batch = Batch(
            user=user,
            history=history,
            time=np.where(timed, time, activity.clock),
            views_until=np.where(timed, time, END_OF_TIME),
            clicks_until=clicks_until,
            offsets=offsets_of(bounds[1] - bounds[0]),
            items=items,
            activity=activity,
            kind=kind,
        )
        return Examples(batch, label, rating, source)

    def admit(self, impressions: Impressions, activity: Activity) -> None:
        if self.frozen:
            activity.absorb_histories(impressions, self.delay)
        else:
            timed = impressions.timed
            activity.absorb(impressions if timed.all() else impressions[timed], self.delay)


def query_order(impressions: Impressions) -> Array:
    voter = np.where(impressions.kind == Kind.VOTE, impressions.user, -2)
    return np.lexsort((impressions.time, voter))


def without_rereads(examples: Examples, activity: Activity) -> Examples:
    """Sampled negatives are unread, so a click on a read article would give its label away."""
    batch, alone = examples.batch, np.flatnonzero(examples.kind == Kind.CLICK)
    history = activity.history(batch.user[alone], moments(batch)[alone])
    again = alone[history.holds(batch.items[batch.offsets[alone]])]
    return examples[np.delete(np.arange(len(examples)), again)] if len(again) else examples


def moments(batch: Batch) -> Array:
    """When each logged query happened, or NO_TIME."""
    return np.where(batch.views_until == END_OF_TIME, NO_TIME, batch.time)
