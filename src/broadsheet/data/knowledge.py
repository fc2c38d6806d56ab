"""What side files say about entities."""

from dataclasses import dataclass, field

from broadsheet.arrays import Array


@dataclass
class Knowledge:
    """Optional side files. Entities are named as in `Article.entities`."""

    entity_vectors: dict[str, Array] = field(default_factory=dict)
    relation_vectors: dict[str, Array] = field(default_factory=dict)
    triples: list[tuple[str, str, str]] = field(default_factory=list)  # head, relation, tail

    def __or__(self, later: "Knowledge") -> "Knowledge":
        return Knowledge(
            self.entity_vectors | later.entity_vectors,
            self.relation_vectors | later.relation_vectors,
            list(dict.fromkeys(self.triples + later.triples)),
        )
