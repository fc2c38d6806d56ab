"""Every feature's time through Python, the command line and HTTP, on simulated logs. Linux only.

    python benchmarks/interfaces.py [jobs] [starts] [calls] [--sizes small large] [--work FOLDER]

`jobs` are whole files, timed once each. `starts` are commands that answer one question, where
starting is most of the work. `calls` go to a model that is loaded, or to a running server.
`--work` keeps the logs and models, so that later runs need no training.
"""

import argparse
import itertools
import json
import logging
import os
import random
import re
import socket
import sys
import tempfile
from functools import partial
from pathlib import Path

import tools
from tools import median_seconds, row

SIZES = {  # readers, articles, impressions
    "small": (300, 500, 4_000),
    "large": (3_000, 100_000, 20_000),
}
EMPTY_TYPER = "import typer; typer.run(lambda: None)"
# What any answer needs: arrays, tables, and a compiled kernel's runtime.
BARE_IMPORTS = (
    "import atexit, gc; gc.disable(); atexit.register(gc.freeze); "
    "import numpy, polars, numba, pydantic, typer"
)
BROADSHEET = sys.executable, "-m", "broadsheet"


def simulate(folder, size):
    import broadsheet as bs

    bs.simulate(*SIZES[size], seed=20, days=4).write(folder / "log")


def train_command(folder, options):
    settings = "--model", options.model, "--set", "encoder=words", "--holdout", 0.2
    return "train", folder / "log", "--out", folder / options.model, *settings


def python_job(name, folder, options):
    """CPU seconds of the call alone, without the imports and loading that come before it."""
    import time

    import polars as pl

    import broadsheet as bs
    from broadsheet.evaluation.topic_report import text_topics
    from broadsheet.text.counts import WordCounter
    from broadsheet.topics import LDA

    logging.getLogger("broadsheet").setLevel(logging.ERROR)
    if name == "floor":
        job = partial(list, map(pl.read_csv, (folder / "log").glob("*.csv")))
    elif name == "read":
        job = partial(bs.read, folder / "log")
    else:
        log, rec = bs.read(folder / "log"), bs.load(folder / options.model)
        count = len(log.impressions)
        order = log.impressions.time.argsort(kind="stable")
        earlier, later = log.select(order[: count * 4 // 5]), log.select(order[count * 4 // 5 :])
        job = {
            "train": partial(bs.train, earlier, options.model, encoder="words"),
            "load": partial(bs.load, folder / options.model),
            "evaluate": partial(bs.evaluate, rec, later),
            "predict": partial(bs.predict, rec, log),
            "topics": partial(text_topics, log.catalog, LDA(20, sweeps=200), WordCounter()),
        }[name]
    started = time.process_time()
    job()
    return time.process_time() - started


def jobs(folder, options):
    model, log = folder / options.model, folder / "log"
    commands = {
        "read": ("inspect", log),
        "train": train_command(folder, options),
        "load": None,
        "evaluate": ("evaluate", model, log),
        "predict": ("predict", model, log, "--out", folder / "scores.parquet"),
        "topics": ("topics", log, "--topics", 20, "--sweeps", 200),
    }
    row("CPU seconds", "Python", "Command", "Its peak GB")
    row("Polars reads the files", f"{tools.alone(python_job, 'floor', folder, options).result:.3f}")
    for name, command in wanted(commands, options).items():
        cells = [f"{tools.alone(python_job, name, folder, options).result:.3f}"]
        if command:
            done = tools.cli(*command, quiet=True)
            cells += f"{done.cpu_seconds:.2f}", f"{done.gigabytes:.2f}"
        row(name, *cells)


def starts(folder, options):
    model, reader = folder / options.model, ("--user", "u1")
    commands = {
        "an empty Typer program's --help": (sys.executable, "-c", EMPTY_TYPER, "--help"),
        "--help": (*BROADSHEET, "--help"),
        "bare imports": (sys.executable, "-c", BARE_IMPORTS),
        "bare imports and torch": (sys.executable, "-c", f"{BARE_IMPORTS}, torch"),
        "recommend": (*BROADSHEET, "recommend", model, *reader),
        "similar": (*BROADSHEET, "similar", model, "n1"),
        "explain": (*BROADSHEET, "explain", model, "n1", *reader),
    }
    runs = {name: partial(tools.run, *command, quiet=True) for name, command in commands.items()}
    row("Seconds", "Command")
    for name, seconds in median_seconds(wanted(runs, options), options.rounds, 1).items():
        row(name, f"{seconds:.2f}")


def cases(rec):
    """By name: a route, and a function that gives the next request's body."""
    chance, numbers = random.Random(1), itertools.count()
    users, items = rec.readers.ids.names[:], rec.catalog.ids.names[:]
    texts = [article.full_text for article in chance.sample(rec.catalog.articles, 400)]

    def reader(**rest):
        return lambda: {"user": chance.choice(users), **rest}

    def ranked(count):
        return lambda: {"items": chance.sample(items, count), "user": chance.choice(users)}

    def events(count):
        def event():
            ids = {"user": chance.choice(users), "item": chance.choice(items)}
            return ids | {"event_id": f"e{next(numbers)}"}

        return lambda: {"events": [event() for _ in range(count)]}

    def articles(count):
        def article(number):
            return {"item": f"new{number}", "title": f"{chance.choice(texts)} {number}"}

        return lambda: {"items": [article(next(numbers)) for _ in range(count)]}

    most = min(len(items), 5_000)
    return {
        "rank 100": ("rank", ranked(100)),
        f"rank {most:,}": ("rank", ranked(most)),
        "recommend 10": ("recommend", reader()),
        "recommend 1,000": ("recommend", reader(k=1000)),
        "recommend 100, diverse": ("recommend", reader(k=100, diversity=0.5, category_cap=20)),
        f"recommend after {most // 2:,} clicks": (
            "recommend",
            lambda: {"history": chance.sample(items, most // 2)},
        ),
        "similar": ("similar", lambda: {"item": chance.choice(items)}),
        "explain": ("explain", lambda: {"item": chance.choice(items), **reader()()}),
        "history": ("history", reader()),
        "observe 1": ("observe", events(1)),
        "observe 10,000": ("observe", events(10_000)),
        "add 1 article": ("add_items", articles(1)),
        "add 1,000 articles": ("add_items", articles(1_000)),
        "forget": ("forget", reader()),
    }


def in_python(rec, method, next_body):
    return partial(getattr(rec, method), **next_body())


def over_http(connection, method, next_body):
    """Made ready, so that only the exchange is timed. A client library would add its own share."""
    from serving_load import request

    body = next_body()
    if method in ("history", "forget"):
        verb = "GET" if method == "history" else "DELETE"
        message = request(f"/v1/users/{body['user']}", verb=verb)
    else:
        route = {"observe": "events", "add_items": "items"}.get(method, method)
        message = request(f"/v1/{route}", body)

    def exchange():
        connection.write(message), connection.flush()
        head = b"".join(iter(connection.readline, b"\r\n"))
        answer = connection.read(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200"), answer

    return exchange


def median_ms(prepare, seconds):
    """Of as many calls as fit in the time, after one to warm up. `prepare` gives each call."""
    prepare()()
    times = []
    while len(times) < 2 or (sum(times) < seconds and len(times) < 60):
        times.append(tools.timed(prepare())[1])
    return 1000 * sorted(times)[(len(times) - 1) // 2]


def calls(folder, options):
    os.environ.update(tools.ONE_THREAD)  # or one side's idle threads spin in the other's time
    from serving_tools import Server

    import broadsheet as bs

    logging.getLogger("broadsheet").setLevel(logging.ERROR)
    rec = bs.load(folder / options.model)
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        Server(folder / options.model, f"{scratch}/store.db", "--clock", "log") as server,
        socket.create_connection(("127.0.0.1", server.port)) as line,
        line.makefile("rwb") as connection,
        Path(scratch, "synced").open("wb", buffering=0) as file,
    ):
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        row("Milliseconds", "Python", "HTTP")
        row("server start", "", f"{1000 * server.start_seconds:,.0f}")
        synced = median_ms(lambda: lambda: (file.write(bytes(4096)), os.fsync(file.fileno())), 1)
        row("a write with fsync", f"{synced:.2f}")
        for name, (method, body) in wanted(cases(rec), options).items():
            ways = partial(in_python, rec), partial(over_http, connection)
            times = [median_ms(partial(way, method, body), options.rounds / 15) for way in ways]
            row(name, *(f"{ms:,.2f}" for ms in times))


def wanted(named, options):
    return {name: value for name, value in named.items() if re.search(options.only, name)}


def main():
    parts = {"jobs": jobs, "starts": starts, "calls": calls}  # the last one grows this process
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--model", default="blend")
    parser.add_argument("--only", default="", help="a pattern that rows' names must match")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {size: (options.work or Path(scratch)) / size for size in options.sizes}
        for size, folder in folders.items():
            if not (folder / "log").exists():
                tools.alone(simulate, folder, size)
            if not (folder / options.model).exists():
                tools.cli(*train_command(folder, options), quiet=True)
                tools.cli("recommend", folder / options.model, "--user", "u1")  # compiles
        for name, size in itertools.product(parts, folders):
            if name in (options.parts or parts):
                print(f"\n{name}, {options.model}, {size}: {json.dumps(SIZES[size])}", flush=True)
                parts[name](folders[size], options)


if __name__ == "__main__":
    main()
