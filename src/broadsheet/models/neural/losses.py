"""Losses over rows of scores: a click's first, then its negatives', where `real` says so."""

import torch
from torch import Tensor


def softmax(scores: Tensor, real: Tensor) -> Tensor:
    return -scores.masked_fill(~real, -torch.inf).log_softmax(1)[:, 0].mean()


def bpr(scores: Tensor, real: Tensor) -> Tensor:
    gains = torch.nn.functional.logsigmoid(scores[:, :1] - scores[:, 1:]) * real[:, 1:]
    return -gains.sum() / real[:, 1:].sum()


LOSSES = {"softmax": softmax, "bpr": bpr}
