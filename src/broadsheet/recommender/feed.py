"""From tiers to a page of each query's feed, for one query or for thousands.

A feed is one fixed sequence for a query: filters take from it and pages cut it, so neither
changes the order.
"""

from typing import NamedTuple

import numpy as np

from broadsheet.arrays import Array
from broadsheet.models.batch import Batch
from broadsheet.recommender.reordering import reordered
from broadsheet.recommender.tiers import Tiers
from broadsheet.retrieval.eligibility import without_copies
from broadsheet.retrieval.lists import Lists


class Pages(NamedTuple):
    picks: Lists
    exploring: Array  # for each pick, whether it is there for being little seen


def pages_of(tiers: Tiers, queries: Batch, read: Lists) -> Pages:
    """No story comes twice, nor at all if it was `read`."""
    rules = tiers.rules
    last = min(rules.page * rules.k, len(tiers.context.catalog))
    first = min((rules.page - 1) * rules.k, last)
    feeds, tier_ends = _sequences(tiers, queries, read, last)
    if rules.reorders:
        places, exploring = reordered(feeds, tier_ends, tiers.context, queries, rules, last)
        marks = feeds._replace(scores=exploring).cut(first, last).scores
        feeds = Lists(feeds.rows[places], feeds.offsets, feeds.scores[places])
        return Pages(feeds.cut(first, last), marks)
    picks = feeds.cut(first, last)
    return Pages(picks, np.zeros(len(picks.rows), bool))


def _sequences(tiers: Tiers, queries: Batch, had: Lists, length: int) -> tuple[Lists, list[Array]]:
    """As many whole tiers as each query needs, and how long each sequence was after each tier."""
    feeds, waiting = None, np.arange(len(queries))
    tier_ends: list[Array] = []
    while True:
        tier, more = tiers.tier(len(tier_ends), queries, had)
        tier = without_copies(tiers.context.catalog, tier)
        feeds = tier if feeds is None else feeds.then(tier, waiting)
        tier_ends.append(feeds.lengths)
        if not len(again := (more & (tier_ends[-1][waiting] < length)).nonzero()[0]):
            return feeds, tier_ends
        had = had.then(tier)
        if len(again) < len(waiting):
            waiting, queries, had = waiting[again], queries[again], had.only(again)
