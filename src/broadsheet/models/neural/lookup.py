"""Computing once per distinct number, and handing the results back out."""

import numpy as np
from torch import Tensor
from torch.nn.functional import embedding

from broadsheet.arrays import Array
from broadsheet.devices import sent

# Marking beats sorting unless the numbers are spread thinner than this.
_MOST_SPREAD = 200


def distinct(numbers: Array) -> tuple[Array, Array]:
    """The sorted distinct numbers, of 0 or more, and the place of each number among them."""
    size = int(numbers.max(initial=0)) + 1
    if size > _MOST_SPREAD * numbers.size:
        return np.unique(numbers, return_inverse=True)
    seen, places = np.zeros(size, bool), np.empty(size, np.int64)
    seen[numbers] = True
    found = np.flatnonzero(seen)
    places[found] = np.arange(len(found))
    return found, places[numbers]


def take(table: Tensor, index: Array) -> Tensor:
    """`table[index]`."""
    flat = sent(index.ravel(), table.device)
    if table.is_cuda and table.requires_grad:
        # Its gradient is summed in float32 and in a fixed order; `index_select`'s is neither.
        rows = embedding(flat, table.reshape(len(table), -1))
    else:
        rows = table.index_select(0, flat)
    return rows.view(*index.shape, *table.shape[1:])
