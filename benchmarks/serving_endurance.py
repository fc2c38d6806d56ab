"""What the server survives, with the `popular` model on simulated data. Linux only.

python benchmarks/serving_endurance.py kills [--postgres] [--kills 50]
python benchmarks/serving_endurance.py memory [--postgres] [--events 2000000]
python benchmarks/serving_endurance.py schema PATH_TO_SCHEMATHESIS [--postgres]
"""

import argparse
import random
import subprocess
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from serving_tools import Postgres, Server, kill_under_load

import broadsheet as bs

READERS, BATCH, ARTICLES_PER_BATCH, CURRENT = 500, 2500, 125, 500


def kills(arguments, model, store):
    counts, faults = kill_under_load(model, store, arguments.kills)
    print(counts, dict(faults))
    assert not faults.total()


def memory(arguments, model, store):
    """One event in five is a click, and each batch brings new articles while old ones expire."""
    chance, options = random.Random(0), ("--clock", "log", "--max-age", "48h")
    batches, began = arguments.events // BATCH, 1_742_000_000
    print("events, articles, mean and peak MB, then a restart's seconds, CPU seconds and MB")
    sizes = []
    with Server(model, store, *options) as server:
        for batch in range(1, batches + 1):
            now, newest = began + 3600 * batch, batch * ARTICLES_PER_BATCH
            items = [
                {"item": f"a{n}", "title": f"Story {n}", "abstract": "word " * 40, "published": now}
                for n in range(newest - ARTICLES_PER_BATCH, newest)
            ]
            events = [
                {
                    "user": f"r{chance.randrange(READERS)}",
                    "item": f"a{chance.randrange(max(newest - CURRENT, 0), newest)}",
                    "event": "shown" if at % 5 else "click",
                    "time": now + at,
                }
                for at in range(BATCH)
            ]
            server.post("items", items=items), server.post("events", events=events)
            assert len(server.post("recommend", user="r1")["items"]) == 10
            sizes.append(server.megabytes())
            if batch * BATCH % 250_000 == 0:
                with Server(model, store, *options) as again:
                    restart = again.start_seconds, again.cpu_seconds(), again.megabytes()
                row = batch * BATCH, newest, sum(sizes) / len(sizes), max(sizes), *restart
                print(*(round(value, 1) for value in row), sep=", ", flush=True)
                sizes.clear()
        assert not [line for line in server.log if '"info"' not in line], server.log


def schema(arguments, model, store):
    options = "--max-age", "none", "--allow-origin", "http://localhost", "--public-rate", "1000000"
    program = Path(arguments.program).absolute()
    # Some of the generated requests name paths, which start from the server's folder.
    with chdir(model.parent), Server(model, store, *options) as server:
        command = ["run", f"{server.url}/openapi.json", "--seed", "0", "--max-examples", "60"]
        checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
        done = subprocess.run([program, *command, "--checks", checks])
        print(*(line for line in server.log if '"error"' in line), sep="")
    done.check_returncode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["kills", "memory", "schema"])
    parser.add_argument("program", nargs="?")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--events", type=int, default=2_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        rec = bs.train(bs.simulate().log(), "popular")
        rec.similar("n1")  # saves every start from learning the words
        rec.save(folder := Path(scratch, "model"))
        database = given.postgres and stack.enter_context(Postgres()).new_database()
        globals()[given.test](given, folder, database or Path(scratch, "store.db"))
