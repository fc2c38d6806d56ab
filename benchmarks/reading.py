"""Time and peak memory of reading a simulated log in MIND's layout and as a user's own CSV files.

    python benchmarks/reading.py --impressions 200000

The peer is a plain loop over MIND's files: it splits each line in Python, and looks up
each id in a dict. It builds lists of row numbers, and skips the times and the entities.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from broadsheet.data.reading import read
from broadsheet.data.simulate import simulate


def write(folder: Path, impressions: int, layouts: list[str]) -> None:
    # The proportions of MIND-large's training split.
    users, items = max(impressions // 3, 1), max(impressions // 22, 100)
    simulation = simulate(users, items, impressions, candidates=37)
    for layout in layouts:
        simulation.write(folder / layout, layout)


def with_broadsheet(folder: Path) -> int:
    return len(read(folder).impressions.item)


def line_by_line(folder: Path) -> int:
    with (folder / "news.tsv").open(encoding="utf-8") as lines:
        rows = {line.split("\t")[0]: row for row, line in enumerate(lines)}
    histories, candidates, labels = [], [], []
    with (folder / "behaviors.tsv").open(encoding="utf-8") as lines:
        for line in lines:
            *_, history, shown = line.rstrip("\n").split("\t")
            pairs = [word.split("-") for word in shown.split()]
            histories.append([rows[item] for item in history.split()])
            candidates.append([rows[item] for item, _ in pairs])
            labels.append([int(label) for _, label in pairs])
    return sum(map(len, candidates))


def measured(job, *arguments):
    start = time.perf_counter()
    result = job(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return result, time.perf_counter() - start, peak


def alone(job, *arguments):
    """Run in a new process, so that the peak memory is the job's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, job, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impressions", type=int, default=200_000)
    parser.add_argument("--layouts", nargs="+", default=["mind", "tables"])
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        _, seconds, peak = alone(write, Path(scratch), options.impressions, options.layouts)
        print(f"simulate and write      {seconds:6.1f} s {peak:5.2f} GB")
        for layout in options.layouts:
            for job in [with_broadsheet, line_by_line][: 2 if layout == "mind" else 1]:
                count, seconds, peak = alone(job, Path(scratch, layout))
                name = f"{layout}, {job.__name__.replace('_', ' ')}"
                print(f"{name:23} {seconds:6.1f} s {peak:5.2f} GB {count:12,} candidates")


if __name__ == "__main__":
    main()
