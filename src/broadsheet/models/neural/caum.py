"""CAUM (Qi et al., 2022), in an exact factorised form. `caum_direct` has the plain equations."""

from typing import Any, ClassVar, cast

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from broadsheet.arrays import Array
from broadsheet.models.base import BECAUSE_YOU_READ, BROAD_APPEAL, Contribution
from broadsheet.models.batch import Batch
from broadsheet.models.neural.caum_attention import CandidateAttention
from broadsheet.models.neural.config import PAPER_RECIPE, NeuralConfig
from broadsheet.models.neural.encoders import AttentiveEncoder, CategoryEncoder, SentenceEncoder
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.layers import masked_softmax
from broadsheet.models.neural.model import NeuralModel
from broadsheet.models.neural.network import Block, Network

_FLOATS_IN_CACHE = 1_000_000


class CaumConfig(NeuralConfig):
    heads: int = Field(2, ge=1, le=64)
    head_width: int = Field(32, ge=1, le=256)
    """Articles, filters and readers are `heads` times this wide."""
    attention_layers: tuple[PositiveInt, ...] = Field((32,), min_length=1)
    """The hidden widths of Candi-Att's MLP."""
    match_attention: bool = True
    """Add a learned multiple of each click's match with the candidate to that MLP's output."""
    start_as_similarity: bool = True
    """Start from weights under which the score is the mean dot product with the history."""
    candidate_self_attention: bool = True
    candidate_cnn: bool = True
    candidate_attention: bool = True


class CaumNetwork(Network[CaumConfig]):
    def __init__(self, config: CaumConfig, inputs: Inputs) -> None:
        super().__init__(config, inputs)
        heads, head_width = config.heads, config.head_width
        self.width = width = heads * head_width
        self.parts = nn.ModuleList()
        if config.encoder == "words":
            self.parts.append(AttentiveEncoder(inputs, "title", heads, head_width))
        # With `words`, the fixed vectors are the catalogue's own, and only give a good start.
        if fixed := config.encoder == "pretrained" or config.start_as_similarity:
            self.parts.append(SentenceEncoder(inputs, width, 2.5, category=True))
        if inputs.vocabulary("entities").names:
            self.parts.append(AttentiveEncoder(inputs, "entities", heads, head_width))
        else:
            self.notes.append("caum found no entities, and read articles without them.")
        self.parts.append(CategoryEncoder(inputs, "category", width, 0 if fixed else 0.1))
        self.dropout = nn.Dropout(config.dropout)

        def matrix(columns: int, rows: int = width) -> nn.Parameter:
            return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))

        first, *others = config.attention_layers
        self.Qu, self.Qc, self.Wr, self.Wo = (matrix(width) for _ in range(4))
        self.Wc = matrix(4 * width)  # the previous, own and next click, and the candidate
        self.Pm = matrix(2 * width)  # the CNN's output, and the self-attention's
        self.W1 = matrix(2 * width, first)  # the merged click, and the candidate
        self.bc, self.b1 = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(first))
        widths = zip(config.attention_layers, others, strict=False)
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        self.w_out = matrix(config.attention_layers[-1], 1)
        self.match_weight = nn.Parameter(torch.full((), 0.1))
        if config.start_as_similarity:
            for weight in (self.Wc, self.Pm, self.w_out):
                weight.data *= 0.1
            self.Wc.data[:, width : 2 * width] = self.Pm.data[:, :width] = torch.eye(width)
            # The encoder leaves its last axis free, and this lets it learn each article's appeal.
            self.bc.data[-1] = 2.0
        self.block_pairs = 2**23 // width

    def articles(self, rows: Array) -> Tensor:
        return self.dropout(sum(part(rows) for part in self.parts))  # type: ignore[no-any-return]

    def prepare(self) -> None:
        width = self.width
        # tanh(x) is 2 sigmoid(2x) - 1, and a sigmoid takes a third of the time. The constants
        # go into the weights on either side, or vanish in the softmax.
        self._from_cnn, self._from_attention = (2 * self.W1[:, :width] @ self.Pm).chunk(2, dim=1)
        layers = cast("list[nn.Linear]", self.hidden)
        self._layers = [(4 * one.weight, 2 * (one.bias - one.weight.sum(1))) for one in layers]
        self._from_attention = self._from_attention.contiguous()
        scaled = self.Qu * self.config.head_width**-0.5
        taps = self.Wc[:, : 3 * width].chunk(3, dim=1)
        self._per_click = torch.cat([scaled, self.Wr, self.Wo, *taps])

    def as_click(self, articles: Tensor) -> Tensor:
        """Query, key, value, and the three taps of the CNN."""
        return linear(articles, self._per_click)

    def as_candidate(self, articles: Tensor) -> Tensor:
        """Query; the two halves of `n' Pm`; the MLP's first input; the article's own score."""
        config, width = self.config, self.width
        query = (
            linear(articles, self.Qc) * config.head_width**-0.5 * config.candidate_self_attention
        )
        tap = linear(articles, self.Wc[:, 3 * width :]) * config.candidate_cnn + self.bc
        merged = articles @ self.Pm
        hidden = linear(tap, self._from_cnn, 2 * self.b1)
        hidden = hidden + 2 * linear(articles, self.W1[:, width:]) * config.candidate_attention
        own = (merged[:, :width] * tap).sum(1, keepdim=True)
        return torch.cat([query, merged, hidden, own], dim=1)

    def forward(self, block: Block) -> Tensor:
        return block.candidates[..., -1] + self.click_shares(block).sum(-1)

    def click_shares(self, block: Block) -> Tensor:
        """`B x M x N`: what each click adds to the article's own score."""
        width, mask = self.width, block.mask
        queries, keys, values, before, own, after = block.clicks.chunk(6, dim=-1)
        local = pad(before, (0, 0, 1, -1)) + own + pad(after, (0, 0, -1, 1))
        local_hidden = linear(local, self._from_cnn)[:, None]
        attend = CandidateAttention(queries, keys, values, mask, self.config.heads)
        shares = []
        step = max(_FLOATS_IN_CACHE // (width * mask.numel()), 16)
        for part in block.candidates.split(step, dim=1) if mask.is_cpu else [block.candidates]:  # type: ignore[no-untyped-call]
            query, to_local, to_context, hidden = part[..., :-1].tensor_split(
                [width, 2 * width, 3 * width], dim=-1
            )
            context = attend(query)  # B x width x M x N
            to_context, hidden = to_context.to(context.dtype), hidden.to(context.dtype)
            match = to_local @ local.mT + (to_context.mT[..., None] * context).sum(1)
            hidden = (hidden[:, :, None] + local_hidden).flatten(1, 2)
            weights = self._from_attention.T.to(context.dtype).expand(len(mask), -1, -1)
            hidden = hidden.baddbmm_(context.flatten(2).mT, weights).sigmoid_()
            for layer in self._layers:
                hidden = linear(hidden, *layer).sigmoid_()
            logits = 2 * (hidden @ self.w_out[0]).view_as(match)
            if self.config.match_attention and self.config.candidate_attention:
                logits = logits + self.match_weight * match
            shares.append(masked_softmax(logits, mask[:, None]) * match)
        return torch.cat(shares, dim=1)


class Caum(NeuralModel[CaumConfig]):
    name = "caum"
    summary = "Candidate-aware self-attention, CNN and attention over the reader's clicks"
    config_type = CaumConfig
    network_type = CaumNetwork
    reads = ("title", "abstract", "entities", "category")
    new_readers = "scored from their history; without one, by each article's own appeal"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            **PAPER_RECIPE,
            "heads": 20,
            "head_width": 20,
            "attention_layers": (400, 256),
            "match_attention": False,
            "start_as_similarity": False,
            "loss": "bpr",
            "negatives": 1,
            "learning_rate": 5e-5,
            "patience": 3,
        }
    }
    network: CaumNetwork

    def explain(self, query: Batch) -> list[list[Contribution]]:
        with self.scorer.running():
            block, clicks = self.scorer.block(query)
            shares, own = self.network.click_shares(block)[0], block.candidates[0, :, -1]
        rows = clicks.tolist()
        return [
            [
                Contribution(BROAD_APPEAL, alone, baseline=True),
                *(
                    Contribution(BECAUSE_YOU_READ, v, row)
                    for v, row in zip(by_click, rows, strict=False)
                ),
            ]
            for alone, by_click in zip(own.tolist(), shares.tolist(), strict=True)
        ]
