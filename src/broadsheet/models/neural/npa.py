"""NPA: the reader's id asks which words of an article matter, and which clicks."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import PAPER, BaselineConfig, BaselineNetwork, Preset, Text
from broadsheet.models.neural.convolution import WordCnn
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.layers import masked_softmax
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block


class NpaConfig(BaselineConfig):
    user_width: int = Field(16, ge=1, le=4096)
    """Of a reader's id embedding."""
    id_dropout: float = Field(0.5, ge=0, le=1)
    """How often training takes a reader for a stranger, which trains the strangers' embedding."""


class NpaNetwork(BaselineNetwork[NpaConfig]):
    per_user = ("ids",)

    def __init__(self, config: NpaConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        self.ids = nn.Parameter(torch.zeros(inputs.user_count, config.user_width))
        self.click_key = nn.Linear(config.width, config.hidden)
        self.click_query = nn.Linear(config.user_width, config.hidden)
        if config.encoder == "words":
            self.cnn = WordCnn(inputs, config.width)
            self.word_key = nn.Linear(config.width, config.hidden)
            self.word_query = nn.Linear(config.user_width, config.hidden)
            self.block_pairs = 8192
        self.text = Text(config, inputs)

    def articles(self, rows: Array) -> Tensor:
        """A sentence's vector; or for each word its vector, its key, and a 1 if it is real."""
        if self.config.encoder == "pretrained":
            return self.text(rows)  # type: ignore[no-any-return]
        words, mask = self.cnn(rows)
        if self.text.parts:
            words = words + self.text(rows).repeat_interleave(mask.sum(1), dim=0)
        words = torch.cat([words, self.word_key(words).tanh(), words.new_ones(len(words), 1)], 1)
        return words.new_zeros(*mask.shape, words.shape[1]).index_put_((mask,), words)  # type: ignore[no-any-return]

    def forward(self, block: Block) -> Tensor:
        users = block.users
        if self.training:
            users = users * (torch.rand(len(users), device=users.device) >= self.config.id_dropout)
        ids = self.ids.index_select(0, users)
        clicks, candidates = (self._read(part, ids) for part in (block.clicks, block.candidates))
        logits = self.click_key(clicks).tanh() @ self.click_query(ids)[..., None]
        weights = masked_softmax(logits.mT, block.mask[:, None])
        return self.dot(candidates, (weights @ clicks)[:, 0])

    def _read(self, articles: Tensor, ids: Tensor) -> Tensor:
        if self.config.encoder == "words":
            words, keys, real = articles.split([self.width, self.config.hidden, 1], dim=-1)  # type: ignore[no-untyped-call]
            logits = (keys.flatten(1, 2) @ self.word_query(ids)[..., None]).view_as(real)
            articles = (masked_softmax(logits.mT, real.mT > 0) @ words)[:, :, 0]
        return self.dropout(articles)  # type: ignore[no-any-return]


class Npa(NeuralModel[NpaConfig]):
    name = "npa"
    summary = "Attention over words and clicks, with queries made from the reader's id"
    config_type = NpaConfig
    network_type = NpaNetwork
    new_readers = "scored from their history, with one id embedding that they all share"
    presets: ClassVar[dict[str, Preset]] = {"paper": {**PAPER, "user_width": 50, "id_dropout": 0}}
