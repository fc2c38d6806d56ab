"""Time `recommend --all` with a saved model, and for a factor model `implicit` beside it.

    python benchmarks/bulk_feeds.py MODEL [--peer PEER_PYTHON] [--readers N] [--command]

PEER_PYTHON has `implicit`. It is handed the model's own vectors of readers and eligible articles
and what each reader has read, and returns row numbers. Our side also works out each reader's
vector from their history, applies the feed rules, and makes frames with ids and titles.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import tools

import broadsheet as bs
from broadsheet.recommender.bulk import all_feeds
from broadsheet.recommender.rules import FeedRules

RULES = FeedRules(k=10, max_age="none")


def against_peer(answers, users, feeds, seconds, python, folder):
    queries = answers.queries(users, None)
    (readers, items), read = answers.model.factors(queries), answers.read_by(queries)
    eligible = answers.eligible(RULES, queries)
    read = read.where(np.isin(read.rows, eligible))
    given = {"readers": readers, "items": items[eligible], "k": RULES.k, "offsets": read.offsets}
    np.savez(folder / "given.npz", read=np.searchsorted(eligible, read.rows), **given)
    peer = tools.peer(python, "bulk_feeds_peer.py", folder / "given.npz", folder / "found.npy")
    ours = answers.catalog.ids.rows(feeds["item"]).reshape(len(users), RULES.k)
    shared = (eligible[np.load(folder / "found.npy")][:, :, None] == ours[:, None]).any(axis=2)
    print(
        f"implicit: {peer['seconds']:.2f} s with {peer['setting']}; {items.shape[1]} columns; "
        f"{shared.mean():.2%} of picks shared; ratio {peer['seconds'] / seconds:.2f}x"
    )


def main(given, folder):
    if given.command:
        out = folder / "feeds.parquet"
        done = tools.cli("recommend", given.model, "--all", "--max-age", "none", "--out", out)
        print(f"The whole command: {done.seconds:.1f} s, {done.gigabytes:.1f} GB")
    rec = bs.load(given.model)
    names = rec.readers.ids.names
    names[given.readers :] = [""] * len(names[given.readers :])  # as if they were forgotten
    users = np.flatnonzero(names).astype(np.int32)

    def make():
        return pl.concat(all_feeds(rec.answers, RULES, reasons=given.reasons))

    feeds, seconds = min((tools.timed(make) for _ in range(2)), key=lambda done: done[1])
    print(
        f"{rec.model.name}: {len(users):,} readers, {len(rec.catalog):,} articles, {seconds:.2f} s,"
        f" {len(users) / seconds:,.0f} readers a second"
    )
    if given.peer:
        against_peer(rec.answers, users, feeds, seconds, given.peer, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--peer")
    parser.add_argument("--readers", type=int, default=2**31, help="time only the first so many")
    parser.add_argument("--reasons", action="store_true")
    parser.add_argument("--command", action="store_true", help="also time the whole command")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
