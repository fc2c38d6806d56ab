"""DKN: CNNs over words, entities and their neighbours; clicks weighted by the candidate."""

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
    PairMlp,
    Preset,
    Text,
    masked_mean,
)
from broadsheet.models.neural.convolution import Convolution, max_pooled, vectors_of
from broadsheet.models.neural.encoders import Embedding
from broadsheet.models.neural.entity_graph import EntityGraph
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.lookup import distinct, take
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block


class DknConfig(BaselineConfig):
    neighbours: int = Field(10, ge=1, le=1000)
    """Graph neighbours per entity."""


class DknNetwork(BaselineNetwork[DknConfig]):
    def __init__(self, config: DknConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        self.graph = EntityGraph(inputs, config.neighbours)
        channels = 2 * self.graph.entities.width
        if config.encoder == "words":
            self.words = Embedding(inputs, "title")
            channels += self.words.width
        self.text = Text(config, inputs)
        self.transform = nn.Linear(self.graph.entities.width, self.graph.entities.width, bias=False)
        self.cnn = Convolution(channels, config.width, config.dropout, windows=(2, 3, 4))
        self.attention, self.score = (PairMlp(config.width, config.hidden) for _ in range(2))
        self.start_small(*self.cnn.parameters(), self.score.out.weight)
        self.note_missing("dkn", entities="entities")
        self.notes += self.graph.notes("dkn")

    def articles(self, rows: Array) -> Tensor:
        """A token is a word's number in the high bits, and an entity's in the low."""
        tokens = self.inputs.numbers("entities", rows)
        if self.config.encoder == "words":
            words = self.inputs.numbers("title", rows)
            extra = words.shape[1] - tokens.shape[1]
            words = np.pad(words, [(0, 0), (0, max(-extra, 0))])
            tokens = words << 32 | np.pad(tokens, [(0, 0), (0, max(extra, 0))])
        articles = max_pooled(*self.cnn(tokens, self._channels)) + self.text(rows)
        return self.dropout(articles)  # type: ignore[no-any-return]

    def as_click(self, articles: Tensor) -> Tensor:
        return torch.cat([articles, self.attention.left(articles)], dim=1)

    def as_candidate(self, articles: Tensor) -> Tensor:
        return torch.cat([articles, self.attention.right(articles)], dim=1)

    def forward(self, block: Block) -> Tensor:
        clicks, keys = block.clicks.tensor_split([self.width], dim=-1)
        candidates, queries = block.candidates.tensor_split([self.width], dim=-1)
        readers = self.attention.weights(keys, block.mask, queries) @ clicks
        scores: Tensor = self.score(readers, candidates)
        return scores + self.dot(candidates, readers) if self.config.shortcuts else scores

    def _channels(self, tokens: Array) -> Tensor:
        entities, places = distinct(tokens & 0xFFFFFFFF)
        own, around, mask = self.graph(entities)
        both = self.transform(torch.stack([own, masked_mean(around, mask)], dim=1)).tanh()
        channels = take(both.flatten(1), places)
        if self.config.encoder == "words":
            return torch.cat([vectors_of(self.words, tokens >> 32), channels], dim=1)
        return channels


class Dkn(NeuralModel[DknConfig]):
    name = "dkn"
    summary = "CNNs over words and entities; clicks weighted by their match with the candidate"
    config_type = DknConfig
    network_type = DknNetwork
    reads = ("title", "entities", "triples")
    presets: ClassVar[dict[str, Preset]] = {"paper": {**PAPER, "width": 300, "neighbours": 20}}
