"""A list of articles for each of many queries."""

from typing import NamedTuple

import numpy as np

from broadsheet.arrays import Array, offsets_of, owners, spans
from broadsheet.compiled import kernel


class Lists(NamedTuple):
    """Query `q` has `rows[offsets[q]:offsets[q + 1]]`. Kernels take it as it is."""

    rows: Array  # int32
    offsets: Array
    scores: Array  # float32, one per row

    @classmethod
    def of(cls, rows: Array, offsets: Array | None = None) -> "Lists":
        """Not yet scored. With no `offsets`, one query's."""
        offsets = np.array([0, len(rows)]) if offsets is None else offsets
        return cls(np.array(rows, np.int32), offsets, np.zeros(len(rows), np.float32))

    @classmethod
    def stacked(cls, parts: list["Lists"]) -> "Lists":
        """The queries of each part in turn."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.rows for part in parts]),
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.scores for part in parts]),
        )

    @property
    def queries(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.asarray(self.offsets[1:] - self.offsets[:-1])

    @property
    def owner(self) -> Array:
        return owners(self.offsets)

    def repeated(self, times: int) -> "Lists":
        """One query's list, for each of many."""
        if times == 1:
            return self
        offsets = np.arange(times + 1) * len(self.rows)
        return Lists(np.tile(self.rows, times), offsets, np.tile(self.scores, times))

    def where(self, kept: Array) -> "Lists":
        return Lists(*compressed(self, kept))

    def only(self, queries: Array) -> "Lists":
        return self._spans(self.offsets[queries], self.offsets[queries + 1])

    def cut(self, first: int, stop: int | Array) -> "Lists":
        """`[first:stop]` of each list."""
        starts, ends = self.offsets[:-1], self.offsets[1:]
        return self._spans(np.minimum(starts + first, ends), np.minimum(starts + stop, ends))

    def then(self, others: "Lists", queries: Array | None = None) -> "Lists":
        """Each list followed by its counterpart. `queries` says whose list each of those is."""
        added = others.owner if queries is None else queries[others.owner]
        owner = np.concatenate([self.owner, added])
        order = np.argsort(owner, kind="stable")
        return Lists(
            np.concatenate([self.rows, others.rows])[order],
            offsets_of(np.bincount(owner, minlength=self.queries)),
            np.concatenate([self.scores, others.scores])[order],
        )

    def replacing(self, queries: Array, others: "Lists") -> "Lists":
        return self.where(~np.isin(self.owner, queries)).then(others, queries)

    def _spans(self, start: Array, stop: Array) -> "Lists":
        if len(start) == 1:  # a request, which counts its microseconds
            one = slice(start[0], stop[0])
            return Lists(self.rows[one], np.array([0, stop[0] - start[0]]), self.scores[one])
        places, offsets = spans(start, stop)
        return Lists(self.rows[places], offsets, self.scores[places])


@kernel()
def compressed(lists: Lists, kept: Array) -> tuple[Array, Array, Array]:
    rows, scores = np.empty(len(kept), np.int32), np.empty(len(kept), np.float32)
    offsets, count = np.zeros(len(lists.offsets), np.int64), 0
    for query in range(len(offsets) - 1):
        for at in range(lists.offsets[query], lists.offsets[query + 1]):
            rows[count], scores[count] = lists.rows[at], lists.scores[at]
            count += kept[at]
        offsets[query + 1] = count
    return rows[:count], offsets, scores[:count]
