"""GNewsRec: long-term interests from a graph of clicks and topics, short-term ones from a GRU."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import (
    PAPER,
    BaselineConfig,
    BaselineNetwork,
    PairMlp,
    Preset,
    Recurrence,
    Text,
    masked_mean,
    newest,
)
from broadsheet.models.neural.click_graph import ClickGraph
from broadsheet.models.neural.convolution import Convolution, WordCnn, max_pooled, vectors_of
from broadsheet.models.neural.encoders import Embedding
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.lookup import distinct
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block


class GnewsrecConfig(BaselineConfig):
    topics: int = Field(20, ge=1, le=1000)
    """LDA topics in the graph."""
    neighbours: int = Field(10, ge=1, le=1000)
    """Articles per reader in the graph, and readers per article."""
    node_width: int = Field(16, ge=1, le=4096)
    """Of a reader's or a topic's embedding."""
    recent: int = Field(10, ge=1, le=1000)
    """Clicks that make up the short term."""
    edge_dropout: float = Field(0.9, ge=0, le=1)
    """How often training takes an article for a new one, which has its topic but no readers."""


class GnewsrecNetwork(BaselineNetwork[GnewsrecConfig]):
    """A neighbour's message is its embedding, for the first hop, and then that with its own
    neighbours' text, for the second."""

    per_user = ("ids", "graph.read")

    def __init__(self, config: GnewsrecConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        width, nodes = config.width, config.node_width
        if config.encoder == "words":
            self.title, self.from_title = WordCnn(inputs, width), nn.Linear(width, width)
        self.text = Text(config, inputs)
        self.entities = Embedding(inputs, "entities")
        self.types = Embedding(inputs, "entity_types", self.entities.width)
        self.entity_cnn = Convolution(2 * self.entities.width, width, config.dropout)
        self.from_entities = nn.Linear(width, width, bias=False)
        self.graph = ClickGraph(inputs, config.topics, config.neighbours)
        self.ids = self.reader_table(nodes)
        self.topics = nn.Parameter(torch.randn(config.topics, nodes) * 0.1)
        self.from_texts = nn.Linear(self.graph.topic_texts.shape[1], nodes)
        self.first_hop, self.second_hop = (nn.Linear(nodes, width, bias=False) for _ in range(2))
        self.gru, self.join = Recurrence(width, width), nn.Linear(3 * width, width)
        self.attention, self.score = (PairMlp(width, config.hidden) for _ in range(2))
        self.start_small(*self.join.parameters(), self.second_hop.weight, self.score.out.weight)
        self.note_missing("gnewsrec", entities="entities")

    def articles(self, rows: Array) -> Tensor:
        """The text's vector, the sum of the neighbours' messages, and the readers' numbers."""
        readers = self.graph.readers(rows)
        if self.training:
            # Its readers betray how popular an article will be, and a new one has none yet.
            readers = readers * (torch.rand(len(rows), 1).numpy() >= self.config.edge_dropout)
        users, places = distinct(readers)
        topics = self._messages(self.topics, self.graph.topic_texts)
        total = embedding(self.graph.topics(rows), topics) + embedding_bag(
            self.tensor(places), self._from_readers(self.tensor(users)), mode="sum"
        )
        return torch.cat([self._text(rows), total, self.tensor(readers).to(total.dtype)], dim=1)

    def as_click(self, articles: Tensor) -> Tensor:
        """After one hop, which makes two from the reader; and what the short term reads."""
        text, total, readers = self._parts(articles)
        near = total[:, : self.config.node_width] / (1 + (readers > 0).sum(1, keepdim=True))
        short = [text, self.attention.left(text), self.gru.gates(text)]
        return torch.cat([text + self.first_hop(near).tanh(), *short], dim=1)

    def forward(self, block: Block) -> Tensor:
        config, width = self.config, self.width
        text, total, readers = self._parts(block.candidates)
        # In training, an edge between this reader and this candidate would be the label itself.
        own = ((readers == block.users[:, None, None]) & (readers > 0)).any(-1, keepdim=True)
        total = total - own * self._from_readers(block.users)[:, None]
        count = 1 + (readers > 0).sum(-1, keepdim=True) - own.long()
        near, far = (total / count).chunk(2, dim=-1)
        candidates = text + self.first_hop(near).tanh() + self.second_hop(far).tanh()

        hopped, short = block.clicks.split([width, 4 * width + config.hidden], dim=-1)  # type: ignore[no-untyped-call]
        short, mask = newest(short, block.mask, config.recent)
        clicks, keys, gates = short.split([width, config.hidden, 3 * width], dim=-1)  # type: ignore[no-untyped-call]
        attended = self.attention.weights(keys, mask, self.attention.right(text)) @ clicks
        long_term = masked_mean(hopped, block.mask)
        both = torch.cat([long_term, self.gru(gates, mask)], dim=1)[:, None]
        interests = self.join(torch.cat([both.expand(-1, text.shape[1], -1), attended], dim=-1))
        scores: Tensor = self.score(interests, candidates)
        if config.shortcuts:
            return scores + self.dot(candidates, interests + long_term[:, None])
        return scores

    def _parts(self, articles: Tensor) -> tuple[Tensor, ...]:
        return articles.tensor_split([self.width, -self.config.neighbours], dim=-1)

    def _messages(self, nodes: Tensor, texts: Tensor) -> Tensor:
        return torch.cat([nodes, (nodes + self.from_texts(texts)).tanh()], dim=1)

    def _from_readers(self, users: Tensor) -> Tensor:
        ids = embedding(users, self.ids, sparse=True)
        messages = self._messages(ids, self.graph.reader_texts(users))
        return messages * (users > 0)[:, None]

    def _text(self, rows: Array) -> Tensor:
        title = self.text(rows)
        if self.config.encoder == "words":
            title = title + self.from_title(max_pooled(*self.title(rows)))
        numbers = self.inputs.numbers
        pairs = numbers("entities", rows) << 32 | numbers("entity_types", rows)
        entities = max_pooled(*self.entity_cnn(pairs, self._pairs))
        return self.dropout(title + self.from_entities(entities))  # type: ignore[no-any-return]

    def _pairs(self, pairs: Array) -> Tensor:
        parts = vectors_of(self.entities, pairs >> 32), vectors_of(self.types, pairs & 0xFFFFFFFF)
        return torch.cat(parts, dim=1)


class Gnewsrec(NeuralModel[GnewsrecConfig]):
    name = "gnewsrec"
    summary = "A graph of readers, articles and topics, with attention and a GRU over late clicks"
    config_type = GnewsrecConfig
    network_type = GnewsrecNetwork
    reads = ("title", "abstract", "entities", "entity_types")
    new_items = "scored from their text, and joined to the graph by their topic"
    presets: ClassVar[dict[str, Preset]] = {
        "paper": {
            **PAPER,
            "width": 128,
            "node_width": 128,
            "topics": 20,
            "neighbours": 30,
            "recent": 10,
            "edge_dropout": 0,
        }
    }
    network: GnewsrecNetwork

    def forget(self, user: int) -> None:
        """Their edges go too, and with those what the cached articles had from them."""
        super().forget(user)
        self.network.graph.reindex()
        self._scorer = None
