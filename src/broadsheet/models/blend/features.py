"""The table that the ranker reads: one row per candidate."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.models.base import Context
from broadsheet.models.batch import Batch
from broadsheet.models.blend.taste import Taste
from broadsheet.signals import article, reader

PARTS = ("caum", "svd-lda")
LIKENESS_NAMES = tuple(
    f"{space}_{name}" for space in ("taste", "text") for name in reader.LIKENESS_NAMES
)
SIGNAL_NAMES = (
    *article.NAMES,
    *reader.EXPOSURE_NAMES,
    *reader.HISTORY_NAMES,
    *LIKENESS_NAMES,
    "category_rate",
    "subcategory_rate",
)
NAMES = (*SIGNAL_NAMES, *PARTS)

# In a list that was shown, these are also compared with the other candidates'. Each is scaled and
# passed through asinh first, so that shares and waits are compared by their ratio.
_COMPARED = {
    **{
        f"{name}_share_{span}": 1000.0
        for name in ("view", "chance", "click")
        for span in ("10m", "1h", "6h")
    },
    **{f"{name}_{span}": 1.0 for name in ("click_rate", "lift") for span in ("1h", "6h", "48h")},
    **dict.fromkeys(("age", "since_first_view", "since_view", "since_shown"), 10.0),
    **dict.fromkeys(("times_shown", "category_share", "taste_mean", "text_best"), 0.3),
    **dict.fromkeys(PARTS, 0.1),
}
LIST_NAMES = (
    *NAMES,
    *(f"{name}:{how}" for how in ("rank", "gap") for name in _COMPARED),
    "list_length",
)
_SEQUELS_WITHIN = 20
_COMPARED_COLUMNS = [NAMES.index(name) for name in _COMPARED]
_SCALES = np.array(list(_COMPARED.values()), np.float32)


def replay_signals(catalog: Catalog, vectors: Array, batch: Batch) -> tuple[list[Array], Array]:
    """Article, exposure, history and likeness columns, and the click most like each candidate."""
    activity, now, candidates = batch.activity, batch.time, (batch.items, batch.offsets)
    groups = max(len(catalog.categories), len(catalog.subcategories))
    history = batch.history.latest(reader.HISTORY_READ)
    exposures = (activity.exposures.lists.entries, activity.exposures.items)
    shown = activity.shown(batch.user, batch.views_until)
    likeness, nearest = reader.likeness_signals(
        vectors, *history, *candidates, reader.CLICKS_COMPARED
    )
    return [
        article.article_signals(
            catalog, activity, batch.items, batch.owner, now, batch.views_until, batch.clicks_until
        ),
        reader.exposure_signals(*exposures, *shown, now, *candidates, catalog.category, groups),
        reader.history_signals(
            *history, now, *candidates, catalog.category, catalog.subcategory, groups
        ),
        likeness,
    ], nearest


def signals(context: Context, taste: Taste, batch: Batch) -> tuple[list[Array], Array]:
    """The columns of `SIGNAL_NAMES` in blocks, and the click most like each candidate, or -1."""
    blocks, nearest = replay_signals(context.catalog, taste.vectors, batch)
    # The full vectors are long, and their use is to spot the sequel of a story just read.
    newest = batch.history.latest(_SEQUELS_WITHIN)
    by_text, _ = reader.likeness_signals(
        context.text.matrix, *newest, batch.items, batch.offsets, _SEQUELS_WITHIN
    )
    return [*blocks, by_text, taste.rates(batch.items)], nearest


def table_of(blocks: list[Array], scores: dict[str, Array]) -> Array:
    """The columns of `NAMES`. A part that is not used scores zero."""
    absent = np.zeros(len(blocks[0]), np.float32)
    return np.hstack(
        [*blocks, *(scores.get(name, absent)[:, None] for name in PARTS)], dtype=np.float32
    )


def with_list_columns(table: Array, offsets: Array) -> Array:
    """From the columns of `NAMES` to those of `LIST_NAMES`."""
    lengths = np.diff(offsets)
    values = np.ascontiguousarray(np.arcsinh(table[:, _COMPARED_COLUMNS] * _SCALES))
    compared = reader.within_lists(values, offsets)
    return np.hstack([table, compared, np.repeat(lengths, lengths)[:, None]], dtype=np.float32)
