"""Which articles may be served at all."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import NO_TIME


def servable(catalog: Catalog, now: int, max_age: int | None) -> Array:
    """A mask of the articles that have a row, are not hidden, and are neither too old nor early."""
    mask = catalog.listed & ~catalog.hidden
    if now != NO_TIME:
        published = catalog.published
        mask &= published <= now
        if max_age is not None:
            mask &= (published >= max(now - max_age, NO_TIME)) | (published == NO_TIME)
    return np.asarray(mask)


def copies_of(catalog: Catalog, rows: Array) -> Array:
    """A mask of these articles and of every other with one of their titles."""
    stories = np.zeros(catalog.story.max(initial=0) + 2, bool)
    stories[catalog.story[rows]] = True
    stories[-1] = False
    mask = stories.take(catalog.story)
    mask[rows] = True
    return np.asarray(mask)
