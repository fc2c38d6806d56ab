"""The signals again, by a plain NumPy loop over a timed log of shown lists.

It shares no logic with the compiled path, whose oracle and speed baseline it is.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import HOUR, NO_TIME
from broadsheet.data.impressions import Impressions
from broadsheet.signals import reader
from broadsheet.signals.article import NEVER, PRIOR_CLICKS
from broadsheet.signals.counter import SPANS

_SPANS = np.array(list(SPANS.values()))


class _Stream:
    """Decayed counts of the events so far, per article and, in the last row, for the site."""

    def __init__(self, size: int, events: list[tuple[int, Array, float]]) -> None:
        self.events, self.done = sorted(events, key=lambda event: event[0]), 0
        self.levels = np.zeros((size + 1, len(_SPANS)))
        self.first, self.last = np.full(size + 1, NO_TIME), np.full(size + 1, NO_TIME)

    def advance(self, until: int) -> None:
        while self.done < len(self.events) and self.events[self.done][0] < until:
            time, items, weight = self.events[self.done]
            rows = np.append(items, -1)
            self.levels[rows] = self.at(rows, time)
            np.add.at(self.levels, items, weight)
            self.levels[-1] += weight * len(items)
            self.first[rows] = np.where(self.first[rows] == NO_TIME, time, self.first[rows])
            self.last[rows], self.done = time, self.done + 1

    def at(self, rows: Array, time: int) -> Array:
        gap = np.maximum(time - self.last[rows], 0)
        return np.asarray(self.levels[rows] * np.exp(-gap[:, None] / _SPANS))


def plain_signals(
    catalog: Catalog, impressions: Impressions, vectors: Array, delay: int
) -> Iterator[tuple[int, Array]]:
    """In time order, each impression's index and its columns."""
    bounds, times = impressions.offsets, impressions.time.tolist()
    lists = np.split(impressions.item, bounds[1:-1])
    actions, _ = impressions.actions()
    order = np.argsort(actions.time, kind="stable")
    clicks = _Stream(
        len(catalog), [(actions.time[at], actions.item[at : at + 1], 1) for at in order]
    )
    views, settled_views, chances, settled_chances = (
        _Stream(
            len(catalog),
            [(t, items, len(items) ** power) for t, items in zip(times, lists, strict=True)],
        )
        for power in (0.0, 0.0, -1.0, -1.0)
    )
    shown: dict[int, list[tuple[int, int]]] = defaultdict(list)
    read: dict[int, dict[int, int]] = defaultdict(dict)
    for index in np.argsort(impressions.time, kind="stable").tolist():
        now, items, user, known = times[index], lists[index], impressions.user[index], clicks.done
        clicks.advance(now - delay)
        for at in order[known : clicks.done]:
            read[actions.user[at]].pop(actions.item[at], None)
            read[actions.user[at]][actions.item[at]] = actions.time[at]
        for stream in (views, chances):
            stream.advance(now)
        rows, last_view, last_click = np.append(items, -1), views.last[-1], clicks.last[-1]
        clicked = clicks.at(rows, last_click)
        counts = (views.at(rows, last_view), chances.at(rows, last_view), clicked)
        columns = [count[:-1] / np.maximum(count[-1], 1) for count in counts]
        for stream in (settled_views, settled_chances):
            stream.advance(last_click + 1)
            count = stream.at(rows, last_click)
            expected = count[:-1] * clicked[-1] / np.maximum(count[-1], 1)
            columns.append((clicked[:-1] + PRIOR_CLICKS) / (expected + PRIOR_CLICKS))
        moments = (views.last[items], clicks.last[items], catalog.published[items])
        firsts = (views.first[items], clicks.first[items], NO_TIME, last_view, last_click)
        since = np.column_stack(np.broadcast_arrays(*moments, *firsts))
        columns += [
            counts[0][:-1, -1],
            clicked[:-1, -1],
            np.where(since == NO_TIME, NEVER, np.maximum(now - since, 0) / HOUR),
        ]
        earlier = [
            exposure for exposure in shown[user][-2 * reader.EXPOSURES_READ :] if exposure[0] < now
        ]
        columns += _exposures(catalog, earlier[-reader.EXPOSURES_READ :], items, now)
        columns += _history(
            catalog, vectors, list(read[user].items())[-reader.HISTORY_READ :], items, now
        )
        shown[user] += [(now, item) for item in items.tolist()]
        yield index, np.column_stack(columns)


def _exposures(
    catalog: Catalog, earlier: list[tuple[int, int]], items: Array, now: int
) -> list[Array]:
    time, item = np.array(earlier, np.int64).reshape(-1, 2).T
    same, hours = items[:, None] == item, (now - time) / HOUR
    lists_since = np.unique(-time, return_inverse=True)[1]
    return [
        same.sum(axis=1),
        (same & (hours < 1)).sum(axis=1),
        np.where(same, hours, NEVER).min(axis=1, initial=NEVER),
        np.where(same, lists_since, NEVER).min(axis=1, initial=NEVER),
        (catalog.category[items, None] == catalog.category[item]).sum(axis=1) / max(len(item), 1),
        np.full(len(items), hours.min(initial=NEVER)),
    ]


def _history(
    catalog: Catalog, vectors: Array, read: list[tuple[int, int]], items: Array, now: int
) -> list[Array]:
    item, time = np.array(read[::-1], np.int64).reshape(-1, 2).T
    size, nothing = max(len(item), 1), np.zeros(len(items))
    lately = reader.RECENCY ** np.arange(len(item))
    category = catalog.category[items, None] == catalog.category[item]
    likeness = vectors[items] @ vectors[item].T if len(item) else nothing[:, None]
    newest, weights = likeness[:, : reader.CLICKS_COMPARED], lately[: reader.CLICKS_COMPARED]
    return [
        np.isin(items, item),
        category.sum(axis=1) / size,
        category @ lately / (lately.sum() + 1e-9),
        nothing,
        (catalog.subcategory[items, None] == catalog.subcategory[item]).sum(axis=1) / size,
        nothing + len(item),
        nothing + ((now - time) / HOUR).min(initial=NEVER),
        likeness.mean(axis=1),
        newest.max(axis=1),
        newest @ weights / weights.sum() if len(item) else nothing,
        likeness[:, 0],
        nothing,
    ]
