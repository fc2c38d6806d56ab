"""The last hour, in steps of ten seconds, for the console's plots."""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from broadsheet.data.impressions import CLICK
from broadsheet.data.store.records import Changes

STEP_SECONDS = 10
_STEPS = 360
_BINS_PER_DOUBLING = 8


@dataclass
class _Step:
    feeds: int = 0
    clicks: int = 0
    latencies: Counter[int] = field(default_factory=Counter)

    def milliseconds(self, quantile: float) -> float | None:
        left = quantile * self.latencies.total()
        for place, count in sorted(self.latencies.items()):
            if (left := left - count) <= 0:
                return 1000 * 2 ** (place / _BINS_PER_DOUBLING)
        return None


class Traffic:
    """Feeds and clicks are those of every server on the store; requests are this worker's."""

    def __init__(self) -> None:
        self._steps: dict[int, _Step] = {}
        self._lock = threading.Lock()

    def count_request(self, seconds: float) -> None:
        with self._lock:
            self._now().latencies[round(math.log2(seconds + 1e-6) * _BINS_PER_DOUBLING)] += 1

    def count_changes(self, changes: Changes) -> None:
        clicks = sum(row[4] >= CLICK and row[6] is not None for row in changes.events)
        with self._lock:
            step = self._now()
            step.feeds += len(changes.feeds)
            step.clicks += clicks

    def series(self) -> list[dict[str, Any]]:
        with self._lock:
            self._now()
            numbers = range(max(min(self._steps), max(self._steps) - _STEPS), max(self._steps) + 1)
            steps = {number: self._steps.get(number) or _Step() for number in numbers}
            return [
                {
                    "time": number * STEP_SECONDS,
                    "requests": step.latencies.total(),
                    "feeds": step.feeds,
                    "clicks": step.clicks,
                    "median_ms": step.milliseconds(0.5),
                    "p99_ms": step.milliseconds(0.99),
                }
                for number, step in steps.items()
            ]

    def _now(self) -> _Step:
        number = int(time.time() // STEP_SECONDS)
        if number not in self._steps:
            self._steps = {n: step for n, step in self._steps.items() if n > number - _STEPS}
            self._steps[number] = _Step()
        return self._steps[number]
