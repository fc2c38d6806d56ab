"""A process for each run, so that a crash ends only that run."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from broadsheet.executor import Executor, Part, Pool, Result, Shared, WorkerLost
from broadsheet.progress import logger, note


class Processes(Executor):
    """Its pool gives each part in turn a new process, and needs no Ray.

    They are forked from a server that has imported the libraries once.
    """

    def __init__(self, modules: Iterable[str]) -> None:
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        self._context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")
        if forks:
            self._context.set_forkserver_preload([*modules, f"{__package__}.preload"])
        self._said: set[str] = set()

    @contextmanager
    def pool(
        self, function: Callable[[Shared, Part], Result], shared: Shared, *, fresh: bool = False
    ) -> Iterator[Pool[Part, Result]]:
        yield lambda parts: ((part, self._call(function, shared, part)) for part in parts)

    def _call(self, call: Callable[..., object], *arguments: Any) -> Any:
        ours, theirs = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_work, args=(theirs, call, arguments))
        process.start()
        theirs.close()
        try:
            while True:
                # Once Polars is imported, Ctrl-C does not interrupt a blocking read.
                if not ours.poll(0.5):
                    continue
                finished, message = ours.recv()
                if finished:
                    process.join(5)
                    return message
                if message not in self._said:
                    self._said.add(message)
                    note(message)
        except EOFError:
            process.join()
            hint = ", as when memory runs out" if process.exitcode == -9 else ""
            return WorkerLost(f"Its process ended with code {process.exitcode}{hint}.")
        finally:
            process.terminate()
            process.join(5)
            process.kill()
            ours.close()


class _Forward(logging.Handler):
    def __init__(self, parent: Connection) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        self._parent.send((False, record.getMessage()))


def _work(parent: Connection, call: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    # Ctrl-C is the parent's to handle. Unwinding on its signal removes half-written files.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    logger.handlers, logger.propagate = [_Forward(parent)], False
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent.send((True, call(*arguments)))


def _end_with_parent() -> None:
    """If the parent is killed outright, hours of training should not go on unseen."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
