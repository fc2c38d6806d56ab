"""A private PostgreSQL and a server process, both on loopback, for benchmarks and tests."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import psycopg

from broadsheet.data.store.store import Store

PATIENCE = int(os.environ.get("TEST_PATIENCE", 300))  # seconds; a cold start compiles kernels
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


class Postgres:
    def __init__(self, fsync=True):
        """Without `fsync`, only a crash of the whole machine loses data."""
        self._fsync = "on" if fsync else "off"
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        assert found[-1], "PostgreSQL is not installed. Run scripts/system-packages."
        self._bin, self.port = Path(found[-1]).parent, free_port()
        self._folder = tempfile.mkdtemp(prefix="broadsheet-postgres-")
        self._numbers = itertools.count()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-t", str(PATIENCE), "-o", options, "-l", "postgres.log")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "-t", str(PATIENCE), "-m", mode)

    def new_database(self):
        root, name = f"postgresql://postgres@127.0.0.1:{self.port}", f"d{next(self._numbers)}"
        with psycopg.connect(f"{root}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{root}/{name}"

    def _run(self, program, *arguments):
        command = [self._bin / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)


class Server:
    """`broadsheet serve` in a process group of its own."""

    def __init__(self, model, store, *options, env=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)
        self.log = []
        command = ["serve", model, "--store", store, "--port", self.port, *options]
        started = time.perf_counter()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "broadsheet", *map(str, command)],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        self._reader.start()
        try:
            eventually(self._answers)
        except BaseException:
            self.kill()
            raise
        self.start_seconds = time.perf_counter() - started

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def post(self, route, **body):
        response = self.client.post(f"/v1/{route}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.wait()

    def wait(self):
        self.process.wait(PATIENCE)
        self._reader.join()
        self.process.stderr.close()
        self.client.close()

    def megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) / 1024

    def cpu_seconds(self):
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def _answers(self):
        assert self.process.poll() is None, "".join(self.log)
        with contextlib.suppress(httpx.TransportError):
            return self.client.get("/healthz").is_success


def kill_under_load(model, store, kills, writers=4, batch=5):
    """Kill a server while clients write. Each sends its unanswered batch again to the next one."""
    chance, acknowledged, unanswered = random.Random(0), set(), {}
    numbers, faults = itertools.count(), Counter()

    def write(url, writer, batches):
        with httpx.Client(timeout=PATIENCE, trust_env=False) as client:
            for _ in range(batches):
                if writer not in unanswered:
                    unanswered[writer] = next(numbers)
                number = unanswered[writer]
                events = [
                    {"user": f"batch{number}", "item": f"n{at + 1}", "event_id": f"{number}/{at}"}
                    for at in range(batch)
                ]
                try:
                    client.post(f"{url}/v1/events", json={"events": events}).raise_for_status()
                except httpx.TransportError:
                    return
                acknowledged.add(unanswered.pop(writer))

    def audit():
        with Store(store) as opened:
            ids = Counter(row[-1] for changes in opened.since(0) for row in changes.events)
        sizes = Counter(int(name.partition("/")[0]) for name in ids)
        faults["lost"] += sum(batch - sizes[number] for number in acknowledged)
        faults["doubled"] += ids.total() - len(ids)
        faults["partial batches"] += sum(size != batch for size in sizes.values())
        return sum(number in sizes for number in unanswered.values())

    stored_unanswered = 0
    for turn in range(kills + 1):
        with Server(model, store) as server:
            for number in sorted(acknowledged)[-5:]:
                history = server.client.get(f"/v1/users/batch{number}").json()["history"]
                faults["missing from a history"] += batch - len(history)
            batches, before = 1 if turn == kills else 10_000, len(acknowledged)
            threads = [
                threading.Thread(target=write, args=[server.url, writer, batches])
                for writer in range(writers)
            ]
            for thread in threads:
                thread.start()
            eventually(lambda before=before: len(acknowledged) >= before + writers)
            time.sleep(chance.uniform(0, 0.3))
            server.kill()
            for thread in threads:
                thread.join()
        stored_unanswered += audit()
    counts = {"acknowledged events": batch * len(acknowledged)}
    return counts | {"batches stored but unanswered, then retried": stored_unanswered}, faults
