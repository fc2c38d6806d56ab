"""One turn of a sweep: each shard of the documents visits one part of the words.

Threads do that on the chain's own arrays. A worker holds a copy of the corpus, and is sent only
what its visit may change, so it keeps nothing that its death could lose.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broadsheet import executor
from broadsheet.arrays import Array
from broadsheet.topics.lanes import aligned
from broadsheet.topics.sampler import State, sweep
from broadsheet.topics.threads import team
from broadsheet.topics.tilt import SECOND_ORDER, Tilt, Workspace


class Visit(NamedTuple):
    shard: int
    part: int
    seed: np.uint64
    totals: Array


@dataclass(frozen=True)
class Shards:
    state: State
    tilt: Tilt
    workspace: Callable[[], Workspace]
    # Where each shard's documents, each part's rows and each part's lists begin.
    documents: list[int]
    rows: list[int]
    lists: list[int]

    def visit(self, visit: Visit, work: Workspace) -> Array:
        """Return the change to the topics' totals."""
        n_topics = self.state.n_topics
        work.factors[:n_topics], work.factors[n_topics:] = 1, 0
        totals = aligned(len(visit.totals)).view(np.int32)
        totals[:] = visit.totals
        documents = self.documents[visit.shard], self.documents[visit.shard + 1]
        sweep(self.state, self.tilt, work, totals, documents, visit.part, visit.seed)
        return totals - visit.totals

    def changed_by(self, visit: Visit) -> list[Array]:
        """Views of all that a visit may write to."""
        state, (first, last) = self.state, self.documents[visit.shard : visit.shard + 2]
        views = [
            state.topics[state.runs[2 * state.parts * first] : state.runs[2 * state.parts * last]],
            state.rows[slice(*self.rows[visit.part : visit.part + 2])],
            state.lists[slice(*self.lists[visit.part : visit.part + 2])],
        ]
        if SECOND_ORDER in self.tilt.kind[first:last]:
            views.append(self.tilt.slope[first:last])
        return views

    def take_in(self, visit: Visit, values: list[Array]) -> None:
        for view, value in zip(self.changed_by(visit), values, strict=True):
            view[:] = value


@contextmanager
def visiting(shards: Shards) -> Iterator[Callable[[list[Visit]], list[Array]]]:
    """Yield a function that makes one visit per shard at once, and gives their changes."""
    where, count = executor.current(), shards.state.parts
    if not where.remote:
        workspaces = [shards.workspace() for _ in range(count)]
        with team(count) as run:
            yield lambda visits: run(lambda at: shards.visit(visits[at], workspaces[at]))
        return
    with where.pool(_visit_on_worker, shards) as pool:

        def on_workers(visits: list[Visit]) -> list[Array]:
            changes = []
            for (visit, _), result in pool((one, shards.changed_by(one)) for one in visits):
                change, values = executor.unless_lost(result)
                changes.append(change)
                shards.take_in(visit, values)
            return changes

        yield on_workers


def _visit_on_worker(shards: Shards, sent: tuple[Visit, list[Array]]) -> tuple[Array, list[Array]]:
    visit, values = sent
    shards.take_in(visit, values)
    return shards.visit(visit, shards.workspace()), shards.changed_by(visit)
