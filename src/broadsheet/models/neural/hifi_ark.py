"""HiFi-Ark: a reader is a few archives, kept apart, over which the candidate attends."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import PAPER, BaselineConfig, BaselineNetwork, Preset, Text
from broadsheet.models.neural.convolution import CnnEncoder
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.layers import SelfAttention, masked_softmax
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block


class HifiArkConfig(BaselineConfig):
    filters: int = Field(128, ge=1, le=4096)
    """Of the CNN over words."""
    archives: int = Field(5, ge=1, le=100)
    """Vectors per reader."""
    orthogonality: float = Field(0.1, ge=0)
    """The weight of the term that keeps the archives' pooling heads apart."""


class HifiArkNetwork(BaselineNetwork[HifiArkConfig]):
    def __init__(self, config: HifiArkConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        width, filters = config.width, config.filters
        self.text = Text(
            config,
            inputs,
            lambda: nn.Sequential(
                CnnEncoder(inputs, filters, config.hidden), nn.Linear(filters, width)
            ),
        )
        self.attention = SelfAttention(width, 1, width)
        self.heads = nn.Linear(width, config.archives, bias=False)
        self.start_small(self.attention.project.weight[2 * width :])

    def articles(self, rows: Array) -> Tensor:
        return self.dropout(self.text(rows))  # type: ignore[no-any-return]

    def as_click(self, articles: Tensor) -> Tensor:
        return torch.cat([articles, self.attention.project(articles)], dim=1)

    def forward(self, block: Block) -> Tensor:
        clicks, projected = block.clicks.split([self.width, 3 * self.width], dim=-1)  # type: ignore[no-untyped-call]
        clicks = clicks + self.attention(projected, block.mask)
        archives = masked_softmax(self.heads(clicks).mT, block.mask[:, None]) @ clicks
        matches = block.candidates @ archives.mT
        return (matches.softmax(-1) * matches).sum(-1) + (block.candidates * self.appeal).sum(-1)  # type: ignore[no-any-return]

    def penalty(self) -> Tensor:
        overlaps = self.heads.weight @ self.heads.weight.T
        return self.config.orthogonality * (overlaps - overlaps.diag().diag()).norm()  # type: ignore[no-any-return]


class HifiArk(NeuralModel[HifiArkConfig]):
    name = "hifi-ark"
    summary = "Several archives of the reader's clicks, over which the candidate attends"
    config_type = HifiArkConfig
    network_type = HifiArkNetwork
    presets: ClassVar[dict[str, Preset]] = {
        "paper": {**PAPER, "width": 200, "filters": 400, "archives": 5, "orthogonality": 0.1}
    }
