"""KRED: a fixed document vector, refined by the article's entities and their neighbours."""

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
    pooled_by_logit,
    with_logit,
)
from broadsheet.models.neural.encoders import Embedding, SentenceEncoder
from broadsheet.models.neural.entity_graph import EntityGraph
from broadsheet.models.neural.inputs import PAD, Inputs
from broadsheet.models.neural.layers import masked_softmax
from broadsheet.models.neural.lookup import distinct
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block

_FREQUENCY_BANDS = 32


class KredConfig(BaselineConfig):
    neighbours: int = Field(10, ge=1, le=1000)
    """Graph neighbours per entity."""


class KredNetwork(BaselineNetwork[KredConfig]):
    def __init__(self, config: KredConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        self.graph = EntityGraph(inputs, config.neighbours)
        width, hidden, entity_width = config.width, config.hidden, self.graph.entities.width
        self.document = SentenceEncoder(inputs, width)
        self.relations = nn.Embedding(self.graph.relation_count, hidden)
        self.neighbour_match = PairMlp(entity_width, hidden)
        self.merge = nn.Linear(2 * entity_width, entity_width)
        self.types = Embedding(inputs, "entity_types", entity_width)
        self.frequencies = nn.Parameter(torch.zeros(_FREQUENCY_BANDS, entity_width))
        self.positions = nn.Parameter(torch.zeros(config.entities, entity_width))
        self.ask = nn.Linear(width, entity_width)
        self.entity_match = PairMlp(entity_width, hidden)
        self.refine = nn.Linear(width + entity_width, width)
        self.over_clicks, self.score = self.pooling(), PairMlp(width, hidden)
        self.start_small(*self.refine.parameters(), self.score.out.weight)
        self.note_missing("kred", entities="entities")
        self.notes += self.graph.notes("kred")

    def articles(self, rows: Array) -> Tensor:
        document = self.document(rows)
        joined = torch.cat([document, self._entities(rows, document)], dim=1)
        refined = self.refine(joined).tanh()
        return self.dropout(document + refined if self.config.shortcuts else refined)  # type: ignore[no-any-return]

    def as_click(self, articles: Tensor) -> Tensor:
        return with_logit(self.over_clicks, articles)

    def forward(self, block: Block) -> Tensor:
        readers = pooled_by_logit(block.clicks, block.mask)
        scores: Tensor = self.score(readers[:, None], block.candidates)
        return scores + self.dot(block.candidates, readers) if self.config.shortcuts else scores

    def _entities(self, rows: Array, document: Tensor) -> Tensor:
        numbers = self.inputs.numbers("entities", rows)
        most = max(1, int((numbers != PAD).sum(axis=1).max()))
        numbers = numbers[:, :most]
        used, places = distinct(numbers)
        entities = nn.functional.embedding(self.tensor(places), self._in_their_graph(used))
        # Entities are numbered from the most frequent, so a number's size tells the frequency.
        bands = np.frexp(numbers)[1].astype(np.int64)
        entities = entities + nn.functional.embedding(self.tensor(bands), self.frequencies)
        entities = entities + self.positions[:most] + self.types(rows)[0][:, :most]
        logits = self.entity_match(entities, self.ask(document)[:, None])
        return (masked_softmax(logits, self.tensor(numbers != PAD))[:, None] @ entities)[:, 0]  # type: ignore[no-any-return]

    def _in_their_graph(self, entities: Array) -> Tensor:
        heads, tails, mask = self.graph(entities)
        match = self.neighbour_match
        relations = self.relations(self.tensor(self.graph.relations[entities].astype(np.int64)))
        logits = match.finish(match.left(heads)[:, None] + relations, match.right(tails))
        around = (masked_softmax(logits, mask)[:, None] @ tails)[:, 0]
        return self.merge(torch.cat([heads, around], dim=1)).relu()  # type: ignore[no-any-return]


class Kred(NeuralModel[KredConfig]):
    name = "kred"
    summary = "A fixed document vector, refined by entities and their neighbours in a graph"
    config_type = KredConfig
    network_type = KredNetwork
    reads = ("title", "abstract", "entities", "entity_types", "triples")
    presets: ClassVar[dict[str, Preset]] = {
        "paper": {**PAPER, "encoder": "pretrained", "entities": 20, "neighbours": 20}
    }
