"""GRU: a denoising autoencoder of each article's words, and a GRU over a reader's clicks."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding_bag, linear, softplus

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import (
    PAPER,
    BaselineConfig,
    BaselineNetwork,
    Preset,
    Recurrence,
    Text,
    masked_mean,
)
from broadsheet.models.neural.encoders import Embedding
from broadsheet.models.neural.inputs import PAD, UNKNOWN, Inputs
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block

# Decoding costs a product with the whole vocabulary, so each step decodes only a sample.
_ARTICLES_DECODED = 64


class GruConfig(BaselineConfig):
    corruption: float = Field(0.3, ge=0, lt=1)
    """The share of an article's words that training hides from the autoencoder."""
    reconstruction: float = Field(0.1, ge=0)
    """The weight of the autoencoder's loss, per word of an article."""
    triplet: float = Field(0.1, ge=0)
    """The weight of the term that pulls the articles of one category together."""


class Autoencoder(nn.Module):
    """Over the set of words in title and abstract. The decoder shares the encoder's weights."""

    def __init__(self, inputs: Inputs, width: int, corruption: float) -> None:
        super().__init__()
        self.inputs, self.corruption = inputs, corruption
        self.words = Embedding(inputs, "title")
        self.widen = nn.Linear(self.words.width, width)
        self.word_bias = nn.Parameter(torch.full((len(self.words.table),), -5.0))

    def bags(self, rows: Array) -> Tensor:
        words = np.sort(np.hstack([self.inputs.numbers(f, rows) for f in ("title", "abstract")]))
        repeated = np.diff(words, prepend=PAD) == 0
        return self.words.tensor(np.where(repeated | (words == UNKNOWN), PAD, words))

    def forward(self, rows: Array) -> Tensor:
        bags = self.bags(rows)
        if self.training:
            bags = bags * (torch.rand(bags.shape, device=bags.device) >= self.corruption)
        lengths = (bags != PAD).sum(1)
        starts = lengths.cumsum(0) - lengths
        sums = embedding_bag(bags[bags != PAD], self.words.table, starts, mode="sum")
        sums = sums if self.training else sums * (1 - self.corruption)
        # Less the code of no words, which every article would otherwise share.
        return self.widen(sums).tanh() - self.widen.bias.tanh()  # type: ignore[no-any-return]

    def loss(self, rows: Array) -> Tensor:
        logits = linear(self(rows) @ self.widen.weight, self.words.table, self.word_bias)
        wanted = torch.zeros_like(logits).scatter_(1, self.bags(rows), 1)[:, UNKNOWN + 1 :]
        total = binary_cross_entropy_with_logits(logits[:, UNKNOWN + 1 :], wanted, reduction="sum")
        return total / wanted.sum().clamp(min=1)


class GruNetwork(BaselineNetwork[GruConfig]):
    def __init__(self, config: GruConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        self.text = Text(
            config, inputs, lambda: Autoencoder(inputs, config.width, config.corruption)
        )
        self.gru = Recurrence(config.width, config.width)
        self.start_small(*self.gru.parameters())
        self._penalty: Tensor | float = 0.0
        inputs.vocabulary("category")
        self.note_missing("gru", category="categories")

    def prepare(self) -> None:
        self._penalty = 0.0

    def penalty(self) -> Tensor | float:
        return self._penalty

    def articles(self, rows: Array) -> Tensor:
        codes = self.text(rows)
        if self.training:
            order = torch.randperm(len(rows)).numpy()
            rows, shuffled = rows[order], codes.index_select(0, self.tensor(order))
            self._penalty = self.config.triplet * self._triplet_loss(rows, shuffled)
            if isinstance(words := dict(self.text.parts).get("words"), Autoencoder):
                loss = words.loss(rows[:_ARTICLES_DECODED])
                self._penalty = self._penalty + self.config.reconstruction * loss
        return self.dropout(codes)  # type: ignore[no-any-return]

    def as_click(self, articles: Tensor) -> Tensor:
        return torch.cat([articles, self.gru.gates(articles)], dim=1)

    def forward(self, block: Block) -> Tensor:
        clicks, gates = block.clicks.split([self.width, 3 * self.width], dim=-1)  # type: ignore[no-untyped-call]
        readers = self.gru(gates, block.mask)
        if self.config.shortcuts:
            readers = readers + masked_mean(clicks, block.mask)
        return self.dot(block.candidates, readers)

    def _triplet_loss(self, rows: Array, codes: Tensor) -> Tensor:
        """Each of some shuffled articles, the next of its category, and the next of any other."""
        category = self.inputs.numbers("category", rows)[:, 0]
        by_category = np.argsort(category, kind="stable")
        own, alike = by_category[:-1], by_category[1:]
        other = (own + 1) % len(rows)
        valid = (category[own] == category[alike]) & (category[own] != category[other])
        valid &= category[own] > UNKNOWN
        anchors, near, far = (
            codes.index_select(0, self.tensor(part[valid])) for part in (own, alike, other)
        )
        return softplus((anchors * (far - near)).sum(1)).sum() / max(len(anchors), 1)


class Gru(NeuralModel[GruConfig]):
    name = "gru"
    summary = "An autoencoder of each article's words, and a GRU over the reader's clicks"
    config_type = GruConfig
    network_type = GruNetwork
    reads = ("title", "abstract", "category")
    presets: ClassVar[dict[str, Preset]] = {
        "paper": {**PAPER, "corruption": 0.3, "reconstruction": 0.1, "triplet": 0.1}
    }
