"""Sharing documents out among threads. Kernels release the GIL, so plain threads will do."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from broadsheet import executor, limits
from broadsheet.arrays import Array

_TOKENS_PER_TASK = 10_000

Team = Callable[[Callable[[int], Any]], list[Any]]


def thread_count(asked: int | None, tokens: int) -> int:
    """The number asked for, or else every core that the corpus can keep busy."""
    if asked is not None:
        return asked
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A worker of a cluster is told in this way that it has one core.
    if (allowed := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        cores = min(cores or 1, int(allowed))
    return max(1, min(cores or 1, math.isqrt(tokens // _TOKENS_PER_TASK)))


def shard_count(asked: int | None, tokens: int) -> int:
    """For fitting, in which a cluster's workers take the place of threads."""
    if asked is None and (where := executor.current()).remote:
        return min(where.workers, limits.MAX_TOPIC_THREADS)
    return thread_count(asked, tokens)


def even_cuts(offsets: Array, threads: int) -> Array:
    """Where to cut a run of segments so that each thread gets as many elements."""
    cuts = np.searchsorted(offsets, np.linspace(0, offsets[-1], threads + 1))
    cuts[-1] = len(offsets) - 1
    return cuts


@contextmanager
def team(threads: int) -> Iterator[Team]:
    """Yield a function that calls `work(0)`, ..., `work(threads - 1)` at once and waits."""
    with ThreadPoolExecutor(max(1, threads - 1)) as pool:

        def run(work: Callable[[int], Any]) -> list[Any]:
            others = [pool.submit(work, thread) for thread in range(1, threads)]
            return [work(0), *(other.result() for other in others)]

        yield run
