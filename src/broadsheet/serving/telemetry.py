"""Logs, Prometheus metrics and health. None of them holds a key or a reader's id."""

import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from broadsheet.errors import BroadsheetError

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
REQUESTS = Histogram(
    "broadsheet_request_seconds", "Requests", ["method", "route", "status"], buckets=_BUCKETS
)
EVENTS = Counter("broadsheet_events", "Events stored through this server, retries aside")
FEEDS_DROPPED = Counter("broadsheet_feeds_dropped", "Served feeds that could not be logged")
SWAPS = Counter("broadsheet_swaps", "Changes of model", ["outcome"])
FAILURES = Counter("broadsheet_failures", "Failures in the background", ["task"])

logger = logging.getLogger("broadsheet.server")


def log(level: str, message: str, **fields: Any) -> None:
    getattr(logger, level)(message, extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    for name in ("", "broadsheet", "uvicorn", "uvicorn.error"):
        named = logging.getLogger(name)
        named.handlers, named.propagate = [handler], False
    logger.setLevel(logging.INFO)
    logging.captureWarnings(True)


def metrics_text() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)


class Health:
    """What is failing now, by task. A failure is logged when it begins and when it ends."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        self._lock = threading.Lock()

    def report(self, task: str, error: Exception) -> None:
        FAILURES.labels(task).inc()
        expected = isinstance(error, BroadsheetError | OSError)
        with self._lock:
            if task not in self.problems:
                fields = {"fields": {"cause": str(error)}}
                logger.error(f"Failed: {task}", exc_info=None if expected else error, extra=fields)
            self.problems = {**self.problems, task: str(error)}

    def clear(self, task: str) -> None:
        with self._lock:
            if task in self.problems:
                self.problems = {name: why for name, why in self.problems.items() if name != task}
                log("info", f"Recovered: {task}")

    @contextmanager
    def watching(self, task: str) -> Iterator[None]:
        """For work that will be tried again: a failure is reported, and goes no further."""
        try:
            yield
        except Exception as error:
            self.report(task, error)
        else:
            self.clear(task)
