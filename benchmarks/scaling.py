"""Time and peak memory of each command on simulated logs shaped like MIND-large.

    python benchmarks/scaling.py WORK [--percent 1 10 100] [--commands train evaluate]

WORK keeps the logs (4 GB at full size) and the models between runs. A command is stopped after
`--seconds`, and its total is then extrapolated from the progress between its first note and
its last. Articles are read by the mean of MiniLM's word vectors: as wide as the default encoder's
output, but fast enough that the figures are the log's and not the encoder's.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from tools import alone, row

READERS, ARTICLES, IMPRESSIONS, CANDIDATES = 1_000_000, 161_000, 2_200_000, 37
COMMANDS = {
    "inspect": "inspect {size}/train",
    "train": "train {size}/train --out {size}/model --set encoder_model={work}/encoder "
    "--set max_steps={steps}",
    "evaluate": "evaluate {size}/model {size}/later",
    "predict": "predict {size}/model {size}/later --out {size}/scores.parquet",
    "recommend": "recommend {size}/model --all --out {size}/feeds.parquet",
}
PROGRESS = re.compile(r"(.+): ([\d,]+) of ([\d,]+), about")


def write_logs(folder, percent):
    """Two weeks of one site, a week in each log. As in MIND, the rows are not in time order."""
    import broadsheet as bs

    sizes = [count * percent // 100 for count in (READERS, ARTICLES, 2 * IMPRESSIONS)]
    both = bs.simulate(*sizes, seed=7, days=14, candidates=CANDIDATES).write(
        folder / "both", "mind"
    )
    lines = (both / "behaviors.tsv").read_bytes().splitlines(keepends=True)
    for name, week in (("train", lines[: len(lines) // 2]), ("later", lines[len(lines) // 2 :])):
        random.Random(0).shuffle(week)
        (folder / name).mkdir(exist_ok=True)
        with (folder / name / "behaviors.tsv").open("wb") as file:
            file.writelines(week)
        shutil.copy(both / "news.tsv", folder / name)
    shutil.rmtree(both)


def write_encoder(folder):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.models import StaticEmbedding

    from broadsheet.text.pretrained import ENGLISH

    whole = SentenceTransformer(ENGLISH, device="cpu")
    table = whole[0].auto_model.embeddings.word_embeddings.weight.detach()
    words = StaticEmbedding(whole.tokenizer.backend_tokenizer, table - table.mean(dim=0))
    SentenceTransformer(modules=[words], device="cpu").save(str(folder))


def measure(arguments, limit):
    """The seconds, the peak gigabytes, and how they were found."""
    command, started, notes = [sys.executable, "-m", "broadsheet", *arguments], time.monotonic(), []
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        (timer := threading.Timer(limit, process.terminate)).start()
        for line in process.stderr:
            print(f"{time.monotonic() - started:5.0f} s  {line}", end="", file=sys.stderr)
            if found := PROGRESS.match(line):
                done, total = (int(number.replace(",", "")) for number in found.groups()[1:])
                notes.append((found[1], time.monotonic() - started, done, total))
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
    seconds, gigabytes = time.monotonic() - started, usage.ru_maxrss / 2**20
    if not status:
        return seconds, gigabytes, "to the end"
    notes = [note for note in notes if note[0] == notes[-1][0]]
    if seconds < limit or len(notes) < 2:
        raise SystemExit(f"Failed, or too slow to extrapolate: {' '.join(command)}")
    (stage, first, before, _), (_, last, done, total) = notes[0], notes[-1]
    rate = (done - before) / (last - first)
    how = f"extrapolated from {limit} s; {stage.lower()} at {60 * rate / total:.2%} a minute"
    return last + (total - done) / rate, gigabytes, how


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--percent", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--steps", type=int, default=1500, help="the cap for caum, within blend")
    options = parser.parse_args()
    work = options.work.resolve()
    if not (work / "encoder").exists():
        alone(write_encoder, work / "encoder")
    row("Command", "Share of MIND-large", "Seconds", "Peak GB", "Measured")
    row(*["---"] * 5)
    for percent in options.percent:
        size = work / str(percent)
        if not (size / "later" / "news.tsv").exists():
            alone(write_logs, size, percent)
        for name in options.commands:
            words = COMMANDS[name].split()
            arguments = [word.format(work=work, size=size, steps=options.steps) for word in words]
            seconds, gigabytes, how = measure(arguments, options.seconds)
            row(name, f"{percent}%", f"{seconds:,.0f}", f"{gigabytes:.2f}", how)


if __name__ == "__main__":
    main()
