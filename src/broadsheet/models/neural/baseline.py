"""What the ten baselines of the CAUM paper share: settings, the `paper` recipe, and small parts."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from broadsheet.arrays import Array
from broadsheet.devices import sent
from broadsheet.models.neural.config import PAPER_RECIPE, NeuralConfig
from broadsheet.models.neural.encoders import SentenceEncoder
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.layers import AdditivePooling, masked_softmax
from broadsheet.models.neural.network import Network

Preset = dict[str, Any]
_TEXT_LENGTH = 2.5

PAPER: Preset = {**PAPER_RECIPE, "width": 400, "hidden": 200, "shortcuts": False}


class BaselineConfig(NeuralConfig):
    width: int = Field(64, ge=4, le=4096)
    """Of an article's vector."""
    hidden: int = Field(32, ge=1, le=4096)
    """Hidden units of each pooling, attention and scoring MLP."""
    shortcuts: bool = True
    """Add residual paths, so that the score starts near the mean dot product with the history."""


class Text(nn.Module):
    """The sum of an article's fixed text vector, projected, and of an encoder of its words.

    With `encoder=words` the fixed vector is the catalogue's own, and is read only as a shortcut.
    """

    def __init__(
        self,
        config: BaselineConfig,
        inputs: Inputs,
        words: Callable[[], nn.Module] | None = None,
        *,
        category: bool = False,
    ) -> None:
        super().__init__()
        self.parts = nn.ModuleDict()
        if config.encoder == "pretrained" or config.shortcuts:
            self.parts["fixed"] = SentenceEncoder(
                inputs, config.width, _TEXT_LENGTH, category=category
            )
        if config.encoder == "words" and words:
            self.parts["words"] = words()

    def forward(self, rows: Array) -> Tensor | int:
        return sum(part(rows) for part in self.parts.values())


Sizes = TypeVar("Sizes", bound=BaselineConfig)


class BaselineNetwork(Network[Sizes]):
    def __init__(self, config: Sizes, inputs: Inputs, width: int = 0) -> None:
        super().__init__(config, inputs)
        self.width = width or config.width
        self.dropout = nn.Dropout(config.dropout)
        # What all readers share. It alone ranks for an empty history.
        self.appeal = nn.Parameter(torch.zeros(self.width))
        if config.shortcuts:
            # The fixed vector leaves this axis free, and so can learn each article's own appeal.
            self.appeal.data[config.width - 1] = 2.0

    def dot(self, candidates: Tensor, readers: Tensor) -> Tensor:
        """Readers are `B x width`, or `B x M x width` if they depend on the candidate."""
        readers = readers + self.appeal
        return (candidates * (readers if readers.ndim == 3 else readers[:, None])).sum(-1)

    def pooling(self) -> AdditivePooling:
        return AdditivePooling(self.width, self.config.hidden)

    def reader_table(self, width: int) -> nn.Parameter:
        """Name it in `per_user`. NumPy's zeros take no memory before `check_room` has run."""
        zeros = np.zeros((self.inputs.user_count, width), np.float32)
        return nn.Parameter(torch.from_numpy(zeros))

    def hidden_at_random(self, users: Tensor, share: float) -> Tensor:
        """In training, that share of the readers become strangers."""
        if not self.training:
            return users
        return users * (torch.rand(len(users), device=users.device) >= share)

    def start_small(self, *weights: Tensor) -> None:
        """For weights that write beside a shortcut, and would otherwise drown it."""
        if self.config.shortcuts:
            for weight in weights:
                weight.data *= 0.1

    def note_missing(self, name: str, **fields: str) -> None:
        """Say which inputs no article has. Each keyword is an `Article` field, and its plural."""
        if self.inputs.data is None:
            return
        articles = self.inputs.context.catalog.articles
        for field, plural in fields.items():
            sources = ("abstract", "body") if field == "abstract" else (field,)
            if not any(getattr(article, source) for article in articles for source in sources):
                self.notes.append(f"{name} found no {plural}, and read articles without them.")

    def tensor(self, array: Array) -> Tensor:
        return sent(array, self.appeal.device)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis but one; zeros where the mask is empty."""
    weights = mask.to(values.dtype) / mask.sum(-1, keepdim=True).clamp(min=1)
    return (weights.unsqueeze(-2) @ values).squeeze(-2)


def newest(clicks: Tensor, mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A block's newest `count` clicks and their mask, still oldest first with padding behind."""
    queries, length = mask.shape
    if length <= count:
        return clicks, mask
    first = (mask.sum(1) - count).clamp(min=0) + torch.arange(queries, device=mask.device) * length
    index = first[:, None] + torch.arange(count, device=mask.device)
    return nn.functional.embedding(index, clicks.flatten(0, 1)), mask.flatten()[index]


def with_logit(pooling: AdditivePooling, articles: Tensor) -> Tensor:
    """Articles, each followed by its logit under a pooling, which depends on no other click."""
    return torch.cat([articles, pooling.query(pooling.project(articles).tanh())], dim=1)


def pooled_by_logit(clicks: Tensor, mask: Tensor) -> Tensor:
    return (masked_softmax(clicks[..., -1], mask)[:, None] @ clicks)[:, 0, :-1]


class PairMlp(nn.Module):
    """One number from two vectors. Each side's half of the hidden layer can be computed apart."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.left, self.right = nn.Linear(width, hidden, bias=False), nn.Linear(width, hidden)
        self.out = nn.Linear(hidden, 1, bias=False)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """In float32 under any precision, as scores in bfloat16 would often tie."""
        hidden: Tensor = (self.left(left) + self.right(right)).tanh_()
        return (hidden * self.out.weight[0]).sum(-1)

    def finish(self, left: Tensor, right: Tensor) -> Tensor:
        return (left + right).tanh_() @ self.out.weight[0]

    def weights(self, clicks: Tensor, mask: Tensor, candidates: Tensor) -> Tensor:
        """`B x M x N` attention, from the `left` of clicks and the `right` of candidates."""
        return masked_softmax(self.finish(clicks[:, None], candidates[:, :, None]), mask[:, None])


class Recurrence(nn.Module):
    """A GRU. `gates` depends on one click alone, so it may be done once per article."""

    def __init__(self, width: int, state_width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(width, 3 * state_width)
        self.recurrent = nn.Linear(state_width, 3 * state_width)

    def forward(self, gates: Tensor, mask: Tensor, state: Tensor | None = None) -> Tensor:
        """The state after the last real click."""
        width = self.recurrent.in_features
        state = self.recurrent.bias.new_zeros(len(gates), width) if state is None else state
        from_clicks, proposals = gates.split([2 * width, width], dim=-1)  # type: ignore[no-untyped-call]
        steps = zip(
            from_clicks.unbind(1), proposals.unbind(1), mask[..., None].unbind(1), strict=True
        )
        for from_click, proposal, real in steps:
            from_state, recalled = self.recurrent(state).split([2 * width, width], dim=-1)
            reset, update = (from_click + from_state).sigmoid_().chunk(2, dim=-1)
            proposal = proposal.addcmul(reset, recalled).tanh_()
            state = state.lerp(proposal.to(state.dtype), (update * real).to(state.dtype))
        return state
