"""Running the application under uvicorn."""

import os
import signal
import socket
import sys
import tempfile
from typing import TYPE_CHECKING, Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from broadsheet.errors import BroadsheetError
from broadsheet.serving.connection import Connection
from broadsheet.serving.settings import Settings

if TYPE_CHECKING:
    from broadsheet.serving.gate import Gate

_SETTINGS = "BROADSHEET_WORKER_SETTINGS"
_DRAIN_SECONDS = 25
_UVICORN: dict[str, Any] = {
    "log_config": None,
    "log_level": "warning",
    "access_log": False,
    "server_header": False,
    "http": Connection,
    "ws": "none",
    "timeout_keep_alive": 75,  # longer than proxies keep an idle connection
    "timeout_graceful_shutdown": _DRAIN_SECONDS,
    "timeout_worker_healthcheck": 60,
}


def serve(settings: Settings) -> None:
    """Until SIGTERM or Ctrl-C, after which open requests are answered and the store is closed."""
    from broadsheet.recommender.storage import read_manifest

    read_manifest(settings.model)
    with _bound(settings) as listener:
        if settings.workers == 1:
            app = _loaded(settings)
            _announce(settings, listener, app.service.store.name)
            # Having drained, uvicorn raises the signal again. That is a clean stop, not a failure.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: sys.exit(0))
            uvicorn.Server(uvicorn.Config(app, **_UVICORN)).run([listener])
        else:
            _supervise(settings, listener)


def worker_app() -> "Gate":
    settings = Settings.model_validate_json(os.environ[_SETTINGS])
    try:
        return _loaded(settings)
    except (BroadsheetError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(STARTUP_FAILURE)  # uvicorn does not restart a worker that exits so


def _supervise(settings: Settings, listener: socket.socket) -> None:
    from broadsheet.data.store.store import Store

    with Store(settings.store_location, create=True) as store:
        _announce(settings, listener, store.name)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    threads = str(max(1, cores // settings.workers))
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(name, threads)
    os.environ[_SETTINGS] = settings.model_dump_json()
    with tempfile.TemporaryDirectory(prefix="broadsheet-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        config = uvicorn.Config(
            f"{__name__}:worker_app", factory=True, workers=settings.workers, **_UVICORN
        )
        supervisor = Multiprocess(config, sockets=[listener])
        supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise BroadsheetError("The workers could not start, for the cause above.")


def _loaded(settings: Settings) -> "Gate":
    from broadsheet.serving.app import create_app
    from broadsheet.serving.telemetry import log_as_json

    log_as_json()
    # The writer gives up the GIL at each call to the database, and should not wait 5 ms for it.
    sys.setswitchinterval(0.001)
    return create_app(settings)


def _bound(settings: Settings) -> socket.socket:
    """Bound first, so that a busy port shows at once. It listens only when the model is ready."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    # Without the protocol named, asyncio leaves Nagle's algorithm on.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise BroadsheetError(
            f"Cannot listen at {settings.host}, port {settings.port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None
    return listener


def _announce(settings: Settings, listener: socket.socket, store: str) -> None:
    from broadsheet.serving.telemetry import log, log_as_json

    log_as_json()
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    log("info", f"The console is at {url}/", url=url, model=str(settings.model), store=store)
