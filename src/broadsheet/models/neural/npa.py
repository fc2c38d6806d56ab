"""NPA: the reader's id asks which words of an article matter, and which clicks."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import PAPER, BaselineConfig, BaselineNetwork, Preset, Text
from broadsheet.models.neural.convolution import WordCnn, softmax_pooled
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
        self.ids = self.reader_table(config.user_width)
        self.click_key = nn.Linear(config.width, config.hidden)
        self.click_query = nn.Linear(config.user_width, config.hidden)
        if config.encoder == "words":
            self.cnn = WordCnn(inputs, config.width)
            self.word_key = nn.Linear(config.width, config.hidden)
            self.word_query = nn.Linear(config.user_width, config.hidden)
        self.text = Text(config, inputs)

    def prepare(self) -> None:
        if self.config.encoder == "words":
            self.block_pairs = 2**17 if self.training else 2**12

    def articles(self, rows: Array) -> Tensor:
        """A sentence's vector; or for each word its vector, its key, and a 1 if it is real.

        Training caches nothing, so there it is only the row plus one, and spares all the padding.
        """
        if self.config.encoder == "pretrained":
            return self.text(rows)  # type: ignore[no-any-return]
        if self.training:
            return self.tensor(rows.astype(np.int64) + 1)
        words, keys, mask = self._words(rows)
        words = torch.cat([words, keys, words.new_ones(len(words), 1)], dim=1)
        return words.new_zeros(*mask.shape, words.shape[1]).index_put_((mask,), words)

    def forward(self, block: Block) -> Tensor:
        users = self.hidden_at_random(block.users, self.config.id_dropout)
        ids = nn.functional.embedding(users, self.ids, sparse=True)
        clicks, candidates = map(self.dropout, self._read(block, ids))
        logits = self.click_key(clicks).tanh() @ self.click_query(ids)[..., None]
        weights = masked_softmax(logits.mT, block.mask[:, None])
        return self.dot(candidates, (weights @ clicks)[:, 0])

    def _words(self, rows: Array) -> tuple[Tensor, Tensor, Tensor]:
        words, mask = self.cnn(rows)
        if self.text.parts:
            words = words + self.text(rows).repeat_interleave(mask.sum(1), dim=0)
        return words, self.word_key(words).tanh_(), mask

    def _read(self, block: Block, ids: Tensor) -> Sequence[Tensor]:
        """The clicks and the candidates, as this reader reads them."""
        parts = block.clicks, block.candidates
        if self.config.encoder == "pretrained":
            return parts
        queries = self.word_query(ids)
        if not self.training:
            return [self._read_cached(part, queries) for part in parts]
        rows, places = torch.unique(torch.cat(parts, dim=1), return_inverse=True)
        # Padding reads as row 0 of the catalogue; the block's mask discards it.
        words, keys, mask = self._words((rows - 1).clamp(min=0).cpu().numpy())
        real = mask[places]
        tokens = (mask.flatten().cumsum(0) - 1).view_as(mask)[places][real]
        logits = (keys @ queries.T)[tokens, real.nonzero()[:, 0]]
        read = softmax_pooled(words, logits, real.flatten(0, 1), tokens)
        return read.view(*places.shape, -1).tensor_split([block.mask.shape[1]], dim=1)

    def _read_cached(self, articles: Tensor, queries: Tensor) -> Tensor:
        logits = articles[..., self.width : -1].flatten(1, 2) @ queries[..., None]
        weights = masked_softmax(logits.view(articles.shape[:-1]), articles[..., -1] > 0)
        return (weights[:, :, None] @ articles[..., : self.width])[:, :, 0]


class Npa(NeuralModel[NpaConfig]):
    name = "npa"
    summary = "Attention over words and clicks, with queries made from the reader's id"
    config_type = NpaConfig
    network_type = NpaNetwork
    new_readers = "scored from their history, with one id embedding that they all share"
    presets: ClassVar[dict[str, Preset]] = {"paper": {**PAPER, "user_width": 50, "id_dropout": 0}}
