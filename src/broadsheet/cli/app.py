"""The `broadsheet` command. Each command imports what it needs when it runs."""

import atexit
import gc
import io
import logging
import os
import signal
import sys

import typer

from broadsheet.cli import (
    comparing,
    data,
    demo,
    download,
    feeds,
    scoring,
    serve,
    topics,
    training,
    tuning,
)
from broadsheet.cli.groups import flattened
from broadsheet.cli.output import printable
from broadsheet.errors import BroadsheetError

app = typer.Typer(
    help="Recommend news, posts and articles: from a click log to a live feed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    data.inspect,
    data.simulate,
    training.models,
    training.train,
    training.update,
    scoring.evaluate,
    scoring.predict,
    comparing.compare,
    comparing.experiment,
    tuning.tune,
    download.download,
    feeds.recommend,
    feeds.similar,
    feeds.explain,
    feeds.index,
    topics.topics,
    serve.serve,
    serve.swap,
    serve.backup,
):
    app.command()(flattened(command))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("broadsheet")
    logger.handlers, logger.propagate = [_Notes()], False
    # Otherwise the exit takes apart every cycle of every library, which can take a second.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    # Unwinding lets a half-written output clean up after itself.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except BrokenPipeError:
        os._exit(141)
    except SystemError as error:
        # Numba wraps what a signal's handler raises during one of its calls.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            sys.exit(128 + signal.SIGINT)
        raise cause if isinstance(cause, SystemExit) else error from None
    except (BroadsheetError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
