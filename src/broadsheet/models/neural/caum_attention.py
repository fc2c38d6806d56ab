"""Candi-SelfAtt: attention among a reader's clicks, tilted by each candidate.

Its logit is `a_ij + b_j`: a term per pair of clicks, and one per candidate and click.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from broadsheet.models.neural.layers import attendable

# Below this the factorised softmax has lost precision, and its gradient would overflow.
_SMALLEST_DENOMINATOR = 1e-12
# A GPU's attention kernels want a head's width to be a multiple of this.
_ALIGNMENT = 8


class CandidateAttention:
    """Built from `B x N x width` clicks. Takes `B x M x width`, and gives `B x width x M x N`."""

    def __init__(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, heads: int):
        self._heads, self._mask = heads, attendable(mask)
        self._queries, self._keys, self._values = map(self._per_head, (queries, keys, values))
        # The product needs float32, and a test of its denominator, for which a GPU would stall.
        self._as_product = queries.is_cpu and not torch.is_autocast_enabled("cpu")
        if self._as_product:
            # B x heads x head width x N
            self._key_rows, self._value_rows = (
                part.permute(0, 2, 3, 1).contiguous() for part in (self._keys, self._values)
            )
            self._padding = torch.where(self._mask, 0.0, -1e30).to(keys.dtype)
            self._weights = self._softmax(self._queries).mT

    def __call__(self, candidates: Tensor) -> Tensor:
        """`softmax_j(a_ij + b_j) v_j` is `sum_j A_ij B_j v_j / sum_j A_ij B_j`."""
        candidates = self._per_head(candidates)
        if not self._as_product:
            return self._joint(candidates)
        tilt = self._softmax(candidates)
        denominator = tilt @ self._weights
        if denominator.min() < _SMALLEST_DENOMINATOR:
            return self._joint(candidates)  # the two softmaxes peak on different clicks
        tilted = self._value_rows[:, :, :, None] * tilt[:, :, None]
        context = (tilted.flatten(2, 3) @ self._weights).view_as(tilted)
        return context.mul_(denominator.reciprocal()[:, :, None]).flatten(1, 2)

    def _joint(self, candidates: Tensor) -> Tensor:
        """One softmax over the summed logits, in one kernel. Candidates share keys and values."""
        width = candidates.shape[-1]
        own, keys, values, candidates = (
            pad(part, (0, -width % _ALIGNMENT))
            for part in (self._queries, self._keys, self._values, candidates)
        )
        queries = own[:, None] + candidates[:, :, None]
        flat, keys, values = (
            part.transpose(1, 2) for part in (queries.flatten(1, 2), keys, values)
        )
        context = scaled_dot_product_attention(flat, keys, values, self._mask, scale=1)
        context = context.transpose(1, 2)[..., :width].reshape(*queries.shape[:3], -1)
        return context.permute(0, 3, 1, 2)

    def _softmax(self, queries: Tensor) -> Tensor:
        return (queries.transpose(1, 2) @ self._key_rows + self._padding).softmax(-1)

    def _per_head(self, vectors: Tensor) -> Tensor:
        return vectors.view(*vectors.shape[:2], self._heads, -1)
