"""Telling which events are already known, so that overlapping sources count once."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.clock import NO_TIME
from broadsheet.data.impressions import CLICK, Events
from broadsheet.signals.timelines import Timelines, first_at_or_after


def known_actions(histories: Timelines, keys: Array, events: Events) -> Array:
    """The same reader, item, time and action. Without a time, only the latest vote on the item.

    With neither a reader nor a time, two equal events need not be the same event.
    """
    nameless = (events.user < 0) & (events.time == NO_TIME)
    low, high = histories.before(np.where(nameless, -1, keys), events.time + 1)
    return _known_actions(
        histories.entries, low, high, events.item, events.time, events.action, events.rating
    )


def known_reads(histories: Timelines, keys: Array, entries: Array) -> Array:
    """For supplied histories, grouped by reader: the item at that time, or at all if undated."""
    lines = histories
    bound = int(entries["item"].max(initial=0)) + 1
    return _known_reads(lines.entries, lines.start, lines.length, keys, entries, bound)


def last_of_equals(*columns: Array) -> Array:
    """A mask that keeps the last of the rows that agree in every column."""
    order = np.lexsort(columns)
    keep = np.ones(len(order), bool)
    keep[order[:-1]] = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    return keep


@kernel()
def _known_actions(
    entries: Array, low: Array, high: Array, item: Array, time: Array, action: Array, rating: Array
) -> Array:
    known = np.zeros(len(item), np.bool_)
    for event in range(len(item)):
        for at in range(high[event] - 1, low[event] - 1, -1):
            entry = entries[at]
            if entry["time"] != time[event]:
                break
            if entry["item"] == item[event] and (entry["sign"] == CLICK) == (
                action[event] == CLICK
            ):
                differs = abs(entry["rating"] - rating[event]) > 0  # false where either is NaN
                known[event] = entry["sign"] == action[event] and not differs
                if known[event] or time[event] == NO_TIME:
                    break
    return known


@kernel()
def _known_reads(
    entries: Array, start: Array, length: Array, keys: Array, new: Array, bound: int
) -> Array:
    known, times = np.zeros(len(keys), np.bool_), entries["time"]
    reader_of = np.full(bound, -1, np.int64)
    low = high = 0
    for event, key in enumerate(keys):
        if event == 0 or key != keys[event - 1]:
            low, high = (start[key], start[key] + length[key]) if key < len(start) else (0, 0)
            for at in range(low, high):
                if entries[at]["item"] < bound:
                    reader_of[entries[at]["item"]] = key
        item, time = new[event]["item"], new[event]["time"]
        if new[event]["dated"]:
            first = first_at_or_after(times, low, high, time)
            for at in range(first, first_at_or_after(times, first, high, time + 1)):
                known[event] |= entries[at]["item"] == item
        else:
            known[event] = reader_of[item] == key
            reader_of[item] = key
    return known
