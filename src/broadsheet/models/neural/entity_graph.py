"""Each entity's neighbours: from the data's triples, or else the entities that share an article."""

from collections import Counter, defaultdict
from itertools import permutations

import numpy as np
from torch import Tensor, nn

from broadsheet.arrays import Array, expect
from broadsheet.models.neural.convolution import vectors_of
from broadsheet.models.neural.encoders import Embedding
from broadsheet.models.neural.inputs import PAD, Inputs, Vocabulary
from broadsheet.models.training_data import TrainingData

# For each head, its tails and their relations' numbers.
Links = dict[str, dict[str, int]]


class EntityGraph(nn.Module):
    """Build it before anything else reads entities, as triples add to their vocabulary."""

    def __init__(self, inputs: Inputs, most: int) -> None:
        super().__init__()
        if inputs.data is not None:
            inputs.extras["graph"] = _graph(inputs, inputs.data, most)
        graph = inputs.extras["graph"]
        shape = len(inputs.vocabulary("entities")), most
        self.tails = expect(graph["tails"], "i4", *shape)
        self.relations = expect(graph["relations"], "i4", *shape)
        if min(self.tails.min(), self.relations.min()) < 0 or self.tails.max() >= len(self.tails):
            raise ValueError("the graph names an entity that does not exist")
        self.relation_count = int(self.relations.max()) + 1
        self.entities = Embedding(inputs, "entities")
        self.from_triples: bool = graph["from_triples"]

    def forward(self, entities: Array) -> tuple[Tensor, Tensor, Tensor]:
        """The entities' vectors, their neighbours', and the mask of those."""
        tails = self.tails[entities].astype(np.int64)
        mask = self.entities.tensor(tails != PAD)
        return vectors_of(self.entities, entities), vectors_of(self.entities, tails), mask

    def notes(self, name: str) -> list[str]:
        if self.from_triples or self.entities.is_empty:
            return []
        return [f"{name} found no triples, and took entities that share an article as neighbours."]


def _graph(inputs: Inputs, data: TrainingData, most: int) -> dict[str, Array | bool]:
    vocabulary = inputs.vocabulary("entities")
    links = _from_triples(data, most)
    if from_triples := bool(links):
        # A neighbour need not occur in any article.
        linked = (name for head, tails in links.items() for name in (head, *tails))
        names = list(dict.fromkeys([*vocabulary.names, *linked]))
        vocabulary = Vocabulary(names, vocabulary.width, vocabulary.start)
        inputs.vocabularies["entity"] = vocabulary
    else:
        links = _from_articles(data, vocabulary, inputs.config.entities, most)
    tails, relations = (np.zeros((len(vocabulary), most), np.int32) for _ in range(2))
    for head, found in links.items():
        at = vocabulary.numbers[head], slice(len(found))
        tails[at] = [vocabulary.numbers[tail] for tail in found]
        relations[at] = list(found.values())
    return {"tails": tails, "relations": relations, "from_triples": from_triples}


def _from_triples(data: TrainingData, most: int) -> Links:
    """The first triples that name each entity of an article. An inverse is its own relation."""
    named = {entity for article in data.catalog.articles for entity in article.entities}
    relations: dict[tuple[str, bool], int] = {}
    links: Links = defaultdict(dict)
    for head, relation, tail in data.knowledge.triples:
        for one, other, inverse in ((head, tail, False), (tail, head, True)):
            if one in named and len(links[one]) < most:
                number = relations.setdefault((relation, inverse), len(relations))
                links[one].setdefault(other, number)
    return links


def _from_articles(data: TrainingData, vocabulary: Vocabulary, limit: int, most: int) -> Links:
    """Those that share the most articles of the training log."""
    shared: dict[str, Counter[str]] = defaultdict(Counter)
    for row in np.flatnonzero(data.activity.touched_items(len(data.catalog))).tolist():
        names = dict.fromkeys(data.catalog.articles[row].entities[:limit])
        for one, other in permutations([n for n in names if n in vocabulary.numbers], 2):
            shared[one][other] += 1
    return {one: {name: 0 for name, _ in found.most_common(most)} for one, found in shared.items()}
