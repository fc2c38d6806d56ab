"""Holding out part of a log."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.impressions import Impressions, Kind

# Of what is held out without times, this share is made of whole items, to stand for new ones.
_WHOLE_ITEM_SHARE = 0.4


def held_out(impressions: Impressions, share: float, seed: int = 0) -> Array:
    """A mask of about `share` of the impressions.

    Those with a time are cut at one instant, and the later ones are held out. Of the others, a
    random part is, along with every vote and click on some items.
    """
    held = np.zeros(len(impressions), bool)
    if share <= 0:
        return held
    timed = impressions.timed
    times = np.sort(impressions.time[timed])
    if len(times) and times[0] < times[-1]:
        cut = times[min(int(len(times) * (1 - share)), len(times) - 1)]
        held = impressions.time >= max(cut, times[0] + 1)
    random = np.random.default_rng(seed)
    held |= ~timed & (random.random(len(held)) < share * (1 - _WHOLE_ITEM_SHARE))
    single = np.flatnonzero(~timed & (impressions.kind != Kind.LIST))
    items = impressions.item[impressions.offsets[single]]
    new_items = random.random(items.max(initial=-1) + 1) < share * _WHOLE_ITEM_SHARE
    held[single[new_items[items]]] = True
    return held if not held.all() else ~held
