"""Stopping a network's constructor before it allocates far more than its saved weights."""

import math
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_SPARE = 2**22  # for buffers that are not saved


class Allowance(TorchFunctionMode):
    """The sizes come from a model's manifest, which a stranger may have written."""

    def __init__(self, saved_numbers: int) -> None:
        self._left = 4 * saved_numbers + _SPARE

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func in _FACTORIES:
            size = (kwargs or {}).get("size", args)
            self._left -= math.prod(size[0] if size and not isinstance(size[0], int) else size)
            if self._left < 0:
                raise ValueError("its settings describe a larger network than its weights")
        return func(*args, **(kwargs or {}))
