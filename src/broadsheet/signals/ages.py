"""How old articles are, and how old is too old."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import HOUR, NO_TIME
from broadsheet.data.impressions import DISLIKE, Impressions
from broadsheet.signals.activity import Activity


def first_known(
    catalog: Catalog, activity: Activity, items: Array, views_until: Array, clicks_until: Array
) -> Array:
    """When each was published, or else first seen; END_OF_TIME if it has not been yet."""
    first = np.minimum(
        activity.views.first(items, views_until), activity.clicks.first(items, clicks_until)
    )
    read = activity.first_read(len(catalog))[items]
    first = np.where(read < clicks_until, np.minimum(first, read), first)
    return np.where(catalog.published[items] == NO_TIME, first, catalog.published[items])


def usual_max_age(catalog: Catalog, impressions: Impressions) -> int | None:
    """The age by which 99% of clicks have happened; None without both kinds of time."""
    actions, _ = impressions.actions()
    published = catalog.published[actions.item]
    dated = (published != NO_TIME) & (actions.time != NO_TIME) & (actions.action != DISLIKE)
    if not dated.any():
        return None
    return max(int(np.quantile((actions.time - published)[dated], 0.99, method="higher")), HOUR)
