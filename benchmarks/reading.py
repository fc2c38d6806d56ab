"""Time and peak memory of `read` and `inspect` on simulated logs of MIND-large's shape.

    python benchmarks/reading.py --peer-python PEER/bin/python
    python benchmarks/reading.py --layouts tables ratings

The peer is the iterator of Microsoft Recommenders, in the environment that `neural_peer.py` names,
without the time that its imports take. Broadsheet's imports count.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import alone, cli, peer, row

# The sizes of a log of 1%, and what else `simulate` is told.
LAYOUTS = {
    "mind": ((10_000, 1_610, 22_000), ["--format", "mind", "--candidates", 37]),
    "tables": ((10_000, 1_610, 22_000), ["--candidates", 37]),
    "ratings": ((700, 100, 100_000), ["--kind", "ratings", "--days", 1000]),
}


def simulated(root: Path, layout: str, percent: int) -> Path:
    if not (folder := root / f"{layout}-{percent}").exists():
        sizes, rest = LAYOUTS[layout]
        named = zip(("users", "items", "impressions"), sizes, strict=True)
        cli("simulate", folder, *(f"--{name}={size * percent}" for name, size in named), *rest)
    return folder


def read(folder: Path) -> int:
    from broadsheet.data.reading import read

    return len(read(folder).impressions.item)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=["mind"])
    parser.add_argument("--percents", nargs="+", type=int, default=[1, 10, 100])
    parser.add_argument("--peer-python", help="the Python of an environment that has the peer")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the logs between runs")
    options = parser.parse_args()
    row("Log", "Candidates", "Reader", "Seconds", "Peak GB")
    with TemporaryDirectory() as scratch:
        for layout in options.layouts:
            for percent in options.percents:
                folder = simulated(options.keep or Path(scratch), layout, percent)
                found = cli("inspect", folder)
                count = found.result["candidates"] or found.result["ratings"]
                runs = [("`inspect`", found.seconds, found.gigabytes)]
                if layout == "mind":
                    ours = alone(read, folder)
                    runs.append(("`read`", ours.seconds, ours.gigabytes))
                if layout == "mind" and options.peer_python:
                    script = "reading_recommenders.py"
                    theirs, seconds, peak, idle = peer(
                        options.peer_python, script, folder, quiet=True
                    )
                    assert theirs == count
                    runs.append((f"Recommenders (imports: {idle:.2f} GB)", seconds, peak))
                for name, seconds, peak in runs:
                    row(
                        f"{layout}, {percent}%", f"{count:,}", name, f"{seconds:.1f}", f"{peak:.2f}"
                    )


if __name__ == "__main__":
    main()
