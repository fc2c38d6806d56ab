"""NRMS: self-attention over a title's words, and again over a reader's clicks."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import PAPER, BaselineConfig, BaselineNetwork, Preset, Text
from broadsheet.models.neural.encoders import AttentiveEncoder
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.layers import SelfAttention
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block


class NrmsConfig(BaselineConfig):
    heads: int = Field(4, ge=1, le=64)
    """They share `width` equally."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width={self.width} must be a multiple of heads={self.heads}")
        return self


class NrmsNetwork(BaselineNetwork[NrmsConfig]):
    def __init__(self, config: NrmsConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        width, heads = config.width, (config.heads, config.width // config.heads)
        self.text = Text(config, inputs, lambda: AttentiveEncoder(inputs, "title", *heads))
        self.attention, self.over_clicks = SelfAttention(width, *heads), self.pooling()
        values = self.attention.project.weight[2 * width :]
        self.start_small(values)
        if not config.shortcuts:
            # A reader then starts among their clicks, not in a random rotation of them.
            torch.nn.init.eye_(values)

    def articles(self, rows: Array) -> Tensor:
        return self.dropout(self.text(rows))  # type: ignore[no-any-return]

    def as_click(self, articles: Tensor) -> Tensor:
        projected: Tensor = self.attention.project(articles)
        return torch.cat([projected, articles], dim=1) if self.config.shortcuts else projected

    def forward(self, block: Block) -> Tensor:
        if self.config.shortcuts:
            projected, own = block.clicks.split(3 * self.width, dim=-1)  # type: ignore[no-untyped-call]
            clicks = own + self.attention(projected, block.mask)
        else:
            clicks = self.attention(block.clicks, block.mask)
        return self.dot(block.candidates, self.over_clicks(clicks, block.mask))


class Nrms(NeuralModel[NrmsConfig]):
    name = "nrms"
    summary = "Self-attention over a title's words and over the reader's clicks"
    config_type = NrmsConfig
    network_type = NrmsNetwork
    presets: ClassVar[dict[str, Preset]] = {"paper": {**PAPER, "heads": 20}}
