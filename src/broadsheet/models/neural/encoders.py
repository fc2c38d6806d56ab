"""Article encoders. Each maps an array of catalogue rows to one vector per row."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from broadsheet.arrays import Array
from broadsheet.devices import sent, shares
from broadsheet.models.neural.inputs import PAD, UNKNOWN, Inputs
from broadsheet.models.neural.layers import AdditivePooling, SelfAttention
from broadsheet.models.neural.lookup import distinct, take
from broadsheet.signals.coreading import reading_axes, with_categories

_ROWS_PER_GROUP = 256


class Embedding(nn.Module):
    """The vectors of a field's vocabulary. Title and abstract may share one."""

    def __init__(self, inputs: Inputs, field: str, width: int = 0, scale: float = 0.1) -> None:
        super().__init__()
        self.inputs, self.field = inputs, field
        vocabulary = inputs.vocabulary(field)
        self.width = width or vocabulary.width
        self.is_empty = not vocabulary.names
        table = torch.randn(len(vocabulary), self.width) * scale
        table[[PAD, UNKNOWN]] = 0
        if known := [name for name in vocabulary.names if name in vocabulary.start]:
            vectors = torch.from_numpy(np.stack([vocabulary.start[name] for name in known]))
            table[[vocabulary.numbers[name] for name in known]] = vectors.float()
        self.table = nn.Parameter(table)

    def forward(self, rows: Array, field: str = "") -> tuple[Tensor, Tensor]:
        """The field's vectors, padded to its limit, and their mask."""
        numbers = self.tensor(self.inputs.numbers(field or self.field, rows))
        return nn.functional.embedding(numbers, self.table, PAD), numbers != PAD

    def packed(
        self,
        rows: Array,
        per_token: Callable[[Tensor], Tensor],
        per_article: Callable[[Tensor, Tensor], Tensor],
        field: str = "",
    ) -> Tensor:
        """Run `per_token` once per distinct token, and `per_article` on groups of like length.

        `per_article` gets the tokens' results, with zeros for padding, and their mask.
        """
        numbers = self.inputs.numbers(field or self.field, rows)
        lengths = (numbers != PAD).sum(axis=1)
        order = np.argsort(lengths, kind="stable")
        found, places = distinct(np.append(PAD, numbers[order]))
        tokens = per_token(self.table.index_select(0, self.tensor(found)))
        tokens = tokens * self.tensor(found != PAD)[:, None]
        per_group = _ROWS_PER_GROUP * shares(tokens.device)
        groups = np.array_split(np.arange(len(rows)), len(rows) // per_group + 1)
        places = places[1:].reshape(numbers.shape)
        indices = [places[group, : max(1, lengths[order[group[-1]]])] for group in groups]
        # One look-up for all groups, as each would cost a gradient the size of `tokens`.
        flat = take(tokens, np.concatenate([i.ravel() for i in indices]))
        encoded = [
            per_article(part.unflatten(0, index.shape), self.tensor(index != 0))
            for part, index in zip(flat.split([i.size for i in indices]), indices, strict=True)  # type: ignore[no-untyped-call]
        ]
        return torch.cat(encoded).index_select(0, self.tensor(np.argsort(order)))

    def tensor(self, array: Array) -> Tensor:
        return sent(array, self.table.device)


class AttentiveEncoder(nn.Module):
    """Self-attention over a field's tokens, then additive pooling."""

    def __init__(self, inputs: Inputs, field: str, heads: int, head_width: int) -> None:
        super().__init__()
        self.embedding = Embedding(inputs, field)
        self.dropout = nn.Dropout(inputs.config.dropout)
        self.attention = SelfAttention(self.embedding.width, heads, head_width)
        self.pooling = AdditivePooling(heads * head_width, min(200, heads * head_width))

    def forward(self, rows: Array) -> Tensor:
        return self.embedding.packed(
            rows,
            lambda tokens: self.attention.project(self.dropout(tokens)),
            lambda projected, mask: self.pooling(self.attention(projected, mask), mask),
        )


class SentenceEncoder(nn.Module):
    """A learned projection of each article's frozen text vector, and of its category if asked.

    It starts from `reading_axes`, so that dot products begin as `length`² times a similarity.
    The last axis starts at zero.
    """

    centre: Tensor
    start: Tensor
    _resident: Tensor | None = None

    def __init__(
        self, inputs: Inputs, width: int, length: float = 3.0, *, category: bool = False
    ) -> None:
        super().__init__()
        self.inputs, self.length = inputs, length
        # The rarest categories of a very long list are left out.
        self.categories = min(len(inputs.vocabulary("category")), 200) if category else 0
        columns = inputs.context.text.matrix.shape[1] + self.categories
        self.change = nn.Parameter(torch.zeros(columns, width))
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("start", torch.zeros(columns, width))
        if inputs.data is not None:
            features = self._all_features()
            centre, axes = reading_axes(features, inputs.data.activity, width - 1)
            self.centre.copy_(torch.from_numpy(centre))
            self.start[:, : axes.shape[1]] = torch.from_numpy(axes)

    def forward(self, rows: Array) -> Tensor:
        features = self._on_device(rows).to(self.centre) - self.centre
        # Only the change is a weight, so that weight decay pulls toward the start.
        return features @ ((self.start + self.change) * self.length)

    def train(self, mode: bool = True) -> Self:
        self._resident = None  # outside training, articles come and change
        return super().train(mode)

    def _on_device(self, rows: Array) -> Tensor:
        device = self.centre.device
        if device.type == "cpu" or not self.training:
            return sent(self._features(rows), device)
        # Gathering and sending a step's vectors would take longer than the step.
        if self._resident is None:
            self._resident = torch.from_numpy(self._all_features()).to(device)
        return take(self._resident, rows)

    def _all_features(self) -> Array:
        return self._features(np.arange(len(self.inputs.context.catalog)))

    def _features(self, rows: Array) -> Array:
        vectors = self.inputs.context.text.matrix[rows]
        if not self.categories:
            return vectors
        category = self.inputs.numbers("category", rows) == np.arange(self.categories)
        return with_categories(vectors, category)


class CategoryEncoder(nn.Module):
    """For `category` or `subcategory`; zeros for an article without one."""

    def __init__(self, inputs: Inputs, field: str, width: int, scale: float = 0.1) -> None:
        super().__init__()
        self.embedding = Embedding(inputs, field, width, scale)

    def forward(self, rows: Array) -> Tensor:
        return self.embedding(rows)[0][:, 0]  # type: ignore[no-any-return]
