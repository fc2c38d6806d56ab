"""Where PyTorch computes, and how precisely. Import it only where torch is needed anyway."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from broadsheet import memory
from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError

# Sizes are set for a CPU's cache, and a GPU takes that much again for each of these.
_GPU_BYTES_PER_SHARE = 5 * 2**29
# cuDNN's attention is left out: it builds a plan for each new shape, and ours keep changing.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def device_of(name: str) -> torch.device:
    """`auto` is `$BROADSHEET_DEVICE` if that is set, or else a GPU if there is one."""
    setting = "device"
    if name == "auto":
        setting, name = "BROADSHEET_DEVICE", os.environ.get("BROADSHEET_DEVICE") or "auto"
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        if torch.device(name).type not in ("cpu", "cuda"):
            raise RuntimeError("only cpu and cuda are supported")
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise BroadsheetError(f"{setting}={name!r} cannot be used: {cause}. Try cpu.") from None


def is_mixed(device: torch.device, precision: str, *, where_fast: bool) -> bool:
    """`auto` is `$BROADSHEET_PRECISION` if that is set, or else `where_fast` on a recent GPU."""
    if precision == "auto":
        precision = os.environ.get("BROADSHEET_PRECISION") or "auto"
    if precision not in ("auto", "full", "mixed"):
        raise BroadsheetError(f"BROADSHEET_PRECISION is {precision!r}. Use auto, full or mixed.")
    if precision != "auto":
        return precision == "mixed"
    # Before Ampere, bfloat16 is only emulated.
    return where_fast and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def autocast(device: torch.device, mixed: bool) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed)


@cache
def shares(device: torch.device) -> int:
    """How many times a CPU's portion of work this device takes at once."""
    if device.type == "cpu":
        return 1
    total: int = torch.cuda.get_device_properties(device).total_memory
    return max(total // _GPU_BYTES_PER_SHARE, 1)


@contextmanager
def running(device: torch.device, advice: str) -> Iterator[None]:
    """Around all work on a device. `advice` says what to change if its memory runs out."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(sdpa_kernel(_ATTENTION_KERNELS))
            # By default cuDNN rounds float32 to ten bits, and scores would differ from a CPU's.
            exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            stack.enter_context(exact)
        try:
            yield
        except torch.OutOfMemoryError:
            raise BroadsheetError(f"{device} ran out of memory. {advice}") from None


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return memory.available()
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def sent(array: Array, device: torch.device) -> Tensor:
    """An array as a tensor there. A plain copy would wait for the GPU to finish all its work."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)
