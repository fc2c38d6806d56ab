"""Layers that several architectures share. All take a mask, and give zeros where it is empty."""

from torch import Tensor, nn

_MASKED = -1e30


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis."""
    return logits.masked_fill(~mask, _MASKED).softmax(-1) * mask


def attendable(mask: Tensor) -> Tensor:
    """`B x 1 x 1 x N`, for attention. An empty row sees its padding, as a softmax needs a term."""
    return (mask | ~mask.any(-1, keepdim=True))[:, None, None]


class AdditivePooling(nn.Module):
    """Weights `softmax(q . tanh(W h + b))` over the last axis but one."""

    def __init__(self, width: int, hidden: int = 200) -> None:
        super().__init__()
        self.project = nn.Linear(width, hidden)
        self.query = nn.Linear(hidden, 1, bias=False)

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        weights = masked_softmax(self.query(self.project(values).tanh()).squeeze(-1), mask)
        return (weights.unsqueeze(-2) @ values).squeeze(-2)


class SelfAttention(nn.Module):
    """`project` depends on one position alone, so it may be done once per token or article."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * heads * head_width, bias=False)
        for part in self.project.weight.chunk(3):
            nn.init.xavier_uniform_(part)

    def forward(self, projected: Tensor, mask: Tensor) -> Tensor:
        parts = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)  # type: ignore[no-untyped-call]
        queries, keys, values = parts.unbind()
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, attendable(mask))
        return mixed.transpose(1, 2).flatten(2) * mask[..., None]
