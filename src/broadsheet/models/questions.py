"""A file under evaluation, turned into queries a part at a time."""

import copy
from dataclasses import dataclass

import numpy as np

from broadsheet.arrays import Array, run_offsets
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, SECOND
from broadsheet.data.impressions import Impressions, Kind
from broadsheet.models.examples import Examples, Protocol, moments, query_order, without_rereads
from broadsheet.signals.activity import Activity
from broadsheet.signals.current import CurrentItems

SAMPLED_NEGATIVES = 100
_CANDIDATES_PER_PART = 100_000


@dataclass(frozen=True)
class Questions:
    impressions: Impressions
    protocol: Protocol
    activity: Activity  # holds all that any query may see; each reads only its own past
    current: CurrentItems | None  # where a click alone gets its negatives from

    @classmethod
    def of(
        cls,
        impressions: Impressions,
        protocol: Protocol,
        activity: Activity,
        catalog: Catalog,
        *,
        sample: bool = True,
    ) -> "Questions":
        """`activity` takes in what the protocol lets the queries see.

        With `sample`, each click alone gets negatives, which depend on the data and nothing else.
        """
        current = None
        if sample and (impressions.kind == Kind.CLICK).any():
            everything = copy.deepcopy(activity)
            everything.absorb(impressions, 0)
            among = catalog.listed | everything.touched_items(len(catalog))
            current = CurrentItems(catalog, everything, among)
        protocol.admit(impressions, activity)
        return cls(impressions, protocol, activity, current)

    @property
    def description(self) -> str:
        if self.protocol.frozen:
            name = "frozen: no event of the file is known"
        elif not self.impressions.timed.any():
            name = "no times: no event of the file is known"
        else:
            name = f"replay: clicks known {self.protocol.delay / SECOND:g} s late"
        return f"{name}; sampled, {SAMPLED_NEGATIVES} negatives per click" if self.current else name

    def parts(self) -> list[Array]:
        """The impressions of each part. A reader's votes are ranked together, so they stay so."""
        log, order = self.impressions, query_order(self.impressions)
        sizes = sampled_sizes(log) if self.current else np.diff(log.offsets)
        group = np.where(log.kind == Kind.VOTE, log.user, -2 - np.arange(len(log)))
        starts = run_offsets(group[order])[:-1]
        part = np.append(0, np.cumsum(sizes[order]))[starts] // _CANDIDATES_PER_PART
        return np.split(order, starts[1:][np.diff(part) > 0])

    def logged(self, part: Array | None = None) -> Examples:
        """The queries of one part, or of the whole file. Their `source` counts within the part."""
        log = self.impressions if part is None else self.impressions[part]
        examples = self.protocol.queries(log, self.activity)
        if self.current:
            examples = without_rereads(examples, self.current.activity)
        # Without times, a reader's votes all have the same past.
        alike = (examples.kind == Kind.VOTE) & (examples.batch.views_until == END_OF_TIME)
        user = examples.batch.user
        if (continues := alike[1:] & alike[:-1] & (user[1:] == user[:-1])).any():
            examples = examples.merged(np.flatnonzero(np.append(True, ~continues)))
        return examples

    def examples(self, part: Array | None = None) -> Examples:
        """The same, with sampled negatives."""
        examples = self.logged(part)
        if not self.current:
            return examples
        batch, alone = examples.batch, np.flatnonzero(examples.kind == Kind.CLICK)
        clicks = batch.user[alone], moments(batch)[alone], batch.items[batch.offsets[alone]]
        seed = 0 if part is None else int(part[0])
        return examples.extended(alone, self.current.sample(*clicks, SAMPLED_NEGATIVES, seed))


def sampled_sizes(impressions: Impressions) -> Array:
    """How many candidates each impression is judged on."""
    sampled = SAMPLED_NEGATIVES * (impressions.kind == Kind.CLICK)
    return np.asarray(np.diff(impressions.offsets) + sampled)
