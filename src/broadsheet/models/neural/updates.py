"""From gradients to weights: Adam, the moving average, and the rows of readers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from broadsheet.devices import free_bytes
from broadsheet.errors import BroadsheetError
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.network import Network

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8  # Adam's


class Updates:
    """`growth` is how many times the batch has outgrown the one that the settings are for."""

    def __init__(self, network: Network[Any], growth: float = 1) -> None:
        config: NeuralConfig = network.config
        self._shared, tables = _weights_of(network)
        self.weights = [*self._shared, *tables]
        rate, decay = config.learning_rate * growth**0.5, config.weight_decay * growth**0.5
        # PyTorch's optimiser class would import its compiler, which takes seconds.
        settings: dict[str, Any] = {"beta1": _BETA_1, "beta2": _BETA_2, "eps": _EPSILON}
        self._adam: Callable[..., None] = partial(
            adamw,
            lr=rate,
            weight_decay=decay,
            fused=True,
            amsgrad=False,
            maximize=False,
            **settings,
        )
        self._momenta = [torch.zeros_like(weight) for weight in self._shared]
        self._squares = [torch.zeros_like(weight) for weight in self._shared]
        self._steps = [weight.new_zeros(()) for weight in self._shared]
        self._rows = [ReaderRows(table, rate, decay) for table in tables]
        self._averaging = config.averaging**growth
        self._average = [w.detach().clone() for w in self._shared if config.averaging]

    @torch.no_grad()
    def apply(self, step: int) -> None:
        """Use up the gradients of this step, which counts from 1."""
        used = [weight.grad is not None for weight in self._shared]
        weights, momenta, squares, steps = (
            list(compress(group, used))
            for group in (self._shared, self._momenta, self._squares, self._steps)
        )
        self._adam(weights, [weight.grad for weight in weights], momenta, squares, [], steps)
        for rows in self._rows:
            rows.apply(step)
        for weight in self.weights:
            weight.grad = None
        if self._average:
            # Early on the average is short, or the random start would linger in it.
            share = max(1 - self._averaging, 2 / (step + 1))
            torch._foreach_lerp_(self._average, self._shared, share)

    def swap_average(self) -> None:
        """Exchange the weights for their moving average, if there is one."""
        for weight, average in zip(self._shared, self._average, strict=bool(self._average)):
            weight.data, average.data = average.data, weight.data

    @contextmanager
    def averaged(self) -> Iterator[None]:
        self.swap_average()
        try:
            yield
        finally:
            self.swap_average()

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in self.dump().items():
            tensor.copy_(tensors[name])

    def dump(self) -> dict[str, Tensor]:
        """The weights too. The tensors are not copies."""
        groups = {
            "weight": self.weights,
            "average": self._average,
            "momenta": self._momenta,
            "steps": self._steps,
            "squares": [*self._squares, *(rows.squares for rows in self._rows)],
            "visited": [rows.visited for rows in self._rows],
        }
        return {
            f"{name}/{at}": tensor.detach()
            for name, group in groups.items()
            for at, tensor in enumerate(group)
        }


class ReaderRows:
    """Adam for a table of which a step touches few rows, at a cost in those rows alone.

    Momentum would spread a gradient over the next steps, in which that reader has no other. Here
    it is applied at once, which comes to the same and needs no table of momenta.
    """

    def __init__(self, table: Tensor, rate: float, decay: float) -> None:
        self._table, self._rate, self._decay = table, rate, decay
        self.squares = torch.zeros_like(table)
        self.visited = torch.zeros(len(table), dtype=torch.int64, device=table.device)

    @torch.no_grad()
    def apply(self, step: int) -> None:
        if self._table.grad is None:
            return
        sparse = self._table.grad.to_sparse(1).coalesce()
        rows, gradient = sparse.indices()[0], sparse.values()
        elapsed = (step - self.visited[rows]).view(-1, *[1] * (gradient.ndim - 1))
        squares = self.squares[rows] * _BETA_2**elapsed + (1 - _BETA_2) * gradient**2
        change = gradient / ((squares / (1 - _BETA_2**step)).sqrt() + _EPSILON)
        kept = self._table[rows] * (1 - self._rate * self._decay) ** elapsed
        self._table[rows] = kept - self._rate * change
        self.squares[rows], self.visited[rows] = squares, step


def check_room(network: Network[Any], device: torch.device) -> None:
    """Refuse a network whose weights cannot be held together with what training keeps of them."""
    config: NeuralConfig = network.config
    shared, tables = (sum(w.nbytes for w in weights) for weights in _weights_of(network))
    # Each has its best copy and its squares; a shared one also a gradient, momentum and average.
    needed, free = (5 + bool(config.averaging)) * shared + 3 * tables, free_bytes(device)
    if needed > free:
        sizes = [f"{name}={value}" for name, value in config if name.endswith(("width", "heads"))]
        if 3 * tables > needed / 2:
            sizes.append(f"max_steps, which bounds the {network.inputs.user_count - 1:,} readers")
        raise BroadsheetError(
            f"The weights and their optimiser need {needed / 1e9:.1f} GB, and {device} has "
            f"{free / 1e9:.1f} GB free. Lower one of these with --set: {', '.join(sizes)}."
        )


def _weights_of(network: Network[Any]) -> tuple[list[Tensor], list[Tensor]]:
    """Those that readers share, and the tables with a row per reader."""
    named = [pair for pair in network.named_parameters() if pair[1].requires_grad]
    return (
        [weight for name, weight in named if name not in network.per_user],
        [weight for name, weight in named if name in network.per_user],
    )
