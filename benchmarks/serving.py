"""The server's speed. It gets one core, and the load generator another. Linux only.

python benchmarks/serving.py rank MODEL [--postgres]
python benchmarks/serving.py cornac DATA PEER_PYTHON     # with cornac, flask and gunicorn
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
os.sched_setaffinity(0, {SERVER_CORE})  # before any library counts its threads

import numpy as np  # noqa: E402
from serving_load import Load, request  # noqa: E402
from serving_tools import Postgres, Server, eventually, free_port, listens  # noqa: E402

import broadsheet as bs  # noqa: E402

WRITES_PER_SECOND = 20
TRAIN_CORNAC = """
import json, sys, cornac
rows, k, folder = json.load(sys.stdin)
data = cornac.data.Dataset.from_uir([tuple(row) for row in rows], seed=0)
cornac.models.SVD(k=k, seed=0).fit(data).save(folder, save_trainset=True)
"""


@contextmanager
def as_client():
    os.sched_setaffinity(0, {CLIENT_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, {SERVER_CORE})


def show(name, result):
    rounded = {key: round(v, 2) if isinstance(v, float) else v for key, v in result.items()}
    print(f"{name}: {json.dumps(rounded)}", flush=True)


def woken(server):
    """A posted article waits for the sentence encoder, which loads in the background."""
    server.post("items", items=[{"item": "awake", "title": "Awake"}])
    return server


def queue_floor(load):
    """p99 over the median, if requests come at random and every one takes exactly as long."""
    gaps = np.random.default_rng(0).exponential(1 / load, 1_000_000)
    backlog = np.cumsum(1 - gaps)
    median, p99 = np.quantile(1 + backlog - np.minimum.accumulate(backlog), [0.5, 0.99])
    return p99 / median


def rank(arguments, stack, folder):
    rec, chance = bs.load(arguments.model), random.Random(0)
    users = rec.readers.ids.names
    items = [rec.catalog.ids.names[row] for row in np.flatnonzero(rec.catalog.listed)]
    calls = [
        {"items": chance.sample(items, arguments.candidates), "user": chance.choice(users)}
        for _ in range(300)
    ]
    clicks = [{"user": chance.choice(users), "item": chance.choice(items)} for _ in range(5000)]
    reads = [request("/v1/rank", call) for call in calls]
    writes = [request("/v1/events", {"events": [click]}) for click in clicks]
    store = stack.enter_context(Postgres()).new_database() if arguments.postgres else folder / "db"
    server = woken(stack.enter_context(Server(arguments.model, store, "--clock", "log")))

    def in_process():
        started, count = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < 1:
            rec.rank(**calls[count % len(calls)])
            count += 1
        return count / spent

    def served(load, *rest, **named):
        with as_client():
            return load.run(*rest, **named)

    quiet, busy = Load(server.port, reads), Load(server.port, reads, writes, WRITES_PER_SECOND)
    turns = np.array([(in_process(), served(quiet, 1)["per_second"]) for _ in range(6)])[1:]
    alone, over_http = np.median(turns, axis=0).tolist()
    show("calls per second", {"in process": alone, "HTTP": over_http, "ratio": over_http / alone})
    show("peak, with writes", peak := served(busy, 3))
    for name, poisson in ("evenly paced", False), ("at random moments", True):
        result = served(busy, arguments.seconds, rate=0.7 * peak["per_second"], poisson=poisson)
        show(f"70% of it, {name}", result | {"ratio": result["p99_ms"] / result["median_ms"]})
    show("a perfect queue at random moments", {"ratio": queue_floor(0.7)})
    show("three times the peak", served(quiet, 2, rate=3 * peak["per_second"]))


def cornac(arguments, stack, folder):
    log = bs.read(arguments.data)
    rec = bs.train(log, "svd")
    rec.save(folder / "model")
    actions, _ = log.impressions.actions()
    users, items = log.readers.ids.names, log.catalog.ids.names
    rows = [
        (users[user], items[item], 5.0 if action > 0 else 1.0)
        for user, item, action in zip(actions.user, actions.item, actions.action, strict=True)
    ]
    job = json.dumps([rows, rec.model.config.factors, str(folder)])
    subprocess.run([arguments.python, "-c", TRAIN_CORNAC], input=job, text=True, check=True)
    readers = random.Random(0).sample(sorted({row[0] for row in rows}), 300)
    settings = {"MODEL_PATH": str(folder / "SVD"), "MODEL_CLASS": "cornac.models.SVD"}

    loads = {}
    for name, options in {"sync": [], "threads": ["--threads", "2"]}.items():
        port = free_port()
        command = ["-m", "gunicorn", "-b", f"127.0.0.1:{port}", *options, "cornac.serving.app:app"]
        peer = subprocess.Popen([arguments.python, *command], env=os.environ | settings, cwd=folder)
        stack.callback(peer.wait), stack.callback(peer.terminate)
        eventually(lambda port=port: listens(port))
        for unread in ("true", "false"):
            paths = [f"/recommend?uid={user}&k=10&remove_seen={unread}" for user in readers]
            loads[f"Cornac, {name}, remove_seen={unread}"] = Load(port, list(map(request, paths)))
    server = stack.enter_context(Server(folder / "model", folder / "db", "--max-age", "none"))
    plain = {"reasons": False, "log": False}
    for name, options in {"as by default": {}, "no reasons, no log": plain}.items():
        feeds = [request("/v1/recommend", {"user": user, **options}) for user in readers]
        loads[f"Broadsheet, {name}"] = Load(server.port, feeds)
    for clients in (16, 1):
        with as_client():
            turns = [
                {name: load.run(arguments.seconds, clients) for name, load in loads.items()}
                for _ in range(3)
            ]
        for name in loads:
            assert all(list(turn[name]["statuses"]) == [200] for turn in turns), turns
            rate = float(np.median([turn[name]["per_second"] for turn in turns]))
            show(f"{clients} at a time, {name}", {"per_second": rate})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    (one := commands.add_parser("rank")).set_defaults(run=rank)
    one.add_argument("model")
    one.add_argument("--postgres", action="store_true")
    one.add_argument("--candidates", type=int, default=100)
    one.add_argument("--seconds", type=float, default=10)
    (one := commands.add_parser("cornac")).set_defaults(run=cornac)
    one.add_argument("data")
    one.add_argument("python")
    one.add_argument("--seconds", type=float, default=1, help="of each of three turns")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as opened:
        given.run(given, opened, Path(scratch))
