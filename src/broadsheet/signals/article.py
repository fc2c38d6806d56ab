"""Signals about an article at a moment: how much it is seen and clicked, and how old it is."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import END_OF_TIME, HOUR, NO_TIME
from broadsheet.signals.activity import CLICKS, LISTS, VIEWS, Activity
from broadsheet.signals.counter import SPANS, Reading

# Stands for a wait or an age that nothing is known about. Longer than any real one, in hours.
NEVER = 1e6
# A rate starts from this many clicks, and as many expected.
PRIOR_CLICKS = 1.5

# `click_rate` is clicks over those expected from its views; `lift`, from its chances.
_DECAYED = ("view_share", "chance_share", "click_share", "click_rate", "lift")
COUNT_NAMES = (
    *(f"{name}_{span}" for name in _DECAYED for span in SPANS),
    "views",
    "clicks",
    "since_view",
    "since_click",
)
AGE_NAMES = ("age", "since_first_view", "since_first_click", "since_first_read")
NAMES = (*COUNT_NAMES, *AGE_NAMES, "site_since_view", "site_since_click")


def article_signals(
    catalog: Catalog,
    activity: Activity,
    items: Array,
    owner: Array,
    now: Array,
    views_until: Array,
    clicks_until: Array,
) -> Array:
    """One row per item and one column per name. The times are per query; `owner` maps to them.

    Counts are shares of the site's, as they stood at its last event. They thus mean the same on
    a large site and a small one, and do not fade to nothing during a silence, whose length is a
    signal of its own.
    """

    def site(key: int, until: Array, at: Array) -> Reading:
        return activity.site.read(np.full(len(now), key, np.int32), until, at)

    undecayed = np.full(len(now), NO_TIME)
    all_views, all_clicks = (
        site(VIEWS, views_until, undecayed),
        site(CLICKS, clicks_until, undecayed),
    )
    # A view whose click cannot be known yet must not count against the article.
    settled = np.minimum(views_until, all_clicks.last + 1)
    seen = (items, views_until[owner], all_views.last[owner])
    judged = (items, settled[owner], all_clicks.last[owner])
    views = activity.views.read(*seen)
    clicks = activity.clicks.read(items, clicks_until[owner], judged[2])
    all_lists = site(LISTS, views_until, all_views.last).levels
    blocks = [
        views.levels / np.maximum(all_views.levels, 1)[owner],
        activity.chances.read(*seen).levels / np.maximum(all_lists, 1)[owner],
        clicks.levels / np.maximum(all_clicks.levels, 1)[owner],
    ]
    for counter, key in ((activity.views, VIEWS), (activity.chances, LISTS)):
        usual = all_clicks.levels / np.maximum(site(key, settled, all_clicks.last).levels, 1)
        expected = counter.read(*judged).levels * usual[owner]
        blocks.append((clicks.levels + PRIOR_CLICKS) / (expected + PRIOR_CLICKS))
    first_read, moment = activity.first_read(len(catalog))[items], now[owner]
    times = np.array(
        [
            views.last,
            clicks.last,
            catalog.published[items],
            activity.views.first(items, seen[1]),
            activity.clicks.first(items, clicks_until[owner]),
            np.where(first_read < moment, first_read, NO_TIME),
            seen[2],
            judged[2],
        ]
    )
    unknown = (np.abs(times) == END_OF_TIME) | (moment == NO_TIME)
    hours = np.where(unknown, NEVER, np.maximum(moment - times, 0) / HOUR).T
    return np.hstack(
        [*blocks, views.levels[:, -1:], clicks.levels[:, -1:], hours], dtype=np.float32
    )
