"""What a model is asked to score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from broadsheet.arrays import Array, offsets_of, owners, spans
from broadsheet.data.compact import taken_segments
from broadsheet.data.history import History
from broadsheet.signals.activity import Activity

LIVE = -1


@dataclass(frozen=True)
class Batch:
    """Queries, of which `q` has the candidates `items[offsets[q]:offsets[q + 1]]`."""

    user: Array  # int32 rows; -1 for nobody. A row may be newer than the model.
    history: History
    time: Array  # the clock for ages and decay; NO_TIME in a log without times
    views_until: Array  # the query may read `activity` strictly before these two
    clicks_until: Array
    offsets: Array
    items: Array  # int32 rows
    activity: Activity
    # The `Kind` of a logged query, or LIVE. Only in a LIST, whose candidates were picked to be
    # shown together, may a score depend on the other candidates.
    kind: Array

    def __len__(self) -> int:
        return len(self.user)

    @cached_property
    def owner(self) -> Array:
        """The query of each candidate."""
        return owners(self.offsets) if len(self) > 1 else np.zeros(len(self.items), np.int32)

    def __getitem__(self, queries: Array) -> "Batch":
        first, last = self.offsets[queries], self.offsets[queries + 1]
        return Batch(
            self.user[queries],
            self.history[queries],
            self.time[queries],
            self.views_until[queries],
            self.clicks_until[queries],
            offsets_of(last - first),
            taken_segments(self.items, first, last),
            self.activity,
            self.kind[queries],
        )

    def candidates_of(self, queries: Array) -> tuple[Array, Array]:
        """The positions of some queries' candidates, and their offsets."""
        return spans(self.offsets[queries], self.offsets[queries + 1])

    def with_items(self, items: Array, lengths: Array | None = None) -> "Batch":
        """The same queries with other candidates; `lengths` may be left out for one query."""
        offsets = np.array([0, len(items)]) if lengths is None else offsets_of(lengths)
        return replace(self, items=items.astype(np.int32, copy=False), offsets=offsets)

    def parts(self, candidates: int) -> Iterator["Batch"]:
        """Consecutive runs of queries, of about that many candidates each."""
        if len(self.items) <= candidates:
            yield self
            return
        marks = np.arange(candidates, len(self.items), candidates)
        cuts = np.unique(np.searchsorted(self.offsets, marks))
        for queries in np.split(np.arange(len(self)), cuts[cuts < len(self)]):
            yield self[queries]
