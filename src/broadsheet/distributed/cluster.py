"""Starting or joining a Ray cluster, for the length of a `with` block."""

import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import DEFAULT, patch

from broadsheet import executor, limits
from broadsheet.errors import BroadsheetError
from broadsheet.extras import needing

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name it holds on Linux too. It binds Ray to loopback, and keeps Ray from
    # connecting a socket to a public address to learn its own.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it prints a stack on a plain SIGTERM
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_V2_ENABLED": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "600",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
_LOCAL_SETTINGS = {
    "enable_metrics_collection": False,
    # Workers are the command's own work: they keep its priority, and Ctrl-Z stops them with it.
    "worker_niceness": 0,
    "process_group_cleanup_enabled": False,
}
# Ray's own messages are in its log files. What a user must know is raised or noted.
_SILENT = {"log_to_driver": False, "logging_level": logging.CRITICAL}


@contextmanager
def cluster(workers: int | None = None, *, address: str | None = None) -> Iterator[None]:
    """Inside the block, heavy work runs on Ray, on this many workers of one core each.

    Ray is started on this machine, and stopped afterwards, unless the program has already called
    `ray.init` or names the `address` of a cluster. By default, every core gets a worker.
    """
    if workers is not None and not 1 <= workers <= limits.WORKERS:
        raise BroadsheetError(f"--workers is {workers}. Give a count from 1 to {limits.WORKERS:,}.")
    with ExitStack() as stack:
        stack.enter_context(_environment(_SETTINGS))
        with needing("ray"):
            import ray
        from broadsheet.distributed.executor import RayExecutor

        if not ray.is_initialized():
            stack.enter_context(_joined(address) if address is not None else _started(workers))
        elif address is not None:
            raise BroadsheetError("This program is already connected to Ray. Leave out `address`.")
        stack.enter_context(executor.using(RayExecutor(workers)))
        yield


@contextmanager
def _started(workers: int | None) -> Iterator[None]:
    import ray
    from ray._private.node import Node

    # Without a token, any user of this machine could run code through the ports.
    secret = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    loopback = {"GLOO_SOCKET_IFNAME": next(n for _, n in socket.if_nameindex() if n[:2] == "lo")}
    with ExitStack() as stack:
        stack.callback(_read_token)
        stack.enter_context(_environment(secret | loopback))
        _read_token()
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray"))
        stack.enter_context(_connection())
        # Even with the dashboard and usage statistics off, the API server asks three clouds'
        # metadata services where it is. Ray has no switch for that, so it is not started. The
        # autoscaler has nothing to do on one machine, and nobody listens to the log monitor.
        unwanted = dict.fromkeys(
            ["start_api_server", "start_monitor", "start_log_monitor"], DEFAULT
        )
        with patch.multiple(Node, **unwanted):
            ray.init(
                "local",
                num_cpus=workers,
                resources={"TPU": 0},  # a TPU, if found, is looked up in the metadata service
                include_dashboard=False,
                _temp_dir=folder,
                _system_config=dict(_LOCAL_SETTINGS),
                **_SILENT,
            )
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray
    from ray.exceptions import AuthenticationError

    host, _, port = address.rpartition(":")
    if not host or "/" in host or not (port.isdecimal() and 0 < int(port) < 2**16):
        raise BroadsheetError(
            f"--ray-address {address!r}: give the head's HOST:PORT, as `ray start` prints it, "
            "and run this on one of the cluster's machines."
        )
    with _connection():
        try:
            # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=30).close()
            ray.init(address, **_SILENT)
        except (OSError, RuntimeError, AuthenticationError) as error:
            raise BroadsheetError(
                f"Cannot join the Ray cluster at {address}: {error}\n"
                "Check it with `ray status` on this machine, which must be one of the cluster's."
            ) from None
        yield


@contextmanager
def _connection() -> Iterator[None]:
    """Around `ray.init`: disconnect at the end, and put back the handler that it replaces."""
    import ray
    from ray._private import ray_constants

    handler = signal.getsignal(signal.SIGTERM)
    # The program may have imported Ray before the environment was set.
    with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        try:
            yield
        finally:
            ray.shutdown()
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)


def _read_token() -> None:
    """Ray reads its settings once, and the program may have used it before."""
    import ray

    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
