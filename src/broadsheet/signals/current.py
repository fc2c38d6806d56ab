"""Drawing negatives from the articles that were current at a moment."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, HOUR, NO_TIME
from broadsheet.signals.activity import Activity

WINDOW = 48 * HOUR


class CurrentItems:
    """An article is current if it was published or touched in the 48 hours before."""

    def __init__(self, catalog: Catalog, activity: Activity, among: Array | None = None) -> None:
        """`among` masks the articles to fall back on where too few are current."""
        self.activity = activity
        dated = np.flatnonzero(catalog.published != NO_TIME)
        touches = (
            (dated, catalog.published[dated]),
            activity.views.hourly(),
            activity.clicks.hourly(),
        )
        items, times = map(np.concatenate, zip(*touches, strict=True))
        order = np.argsort(times, kind="stable")
        self._items, self._times = items[order], times[order]
        self._published = catalog.published.copy()
        fallback = np.arange(len(catalog)) if among is None else np.flatnonzero(among)
        self._by_age = fallback[np.argsort(self._published[fallback], kind="stable")]

    def sample(self, users: Array, times: Array, own: Array, count: int, seed: int) -> Array:
        """`count` distinct negatives per query, padded with -1 where there are too few.

        None is `own`, read by that reader up to that time, or published after it.
        """
        until = np.where(times == NO_TIME, END_OF_TIME, times + 1)
        history = self.activity.history(users, until)
        published = np.searchsorted(self._published[self._by_age], until)
        return _sample(
            self._items,
            self._times,
            self._by_age,
            len(self._published),
            published,
            np.argsort(times, kind="stable"),
            np.ascontiguousarray(times),
            own.astype(np.int32),
            history.entries,
            history.start,
            history.stop,
            count,
            np.random.default_rng(seed),
        )


@kernel()
def _sample(
    items: Array,
    touched: Array,
    by_age: Array,
    catalog_size: int,
    published: Array,
    order: Array,
    times: Array,
    own: Array,
    entries: Array,
    start: Array,
    stop: Array,
    count: int,
    random: np.random.Generator,
) -> Array:
    drawn = np.full((len(times), count), -1, np.int32)
    # The current articles, as a set with constant-time insertion and removal.
    current, place = np.empty(catalog_size, np.int64), np.empty(catalog_size, np.int64)
    touches, barred = np.zeros(catalog_size, np.int64), np.full(catalog_size, -1)
    size, earliest = 0, times[order[0]] if len(order) else 0
    entered = left = np.searchsorted(touched, earliest - WINDOW)
    for query in order:
        while entered < len(items) and touched[entered] < times[query]:
            item = items[entered]
            if touches[item] == 0:
                current[size], place[item] = item, size
                size += 1
            touches[item] += 1
            entered += 1
        while left < entered and touched[left] < times[query] - WINDOW:
            item = items[left]
            touches[item] -= 1
            if touches[item] == 0:
                size -= 1
                current[place[item]], place[current[size]] = current[size], place[item]
            left += 1
        barred[own[query]] = query
        for at in range(start[query], stop[query]):
            barred[entries[at]["item"]] = query
        found = 0
        for pool in (current[:size], by_age[: published[query]]):
            # Random draws first, then one sweep, so that it ends even if all is read.
            draws, begin = min(len(pool), 4 * count + 16), int(random.random() * len(pool))
            for attempt in range(draws + len(pool)):
                if found == count:
                    break
                at = int(random.random() * len(pool)) if attempt < draws else begin + attempt
                item = pool[at % len(pool)]
                if barred[item] != query:
                    barred[item], drawn[query, found] = query, item
                    found += 1
    return drawn
