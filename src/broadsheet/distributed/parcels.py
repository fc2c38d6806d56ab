"""Getting one large value to every worker, with one copy of its arrays on each machine.

The object store's arrays are read-only. That would stop a model from filling its caches, and make
Numba compile every kernel again. So workers copy small arrays, and map large ones copy-on-write.
"""

import io
import mmap
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import ray
from filelock import FileLock
from ray import cloudpickle

LARGE_BYTES = 64 * 2**20
_ALIGNMENT = 64

# In a worker: the parcel that it opened last.
_opened: dict[str, Any] = {}


@dataclass(frozen=True)
class Parcel:
    reference: Any
    import_path: list[str]  # a user's own model may import its neighbours
    large: bool

    def open(self) -> Any:
        """In a worker. A second call gives the same object."""
        key = self.reference.hex()
        if key not in _opened:
            _opened.clear()
            sys.path += [folder for folder in self.import_path if folder not in sys.path]
            pickled, buffers = ray.get(self.reference)
            _opened[key] = pickle.loads(pickled, buffers=_writable(buffers, key, self.large))
        return _opened[key]


@contextmanager
def parcel_of(value: Any) -> Iterator[Parcel]:
    for name, module in list(sys.modules.items()):
        # A model from FILE.py:CLASS has no module that a worker could import.
        if name.startswith("broadsheet_own_"):
            cloudpickle.register_pickle_by_value(module)
    buffers: list[pickle.PickleBuffer] = []
    pickled = io.BytesIO()
    _Pickler(pickled, protocol=5, buffer_callback=buffers.append).dump(value)
    flat = [pickle.PickleBuffer(buffer.raw()) for buffer in buffers]
    large = sum(len(buffer.raw()) for buffer in flat) > LARGE_BYTES
    parcel = Parcel(ray.put((pickled.getvalue(), flat)), list(sys.path), large)
    del pickled, buffers, flat
    try:
        yield parcel
    finally:
        if large and ray.is_initialized():
            _remove_everywhere(parcel.reference.hex())


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """NumPy would spell out a broadcast constant, and put any other view inside the pickle."""
        if type(value) is not np.ndarray or value.flags.forc:
            return super().reducer_override(value)
        if not any(value.strides):
            return np.broadcast_to, (value.flat[:1].reshape(()), value.shape)
        return value.copy().__reduce_ex__(5)


def _writable(buffers: list[Any], key: str, large: bool) -> list[memoryview]:
    sizes = [memoryview(buffer).nbytes for buffer in buffers]
    *starts, end = accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)

    def write(target: Any) -> None:
        for buffer, start in zip(buffers, starts, strict=True):
            target.seek(start)
            target.write(buffer)

    if large:
        path = _path(key)
        # The first worker on a machine writes the file that all of them map.
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                (draft := path.with_suffix(".draft")).touch(0o600)
                with draft.open("wb") as file:
                    write(file)
                draft.rename(path)
        with path.open("rb") as written:
            memory = mmap.mmap(written.fileno(), 0, access=mmap.ACCESS_COPY)
    else:
        write(memory := mmap.mmap(-1, end + 1, access=mmap.ACCESS_COPY))
    return [memoryview(memory)[at : at + size] for at, size in zip(starts, sizes, strict=True)]


def _path(key: str) -> Path:
    return Path(ray._private.worker.global_worker.node.get_session_dir_path()) / f"parcel-{key}"


def _remove(key: str) -> None:
    for ending in ("", ".lock", ".draft"):
        _path(key).with_suffix(ending).unlink(missing_ok=True)


def _remove_everywhere(key: str) -> None:
    _remove(key)
    here = ray.get_runtime_context().get_node_id()
    others = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    task = ray.remote(num_cpus=0)(_remove)
    removals = [task.options(label_selector={"ray.io/node-id": one}).remote(key) for one in others]
    ray.wait(removals, num_returns=len(removals), timeout=30)
