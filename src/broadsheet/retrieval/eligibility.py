"""Which articles may be served at all."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, NO_TIME


def eligible_rows(catalog: Catalog, now: int, max_age: int | None, read: Array) -> Array:
    """Listed, not hidden, neither too old nor too new, and not `read`, even under another id."""
    newest = END_OF_TIME if now == NO_TIME else now
    oldest = NO_TIME if now == NO_TIME or max_age is None else max(now - max_age, NO_TIME)
    return _eligible(catalog.facts, catalog.story_count, oldest, newest, read.astype(np.int32))


@kernel()
def _eligible(facts: Array, stories: int, oldest: int, newest: int, read: Array) -> Array:
    is_read, is_told = np.zeros(len(facts), np.bool_), np.zeros(stories + 1, np.bool_)
    for row in read:
        is_read[row] = is_told[facts[row]["story"]] = True
    is_told[-1] = False  # having no title is no story
    rows, count = np.empty(len(facts), np.int32), 0
    for row in range(len(facts)):
        fact = facts[row]
        in_time = (oldest <= fact["published"] <= newest) | (fact["published"] == NO_TIME)
        barred = fact["hidden"] | is_read[row] | is_told[fact["story"]]
        rows[count] = row
        count += fact["listed"] & in_time & (not barred)
    return rows[:count]
