"""Data-parallel training: each worker takes a share of a step's queries, and gradients are summed.

Every worker then makes the same update, so their weights never differ.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from broadsheet.arrays import Array
from broadsheet.executor import Team
from broadsheet.models.batch import Batch
from broadsheet.models.neural.lessons import Lesson
from broadsheet.models.neural.network import Network


def share_of(lesson: Lesson, team: Team) -> Lesson:
    if team.size == 1:
        return lesson
    batch, contests = lesson
    queries = np.arange(team.rank, len(batch), team.size)
    positions, _ = batch.candidates_of(queries)
    # The last entry renumbers padding.
    renumbered = np.full(len(batch.items) + 1, -1)
    renumbered[positions] = np.arange(len(positions))
    contests = renumbered[contests]
    return Lesson(batch[queries], contests[contests[:, 0] >= 0])


def add_up_gradients(network: Network[Any], team: Team) -> None:
    """A weight that no worker used keeps having no gradient, so that Adam leaves it alone."""
    if team.size == 1:
        return
    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    tables = [named.pop(name) for name in network.per_user if name in named]
    weights = list(named.values())
    used = torch.tensor([weight.grad is not None for weight in weights], device=network.device)
    own = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    # One message for all, as each costs a wait.
    team.add_up(flat := torch.cat([*(gradient.flatten() for gradient in own), used]))
    *sums, used = torch.split(flat, [*(weight.numel() for weight in weights), len(weights)])
    for weight, total, is_used in zip(weights, sums, used.tolist(), strict=True):
        if is_used:
            weight.grad = total.view_as(weight)
    for table in tables:
        if table.grad is None:
            table.grad = torch.zeros(table.shape, device=table.device, layout=torch.sparse_coo)
            table.grad.sparse_resize_and_clear_(table.shape, 1, table.ndim - 1)
        team.add_up(rows := table.grad.to_sparse(1))
        table.grad = rows


def scored_together(score: Callable[[Batch], Array], team: Team, batch: Batch) -> Array:
    if team.size == 1:
        return score(batch)
    scores, queries = np.zeros(len(batch.items), np.float32), np.arange(len(batch))
    if len(own := queries[team.rank :: team.size]):
        scores[batch.candidates_of(own)[0]] = score(batch[own])
    team.add_up(torch.from_numpy(scores))
    return scores
