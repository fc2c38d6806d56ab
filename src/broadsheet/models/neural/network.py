"""What an architecture is: a way to encode articles, and a way to score them for a history."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from broadsheet.arrays import Array
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.inputs import Inputs

Settings = TypeVar("Settings", bound=NeuralConfig)


@dataclass(frozen=True)
class Block:
    """`B` queries, padded with zeros to `N` clicks and `M` candidates. `N` is at least 1."""

    clicks: Tensor  # B x N x ..., from `as_click`; oldest first, padding behind
    mask: Tensor  # B x N; all false for an empty history
    candidates: Tensor  # B x M x ..., from `as_candidate`
    users: Tensor  # B; below `inputs.user_count`, and 0 for a reader whom training did not see


class Network(nn.Module, ABC, Generic[Settings]):
    """`articles`, `as_click` and `as_candidate` see one article at a time.

    They therefore run once per distinct article of a training step, and are cached in use.
    """

    # The most click-candidate pairs in one block on a CPU. A GPU takes `devices.shares` as many.
    block_pairs = 65_536
    # Tables with one row per reader, by name, so that a reader can be erased. A step updates only
    # the rows that it read, so look them up with `embedding(..., sparse=True)`.
    per_user: tuple[str, ...] = ()

    def __init__(self, config: Settings, inputs: Inputs) -> None:
        super().__init__()
        self.config, self.inputs = config, inputs
        self.notes: list[str] = []  # what the network had to do without

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def articles(self, rows: Array) -> Tensor:
        """Encode catalogue rows. The shape after the first axis must not vary."""

    @abstractmethod
    def forward(self, block: Block) -> Tensor:
        """`B x M` scores."""

    def as_click(self, articles: Tensor) -> Tensor:
        return articles

    def as_candidate(self, articles: Tensor) -> Tensor:
        return articles

    def prepare(self) -> None:
        """Called whenever the weights have changed, to derive anything from them."""

    def penalty(self) -> Tensor | float:
        """Added to a step's loss, after its blocks have been scored."""
        return 0.0
