"""Signals about a reader and an article: what they were shown, and what they have read."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.clock import HOUR, NO_TIME
from broadsheet.data.impressions import DISLIKE
from broadsheet.signals.article import NEVER
from broadsheet.signals.similarity import dot

HISTORY_READ, EXPOSURES_READ, CLICKS_COMPARED = 300, 500, 50
# Going back through a history, each click weighs this much of the one after it.
RECENCY = 0.8

EXPOSURE_NAMES = (
    "times_shown",
    "times_shown_1h",
    "since_shown",
    "lists_since_shown",
    "category_shown_share",
    "reader_since_shown",
)
HISTORY_NAMES = (
    "own_sign",
    "category_share",
    "category_recent_share",
    "category_liking",
    "subcategory_share",
    "history_length",
    "reader_since_click",
)
LIKENESS_NAMES = ("mean", "best", "recent", "last", "disliked")


@kernel()
def exposure_signals(
    lists: Array,
    listed: Array,
    start: Array,
    stop: Array,
    now: Array,
    items: Array,
    offsets: Array,
    category: Array,
    categories: int,
) -> Array:
    """From the newest views in each query's `lists`. `category` is per row, -1 for none."""
    signals = np.zeros((len(items), len(EXPOSURE_NAMES)), np.float32)
    shown = np.zeros(categories + 1, np.float32)
    place = np.zeros(len(category), np.int32)  # a candidate's position in its query, plus one
    read = np.empty(EXPOSURES_READ, np.int32)
    for query in range(len(start)):
        begin = offsets[query]
        for at in range(begin, offsets[query + 1]):
            place[items[at]], signals[at, 2], signals[at, 3] = at - begin + 1, NEVER, NEVER
        later, views, waited = 0, 0, NEVER
        for at in range(stop[query] - 1, start[query] - 1, -1):
            time, size = lists[at]["time"], min(lists[at]["size"], EXPOSURES_READ - views)
            later += at + 1 < stop[query] and time != lists[at + 1]["time"]
            hours = NEVER if time == NO_TIME else max(now[query] - time, 0) / HOUR
            waited, end = min(waited, hours), lists[at]["start"] + lists[at]["size"]
            for item in listed[end - size : end]:
                shown[category[item]] += 1
                read[views], views = item, views + 1
                if place[item]:
                    row = signals[begin + place[item] - 1]
                    row[0] += 1
                    row[1] += hours < 1
                    row[2], row[3] = min(row[2], hours), min(row[3], later)
            if views == EXPOSURES_READ:
                break
        for at in range(begin, offsets[query + 1]):
            for column in range(4):  # an article may stand twice in one list
                signals[at, column] = signals[begin + place[items[at]] - 1, column]
            signals[at, 4] = shown[category[items[at]]] / max(views, 1)
            signals[at, 5] = waited
        for at in range(begin, offsets[query + 1]):
            place[items[at]] = 0
        for item in read[:views]:
            shown[category[item]] = 0
    return signals


@kernel()
def history_signals(
    entries: Array,
    read: Array,
    now: Array,
    items: Array,
    offsets: Array,
    category: Array,
    subcategory: Array,
    groups: int,
) -> Array:
    """`read` and `offsets` divide `entries` and `items` among the queries."""
    signals = np.zeros((len(items), len(HISTORY_NAMES)), np.float32)
    tally = np.zeros((groups + 1, 4), np.float32)  # liked, lately, disliked; by subcategory
    sign = np.zeros(len(category), np.int8)
    for query in range(len(now)):
        liked, weight, weights, waited = 0, 1.0, 1e-9, NEVER
        for at in range(read[query + 1] - 1, read[query] - 1, -1):
            entry, item = entries[at], entries[at]["item"]
            sign[item] = entry["sign"]
            if entry["dated"]:
                waited = min(waited, max(now[query] - entry["time"], 0) / HOUR)
            if entry["sign"] == DISLIKE:
                tally[category[item], 2] += 1
                continue
            tally[category[item], 0] += 1
            tally[category[item], 1] += weight
            tally[subcategory[item], 3] += 1
            liked, weights, weight = liked + 1, weights + weight, weight * RECENCY
        length = read[query + 1] - read[query]
        usual = (liked + 1) / (length + 2)
        for at in range(offsets[query], offsets[query + 1]):
            row, own = signals[at], tally[category[items[at]]]
            row[0], row[1], row[2] = sign[items[at]], own[0] / max(liked, 1), own[1] / weights
            row[3] = (own[0] + 2 * usual) / (own[0] + own[2] + 2) - usual if liked < length else 0
            row[4] = tally[subcategory[items[at]], 3] / max(liked, 1)
            row[5], row[6] = length, waited
        for at in range(read[query], read[query + 1]):
            item = entries[at]["item"]
            sign[item] = tally[subcategory[item], 3] = 0
            tally[category[item], 0] = tally[category[item], 1] = tally[category[item], 2] = 0
    return signals


@kernel(fastmath={"reassoc", "contract"})
def likeness_signals(
    vectors: Array, entries: Array, read: Array, items: Array, offsets: Array, newest: int
) -> tuple[Array, Array]:
    """Dot products with the history, and the row of the most alike of its `newest` clicks."""
    signals = np.zeros((len(items), len(LIKENESS_NAMES)), np.float32)
    nearest = np.full(len(items), -1, np.int32)
    centres = np.empty((3, vectors.shape[1]), np.float32)  # liked, lately, disliked
    compared = np.empty(newest, np.int32)
    for query in range(len(offsets) - 1):
        centres[:] = 0
        liked, weight, weights = 0, 1.0, 1e-9
        for at in range(read[query + 1] - 1, read[query] - 1, -1):
            vector = vectors[entries[at]["item"]]
            if entries[at]["sign"] == DISLIKE:
                for axis in range(len(vector)):
                    centres[2, axis] += vector[axis]
                continue
            for axis in range(len(vector)):
                centres[0, axis] += vector[axis]
            if liked < newest:
                compared[liked] = entries[at]["item"]
                for axis in range(len(vector)):
                    centres[1, axis] += np.float32(weight) * vector[axis]
                weights, weight = weights + weight, weight * RECENCY
            liked += 1
        disliked = read[query + 1] - read[query] - liked
        for at in range(offsets[query], offsets[query + 1]):
            row, vector = signals[at], vectors[items[at]]
            row[0], row[2] = (
                dot(vector, centres[0]) / max(liked, 1),
                dot(vector, centres[1]) / weights,
            )
            row[4] = dot(vector, centres[2]) / max(disliked, 1)
            for back in range(min(liked, newest)):
                likeness = dot(vector, vectors[compared[back]])
                if back == 0:
                    row[3] = likeness
                if back == 0 or likeness > row[1]:
                    row[1], nearest[at] = likeness, compared[back]
    return signals, nearest


@kernel()
def within_lists(values: Array, offsets: Array) -> Array:
    """For each column: the rank in the list, from 0 to 1, and then the distance from its mean."""
    width = values.shape[1]
    signals = np.zeros((len(values), 2 * width), np.float32)
    for query in range(len(offsets) - 1):
        begin, size = offsets[query], offsets[query + 1] - offsets[query]
        for column in range(width if size else 0):
            ordered = np.sort(values[begin : begin + size, column])
            mean = ordered.astype(np.float64).mean()  # sorted, so the same in any order
            for at in range(begin, begin + size):
                value = values[at, column]
                low, high = (
                    np.searchsorted(ordered, value),
                    np.searchsorted(ordered, value, "right"),
                )
                signals[at, column], signals[at, width + column] = (
                    (low + high) / (2 * size),
                    value - mean,
                )
    return signals
