"""LSTUR: a GRU over clicks for short-term interests, and an id embedding for long-term ones."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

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
from broadsheet.models.neural.convolution import CnnEncoder
from broadsheet.models.neural.encoders import CategoryEncoder
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block


class LsturConfig(BaselineConfig):
    category_width: int = Field(16, ge=0, le=4096)
    """Of each of the two category embeddings that are joined to the title's vector; 0 for none."""
    variant: Literal["ini", "con"] = "ini"
    """The id embedding is the GRU's first state, or is joined to its last."""
    id_dropout: float = Field(0.5, ge=0, le=1)
    """How often training zeroes the id embedding."""


class LsturNetwork(BaselineNetwork[LsturConfig]):
    per_user = ("ids",)

    def __init__(self, config: LsturConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs, config.width + 2 * config.category_width)
        title = Text(
            config,
            inputs,
            lambda: CnnEncoder(inputs, config.width, config.hidden),
            category=config.category_width > 0,
        )
        self.parts = nn.ModuleList([title])
        if config.category_width:
            for field in ("category", "subcategory"):
                self.parts.append(CategoryEncoder(inputs, field, config.category_width))
            self.note_missing("lstur", category="categories", subcategory="subcategories")
        id_width = self.width if config.variant == "ini" else self.width // 2
        state_width = self.width if config.variant == "ini" else self.width - id_width
        self.ids = self.reader_table(id_width)
        self.gru = Recurrence(self.width, state_width)
        self.start_small(*self.gru.parameters())

    def articles(self, rows: Array) -> Tensor:
        return self.dropout(torch.cat([part(rows) for part in self.parts], dim=1))  # type: ignore[no-any-return]

    def as_click(self, articles: Tensor) -> Tensor:
        return torch.cat([articles, self.gru.gates(articles)], dim=1)

    def forward(self, block: Block) -> Tensor:
        users = self.hidden_at_random(block.users, self.config.id_dropout)
        ids = nn.functional.embedding(users, self.ids, padding_idx=0, sparse=True)
        clicks, gates = block.clicks.split([self.width, self.gru.gates.out_features], dim=-1)  # type: ignore[no-untyped-call]
        if self.config.variant == "ini":
            readers = self.gru(gates, block.mask, ids)
        else:
            readers = torch.cat([self.gru(gates, block.mask), ids], dim=1)
        if self.config.shortcuts:
            readers = readers + masked_mean(clicks, block.mask)
        return self.dot(block.candidates, readers)


class Lstur(NeuralModel[LsturConfig]):
    name = "lstur"
    summary = "A GRU over the reader's clicks, with a long-term embedding of their id"
    config_type = LsturConfig
    network_type = LsturNetwork
    reads = ("title", "category", "subcategory")
    new_readers = "scored from their history, with an id embedding of zeros"
    presets: ClassVar[dict[str, Preset]] = {
        "paper": {**PAPER, "category_width": 100, "variant": "ini", "id_dropout": 0.5}
    }
