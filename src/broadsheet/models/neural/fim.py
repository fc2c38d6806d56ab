"""FIM: no vector for the reader, but 3-D CNNs over word-by-word matches with each click."""

import math
from typing import ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import elu, max_pool3d, pad

from broadsheet.arrays import Array
from broadsheet.models.neural.baseline import (
    PAPER,
    BaselineConfig,
    BaselineNetwork,
    Preset,
    Text,
    masked_mean,
    newest,
)
from broadsheet.models.neural.encoders import Embedding
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block

_DILATIONS = (1, 2, 3)
_POOL = 3
_CELLS_PER_BLOCK = 2**19


class FimConfig(BaselineConfig):
    title_words: int = Field(6, ge=1, le=512)
    word_width: int = Field(16, ge=1, le=4096)
    filters: int = Field(16, ge=1, le=4096)
    """Of each dilated CNN over an article's tokens."""
    match_filters: tuple[PositiveInt, ...] = Field((8, 8), min_length=1, max_length=4)
    """Of each 3-D CNN."""
    matched: int = Field(18, ge=1, le=1000)
    """How many of the history's newest clicks are matched word by word."""
    epochs: int = Field(1, ge=1)


class FimNetwork(BaselineNetwork[FimConfig]):
    """An article is a vector, a mask of its tokens, and the tokens at each of four levels."""

    def __init__(self, config: FimConfig, inputs: Inputs) -> None:
        words = inputs.vocabulary("title").width
        super().__init__(config, inputs)
        self.text = Text(config, inputs, category=True)
        self.fields = nn.ModuleList(
            Embedding(inputs, field, words) for field in ("category", "subcategory", "title")
        )
        self.tokens = 2 + config.title_words
        if self.text.parts:
            self.as_token = nn.Linear(config.width, words)
            self.tokens += 1
        else:
            self.as_vector = nn.Linear(words, config.width, bias=False)
        self.widths = [words, *[config.filters] * len(_DILATIONS)]
        self.cnns = nn.ModuleList(nn.Linear(3 * w, config.filters) for w in self.widths[:-1])
        self.norms = nn.ModuleList(nn.LayerNorm(config.filters) for _ in _DILATIONS)
        channels = zip(
            (len(self.widths), *config.match_filters), config.match_filters, strict=False
        )
        self.matchers = nn.ModuleList(nn.Conv3d(*pair, 3, padding=1) for pair in channels)
        sides = min(config.matched, config.history), self.tokens, self.tokens
        shape = config.match_filters[-1], *(-(-n // _POOL ** len(self.matchers)) for n in sides)
        self.score = nn.Parameter(torch.randn(shape) / math.prod(shape) ** 0.5)
        self.start_small(self.score)
        self.block_pairs = max(_CELLS_PER_BLOCK // self.tokens**2, 1)
        self.note_missing("fim", category="categories")

    def articles(self, rows: Array) -> Tensor:
        parts = [field(rows) for field in self.fields]
        tokens, mask = (torch.cat(part, dim=1) for part in zip(*parts, strict=True))
        if self.text.parts:
            vector = self.text(rows)
            tokens = torch.cat([self.as_token(vector)[:, None], tokens], dim=1)
            mask = pad(mask, (1, 0), value=True)
        else:
            vector = self.as_vector(masked_mean(tokens, mask))
        levels = self.levels(self.dropout(tokens), mask)
        # Each side takes a root of the matches' scale.
        flat = [level.flatten(1) * level.shape[-1] ** -0.25 for level in levels]
        return torch.cat([self.dropout(vector), mask.to(vector.dtype), *flat], dim=1)

    def levels(self, tokens: Tensor, mask: Tensor) -> list[Tensor]:
        levels = [tokens]
        for by, cnn, norm in zip(_DILATIONS, self.cnns, self.norms, strict=True):
            padded = pad(levels[-1], (0, 0, by, by))
            windows = torch.cat([padded[:, : -2 * by], levels[-1], padded[:, 2 * by :]], dim=2)
            levels.append(norm(cnn(windows)).relu() * mask[..., None])
        return levels

    def forward(self, block: Block) -> Tensor:
        sizes = [self.width, self.tokens, *(self.tokens * width for width in self.widths)]
        vectors, *clicks = block.clicks.split(sizes, dim=-1)  # type: ignore[no-untyped-call]
        own, *candidates = block.candidates.split(sizes, dim=-1)  # type: ignore[no-untyped-call]
        clicks = [newest(part, block.mask, self.config.matched)[0] for part in clicks]
        readers = masked_mean(vectors, block.mask) * self.config.shortcuts
        return self._match(clicks, candidates) + self.dot(own, readers)

    def _match(self, clicks: list[Tensor], candidates: list[Tensor]) -> Tensor:
        """Each side is its tokens' mask, then their levels."""
        (queries, count, _), most = clicks[0].shape, candidates[0].shape[1]
        left, right = _used_tokens(clicks), _used_tokens(candidates)
        planes = [
            (a.flatten(1, 2) @ b.flatten(1, 2).mT).view(queries, count, -1, most, b.shape[2])
            for a, b in zip(left, right, strict=True)
        ]
        # Both become (query, candidate) x channel x click x click's token x candidate's token.
        real = planes[0].detach().permute(0, 3, 1, 2, 4).flatten(0, 1)[:, None] > 0
        cells = torch.stack([plane.permute(0, 3, 1, 2, 4) for plane in planes[1:]], dim=-1)
        cells = cells.flatten(0, 1).permute(0, 4, 1, 2, 3)
        for matcher in self.matchers:
            cells = matcher(cells).add_(torch.where(real, 0.0, -1e30))
            # Pooling first is the same, as ELU is monotonic, and leaves ELU a 27th of the cells.
            cells = max_pool3d(cells, _POOL, ceil_mode=True)
            real = cells[:, :1] > -1e29
            cells = elu(cells) * real
        weights = self.score[tuple(map(slice, cells.shape[1:]))]
        return (cells * weights).sum((1, 2, 3, 4)).view(queries, most)


def _used_tokens(parts: list[Tensor]) -> list[Tensor]:
    """Unflatten each part into tokens, less the places at the end that no article here fills."""
    mask = parts[0].detach().flatten(0, 1).any(0)
    used = max(int((mask * torch.arange(1, len(mask) + 1, device=mask.device)).max()), 1)
    return [part.unflatten(-1, (len(mask), -1))[:, :, :used] for part in parts]  # type: ignore[no-untyped-call]


class Fim(NeuralModel[FimConfig]):
    name = "fim"
    summary = "3-D CNNs over word-by-word matches between each click and the candidate"
    config_type = FimConfig
    network_type = FimNetwork
    reads = ("title", "category", "subcategory")
    presets: ClassVar[dict[str, Preset]] = {
        "paper": {**PAPER, "filters": 150, "match_filters": (32, 16), "matched": 50}
    }
