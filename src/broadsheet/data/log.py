"""A catalogue, its readers and what they did."""

from dataclasses import dataclass, field

from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.impressions import Impressions
from broadsheet.data.readers import Readers


@dataclass
class Knowledge:
    """Optional side files. Entities are named as in `Article.entities`."""

    entity_vectors: dict[str, Array] = field(default_factory=dict)
    relation_vectors: dict[str, Array] = field(default_factory=dict)
    triples: list[tuple[str, str, str]] = field(default_factory=list)  # head, relation, tail


class Log:
    catalog: Catalog
    readers: Readers
    impressions: Impressions
    knowledge: Knowledge
    like_from: float | None  # the rating from which a vote is a like, if there are ratings
    source: str  # where it came from, for messages
