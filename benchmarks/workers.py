"""Whole commands on one and on two Ray workers, start-up included, on simulated logs.

    python benchmarks/workers.py WORK [--commands predict train] [--workers 1 2]

WORK keeps the logs of scaling.py, and the results, so that runs may be made one at a time. A count
of 0 workers is the plain command with one thread, and no Ray.
"""

import argparse
import json
from pathlib import Path

from scaling import write_logs
from tools import ONE_THREAD, alone, cli, row


def logs(work, percent):
    if not (folder := work / str(percent)).joinpath("later").exists():
        alone(write_logs, folder, percent)
    return folder


def predict(work, workers, options):
    """CAUM at the paper's sizes. Its speed does not depend on how long it has learned."""
    data, model = logs(work, 1), work / "paper"
    if not model.exists():
        brief = ["--model=caum", "--preset=paper", "--set=max_steps=3", "--set=validation=0"]
        cli("train", data / "train", *brief, "--out", model)
    out = work / f"scores-{workers}.parquet"
    return cli("predict", model, data / "later", "--out", out, *options, env=ONE_THREAD), None


def train(work, workers, options):
    epoch = ["--model=caum", "--set=encoder=words", "--set=epochs=1", "--set=refit=false"]
    out, options = work / f"words-{workers}", ["--holdout=0.2", *options]
    done = cli("train", logs(work, 10) / "train", *epoch, "--out", out, *options, env=ONE_THREAD)
    validation = done.result["validation"]
    return done, "AUC {:.4f} [{:.3f}, {:.3f}]".format(
        validation["auc"], *validation["intervals"]["auc"]
    )


def score_gap(work, workers):
    import polars as pl

    one, other = (pl.read_parquet(work / f"scores-{count}.parquet") for count in (1, workers))
    assert one.drop("score").equals(other.drop("score"))
    return f"scores differ by {(one['score'] - other['score']).abs().max():.1e} at most"


def main():
    jobs = {"predict": predict, "train": train}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--commands", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--workers", nargs="+", type=int, default=[1, 2])
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    row("Command", "Workers", "Seconds", "Against one", "Result")
    row(*["---"] * 5)
    for name in given.commands:
        for workers in given.workers:
            done, result = jobs[name](given.work, workers, ["--workers", workers] * bool(workers))
            (given.work / f"{name}-{workers}.json").write_text(json.dumps(done.seconds))
            ratio = ""
            if workers != 1 and (one := given.work / f"{name}-1.json").exists():
                ratio = f"{json.loads(one.read_text()) / done.seconds:.2f}x"
                result = result or score_gap(given.work, workers)
            row(name, workers, f"{done.seconds:.1f}", ratio, result or "")


if __name__ == "__main__":
    main()
