"""A score is `reader . item`, for two vectors laid out like this:

    item   = [b_a, 1,   q_a | content: topic shares, text vector]
    reader = [1,   b_i, p_i | l_i]

The columns before the bar are the `free` ones. Both sides of it are padded with zeros.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from broadsheet.arrays import Array
from broadsheet.topics.lanes import LANES

ITEM_BIAS, READER_BIAS, FACTORS = 0, 1, 2


def lanes_for(count: int) -> int:
    return -(-count // LANES) * LANES


def free_width(factors: int) -> int:
    return lanes_for(FACTORS + factors)


@dataclass(frozen=True)
class Content:
    """What items' text says. Each block of `dense` is centred, with rows of about unit length."""

    dense: Array
    wording: sparse.csr_array
    blocks: list[slice] = field(default_factory=list)
    # What each dense column is multiplied by where it predicts an item's free columns.
    strength: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    # Whether readers differ in their weights, and text predicts factors as well as the bias.
    personal: bool = False
    # Below 1, the variances of the items' own deviations are held at this share of the usual.
    slack: float = 1.0

    @classmethod
    def none(cls, items: int) -> "Content":
        return cls(np.zeros((items, 0), np.float32), sparse.csr_array((items, 0), dtype=np.float32))
