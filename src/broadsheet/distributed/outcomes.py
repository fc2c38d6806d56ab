"""Carrying a call's result, notes and error from a worker back to the caller."""

import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ray import cloudpickle

from broadsheet.errors import BroadsheetError
from broadsheet.executor import WorkerLost
from broadsheet.progress import logger, note

RETRIES = 3


@dataclass
class Outcome:
    result: Any = None
    error: Exception | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> "Outcome":
        outcome = cls()
        logger.handlers, logger.propagate = [_Collector(outcome.notes)], False
        try:
            outcome.result = function(*arguments)
        except Exception as error:
            outcome.error = _portable(error)
        return outcome

    def deliver(self, said: set[str]) -> Any:
        """As if the call had been made here, except that notes in `said` are not repeated."""
        for message in self.notes:
            if message not in said:
                said.add(message)
                note(message)
        if self.error is not None:
            raise self.error
        return self.result


def lost(error: BaseException) -> WorkerLost:
    cause = str(error).strip().partition("\n")[0]
    return WorkerLost(
        f"Its worker died {RETRIES + 1} times, as when memory runs out. Try fewer --workers. "
        f"Ray says: {cause}"
    )


class _Collector(logging.Handler):
    def __init__(self, notes: list[str]) -> None:
        super().__init__()
        self._notes = notes

    def emit(self, record: logging.LogRecord) -> None:
        self._notes.append(record.getMessage())


def _portable(error: Exception) -> Exception:
    trace = traceback.format_exc()
    try:
        error = cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    if not isinstance(error, BroadsheetError):
        error.add_note(f"On a worker:\n{trace}")
    return error
