"""NAML: attention over an article's views, which are its title, abstract and two categories."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import (
    PAPER,
    BaselineConfig,
    BaselineNetwork,
    Preset,
    Text,
    pooled_by_logit,
    with_logit,
)
from broadsheet.models.neural.convolution import WordCnn, attention_pooled
from broadsheet.models.neural.encoders import Embedding
from broadsheet.models.neural.inputs import PAD, UNKNOWN, Inputs
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block

_TEXTS, _CATEGORIES = ("title", "abstract"), ("category", "subcategory")


class NamlConfig(BaselineConfig):
    category_width: int = Field(32, ge=1, le=4096)
    """Of a category's embedding, before it is widened."""


class NamlNetwork(BaselineNetwork[NamlConfig]):
    def __init__(self, config: NamlConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        if config.encoder == "words":
            self.cnn = WordCnn(inputs, config.width, _TEXTS)
            self.over_title, self.over_abstract = self.pooling(), self.pooling()
        self.text = Text(config, inputs, category=True)
        self.categories = nn.ModuleList(
            Embedding(inputs, field, config.category_width) for field in _CATEGORIES
        )
        self.widen = nn.ModuleList(
            nn.Linear(config.category_width, config.width) for _ in _CATEGORIES
        )
        self.over_views, self.over_clicks = self.pooling(), self.pooling()
        self.note_missing(
            "naml", abstract="abstracts", category="categories", subcategory="subcategories"
        )

    def articles(self, rows: Array) -> Tensor:
        views, present = [], []
        if self.config.encoder == "words":
            fields = zip(_TEXTS, (self.over_title, self.over_abstract), strict=True)
            views = [attention_pooled(pooling, *self.cnn(rows, field)) for field, pooling in fields]
            present = [self.inputs.numbers(field, rows)[:, 0] != PAD for field in _TEXTS]
        if self.text.parts:
            # Longer than usual, as pooling will share its weight out among the views.
            views.append(self.text(rows) * (len(views) + 1 + len(_CATEGORIES)))
            present.append(np.ones(len(rows), bool))
        for field, table, widen in zip(_CATEGORIES, self.categories, self.widen, strict=True):
            views.append(widen(table(rows)[0][:, 0]).relu())
            present.append(self.inputs.numbers(field, rows)[:, 0] > UNKNOWN)
        mask = self.tensor(np.stack(present, axis=1))
        return self.dropout(self.over_views(torch.stack(views, dim=1), mask))  # type: ignore[no-any-return]

    def as_click(self, articles: Tensor) -> Tensor:
        return with_logit(self.over_clicks, articles)

    def forward(self, block: Block) -> Tensor:
        return self.dot(block.candidates, pooled_by_logit(block.clicks, block.mask))


class Naml(NeuralModel[NamlConfig]):
    name = "naml"
    summary = "Attention over an article's title, abstract and categories, and over clicks"
    config_type = NamlConfig
    network_type = NamlNetwork
    reads = (*_TEXTS, *_CATEGORIES)
    presets: ClassVar[dict[str, Preset]] = {"paper": {**PAPER, "category_width": 100}}
