"""Train a factor model on simulated ratings and texts, for its time and peak memory.

    python benchmarks/factor_scale.py FOLDER --percent 1 10 100 --model svd-lda [--set KEY=VALUE]

100% is 10 million ratings by 70,000 readers of 100,000 articles with 500 words each. The logs are
written into FOLDER once, and the models are left beside them.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
import tools

_TOPICS, _WORDS, _LENGTH = 50, 30_000, 500


def simulate(folder, share):
    random = np.random.default_rng(0)
    ratings, readers, items = (round(count * share) for count in (10_000_000, 70_000, 100_000))
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = pl.Series(["".join(word) for word in random.choice(letters, (_WORDS, 7))])
    subjects, bodies = random.integers(0, _TOPICS, (items, 3)), []
    for block in np.array_split(subjects, items // 5000 + 1):
        topic = np.take_along_axis(block, random.integers(0, 3, (len(block), _LENGTH)), axis=1)
        word = topic * (_WORDS // _TOPICS) + (_WORDS * random.random(topic.shape) ** 5).astype(int)
        text = words.gather(word.ravel() % _WORDS).reshape(topic.shape)
        bodies.append(text.arr.join(" "))
    body = pl.concat(bodies)
    # A few readers and articles have most of the ratings. A pair that is drawn twice is dropped.
    drawn = [(count * random.random(2 * ratings) ** 2).astype(int) for count in (readers, items)]
    pairs = random.permutation(np.unique(drawn[0] * items + drawn[1]))[:ratings]
    user, item = np.divmod(pairs, items)
    taste = random.normal(0, 0.6, (readers, _TOPICS))
    liking = random.normal(3.4, 0.5, items)[item] + random.normal(0, 0.6, len(item))
    liking += sum(taste[user, subject[item]] for subject in subjects.T) / 2
    folder.mkdir(parents=True)
    title = body.str.head(47) + " " + pl.Series(np.arange(items)).cast(str)
    articles = pl.DataFrame({"item": np.arange(items), "title": title, "body": body})
    articles.write_parquet(folder / "items.parquet")
    time = pl.from_epoch(pl.Series(1_600_000_000 + 3 * np.arange(len(item))))
    events = {"user": user, "item": item, "rating": liking.round().clip(1, 5), "time": time}
    pl.DataFrame(events).write_parquet(folder / "events.parquet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--percent", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--model", default="svd")
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    settings = [f"--set={setting}" for setting in ["encoder=words", *given.set]]
    tools.row("Size", "Seconds", "Processor seconds", "Peak GB")
    for percent in given.percent:
        if not (data := given.folder / str(percent)).exists():
            tools.alone(simulate, data, percent / 100)
        out = given.folder / f"{given.model}-{percent}"
        done = tools.cli("train", data, "--model", given.model, "--out", out, *settings)
        figures = f"{done.seconds:.0f}", f"{done.cpu_seconds:.0f}", f"{done.gigabytes:.1f}"
        tools.row(f"{percent}%", *figures)
