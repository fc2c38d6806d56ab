"""CNNs over articles' tokens. Tokens lie end to end, so no work is spent on padding."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from broadsheet.arrays import Array
from broadsheet.devices import sent
from broadsheet.models.neural.encoders import Embedding
from broadsheet.models.neural.inputs import PAD, Inputs
from broadsheet.models.neural.layers import AdditivePooling, masked_softmax
from broadsheet.models.neural.lookup import distinct


def vectors_of(table: Embedding, numbers: Array) -> Tensor:
    return embedding(table.tensor(numbers), table.table, PAD)


class Convolution(nn.Module):
    """ReLU CNNs side by side, with zeros beyond either end of an article."""

    def __init__(
        self, width: int, filters: int, dropout: float, windows: Sequence[int] = (3,)
    ) -> None:
        super().__init__()
        self.windows, self.dropout = windows, nn.Dropout(dropout)
        shares = [len(part) for part in np.array_split(range(filters), len(windows))]
        self.taps = nn.ModuleList(
            nn.Linear(width, window * share, bias=False)
            for window, share in zip(windows, shares, strict=True)
        )
        self.bias = nn.Parameter(torch.zeros(filters))

    def forward(self, numbers: Array, vectors: Callable[[Array], Tensor]) -> tuple[Tensor, Tensor]:
        """One row per token that is not `PAD`, and the mask that says whose they are.

        Each distinct token is multiplied by each tap once; a window then only adds rows up.
        """
        real = numbers != PAD
        used, found = distinct(numbers[real])
        places = np.zeros(numbers.shape, np.int64)
        places[real] = found + 1
        tokens = nn.functional.pad(self.dropout(vectors(used)), (0, 0, 1, 0))
        outputs = []
        for window, taps in zip(self.windows, self.taps, strict=True):
            padded = np.pad(places, [(0, 0), ((window - 1) // 2, window // 2)])
            index = sliding_window_view(padded, window, axis=1)[real] * window + np.arange(window)
            # Windows are summed and pooled in float32 under any precision.
            table = taps(tokens).view(len(tokens) * window, -1).to(self.bias.dtype)
            outputs.append(embedding_bag(sent(index, table.device), table, mode="sum"))
        joined = torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]
        return joined.add_(self.bias).relu_(), sent(real, joined.device)


def max_pooled(tokens: Tensor, mask: Tensor) -> Tensor:
    return embedding_bag(
        torch.arange(len(tokens), device=mask.device), tokens, _starts(mask), mode="max"
    )


def attention_pooled(pooling: AdditivePooling, tokens: Tensor, mask: Tensor) -> Tensor:
    logits = pooling.query(pooling.project(tokens).tanh_())
    return softmax_pooled(tokens, logits, mask, torch.arange(len(tokens), device=mask.device))


def softmax_pooled(tokens: Tensor, logits: Tensor, mask: Tensor, index: Tensor) -> Tensor:
    """Each true cell of `mask` has one of the `logits`, and one `index` into `tokens`."""
    padded = tokens.new_zeros(mask.shape).masked_scatter(mask, logits.to(tokens.dtype))
    weights = masked_softmax(padded, mask)[mask]
    return embedding_bag(index, tokens, _starts(mask), mode="sum", per_sample_weights=weights)


def _starts(mask: Tensor) -> Tensor:
    lengths = mask.sum(1)
    return lengths.cumsum(0) - lengths


class WordCnn(nn.Module):
    """A CNN over the words of some fields, which share their vectors but not their filters."""

    def __init__(self, inputs: Inputs, filters: int, fields: Sequence[str] = ("title",)) -> None:
        super().__init__()
        self.words = Embedding(inputs, "title")
        self.convolutions = nn.ModuleDict(
            {f: Convolution(self.words.width, filters, inputs.config.dropout) for f in fields}
        )

    def forward(self, rows: Array, field: str = "title") -> tuple[Tensor, Tensor]:
        numbers = self.words.inputs.numbers(field, rows)
        return self.convolutions[field](numbers, partial(vectors_of, self.words))  # type: ignore[no-any-return]


class CnnEncoder(nn.Module):
    """A CNN over the title, then additive pooling."""

    def __init__(self, inputs: Inputs, filters: int, hidden: int) -> None:
        super().__init__()
        self.cnn, self.pooling = WordCnn(inputs, filters), AdditivePooling(filters, hidden)

    def forward(self, rows: Array) -> Tensor:
        return attention_pooled(self.pooling, *self.cnn(rows))
