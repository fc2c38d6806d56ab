"""What the benchmarks share: timing, peak memory, and running a peer. Linux only.

It imports only the standard library, so it adds nothing to a measured process.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
# An installed package has its bytecode, and so must every process that is timed.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Measured(NamedTuple):
    result: Any
    seconds: float
    cpu_seconds: float
    gigabytes: float  # at the peak


def timed(job, *arguments, **named):
    """The result and the seconds of one call."""
    started = time.perf_counter()
    result = job(*arguments, **named)
    return result, time.perf_counter() - started


def median_seconds(jobs, rounds=4, calls=8):
    """By name. The jobs take turns of a few calls, so that a drift of the machine touches all."""
    seconds = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            seconds[name] += [timed(job)[1] for _ in range(calls)]
    return {name: statistics.median(values) for name, values in seconds.items()}


def peak_gigabytes():
    """Of this process. `ru_maxrss` would start from the size of the process that started it."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**20


def alone(job, *arguments):
    """Measure a module's function in a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, job, *arguments).result()


def run(*command, env=None, quiet=False):
    """Measure a program, whose stdout is the result. `env` adds to the environment.

    Linux counts its peak from this process's, so call it before this one has grown.
    """
    started, command = time.perf_counter(), list(map(str, command))
    with (
        tempfile.TemporaryFile("w+") as notes,
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=notes if quiet else None,
            env=os.environ | (env or {}),
            text=True,
        ) as process,
    ):
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            notes.seek(0)
            failed = f"Exit {process.returncode} from: {' '.join(command)}"
            raise SystemExit(notes.read()[-2000:] + failed)
    seconds = time.perf_counter() - started
    return Measured(output, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)


def cli(*arguments, **options):
    """Measure a `broadsheet` command, whose `--json` is the result."""
    done = run(sys.executable, "-m", "broadsheet", *arguments, "--json", **options)
    return done._replace(result=json.loads(done.result))


def peer(python, script, *arguments, **options):
    """The JSON that a script of this folder prints last, in a peer's own environment."""
    return json.loads(run(python, HERE / script, *arguments, **options).result.splitlines()[-1])


def row(*cells):
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _measured(job, *arguments):
    result, seconds = timed(job, *arguments)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return Measured(result, seconds, usage.ru_utime + usage.ru_stime, peak_gigabytes())
