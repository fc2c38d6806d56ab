"""From the ranker's share for each column to a few reasons in plain words."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.models.base import BECAUSE_YOU_READ, Contribution
from broadsheet.models.blend.features import LIKENESS_NAMES, NAMES
from broadsheet.signals import article, reader

_GROUPS = {
    "counts": article.COUNT_NAMES,
    "age": article.AGE_NAMES,
    "text": (*LIKENESS_NAMES, "caum"),
    "topics": ("svd-lda",),
    "category": tuple(name for name in reader.HISTORY_NAMES if "category" in name),
    "seen": (*reader.EXPOSURE_NAMES, "own_sign"),
}
# One column for each group, and a last one for all the rest and for the ranker's start.
_MEMBERS = np.array([[name in group for group in _GROUPS.values()] for name in (*NAMES, "")])
_MEMBERS = np.column_stack([_MEMBERS, ~_MEMBERS.any(axis=1)]).astype(np.float64)
_FACTS = ("clicks", "since_click", "age", "since_first_view", "category_share", "times_shown")
_FACT_COLUMNS = [NAMES.index(name) for name in _FACTS]


def contributions(
    shares: Array, table: Array, nearest: Array, categories: list[str], topics: list[Contribution]
) -> list[list[Contribution]]:
    """A share is offered as a reason only where the facts bear its words out."""
    explained = []
    rows = ((shares @ _MEMBERS).tolist(), table[:, _FACT_COLUMNS].tolist(), nearest.tolist())
    for values, facts, click, category, topic in zip(*rows, categories, topics, strict=True):
        counts, age, text, by_topic, by_category, seen, rest = values
        clicks, since_click, hours, first_seen, category_share, times_shown = facts
        popular = "trending" if since_click < 3 else "popular"
        is_new = (hours if hours < article.NEVER else first_seen) < 24
        liked = bool(category) and category_share > 0
        parts = [
            Contribution("the best of what is on offer", rest, baseline=True),
            Contribution(
                popular if clicks >= 2 else "little read so far", counts, baseline=clicks < 2
            ),
            Contribution("new" if is_new else "its age", age, baseline=not is_new),
            Contribution(BECAUSE_YOU_READ if click >= 0 else "of broad appeal", text, click),
            topic._replace(value=by_topic),
            Contribution(
                f"you read {category}" if liked else "its category", by_category, baseline=not liked
            ),
            Contribution(
                "shown to you before" if times_shown else "not shown to you yet",
                seen,
                baseline=True,
            ),
        ]
        explained.append([parts[0], *(part for part in parts[1:] if part.value)])
    return explained
