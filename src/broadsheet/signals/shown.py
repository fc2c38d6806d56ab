"""Articles that were shown together, at four bytes a view."""

from dataclasses import dataclass

import numpy as np

from broadsheet.arrays import Array, offsets_of, run_offsets, segment_sums
from broadsheet.data.compact import taken_segments
from broadsheet.data.impressions import Events, Impressions, Kind, impression_tags


@dataclass(frozen=True)
class ShownLists:
    """List `i` has the articles `item[offsets[i]:offsets[i + 1]]`."""

    user: Array
    time: Array
    impression: Array  # a tag; 0 for none
    offsets: Array
    item: Array

    @classmethod
    def of_views(cls, views: Events) -> "ShownLists":
        """The views of one list must stand together."""
        single = np.arange(len(views) + 1)
        return cls(views.user, views.time, views.impression, single, views.item)._joined()

    @classmethod
    def of_log(cls, log: Impressions) -> "ShownLists":
        """In time order, and in arrays of their own."""
        every = cls(log.user, log.time, impression_tags(log.id), log.offsets, log.item)
        shown = np.flatnonzero((log.kind == Kind.LIST) & (every.sizes > 0))
        order = np.lexsort((every.impression[shown], log.user[shown], log.time[shown]))
        return every[shown[order]]._joined()

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, index: Array) -> "ShownLists":
        first, last = self.offsets[:-1][index], self.offsets[1:][index]
        heads = (self.user[index], self.time[index], self.impression[index])
        return ShownLists(*heads, offsets_of(last - first), taken_segments(self.item, first, last))

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def only(self, views: Array) -> "ShownLists":
        """With the views of a mask, and without the lists that have none left."""
        if views.all():
            return self
        sizes = segment_sums(views, self.offsets)
        heads = (self.user[sizes > 0], self.time[sizes > 0], self.impression[sizes > 0])
        return ShownLists(*heads, offsets_of(sizes[sizes > 0]), self.item[views])

    def _joined(self) -> "ShownLists":
        """What shares a reader, a time and a tag is one list."""
        if len(self) < 2:
            return self
        runs = run_offsets(self.user, self.time, self.impression)
        heads = (self.user[runs[:-1]], self.time[runs[:-1]], self.impression[runs[:-1]])
        return ShownLists(*heads, self.offsets[runs], self.item)
