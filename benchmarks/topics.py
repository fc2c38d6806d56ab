"""The topic models' speed against tomotopy and BigARTM, and their peak memory.

    python benchmarks/topics.py lda DATA/ap PEER_PYTHON --topics 50 200 1000 --threads 1 2
    python benchmarks/topics.py lda DATA/movies PEER_PYTHON --keep-stop-words
    python benchmarks/topics.py artm DATA/ap PEER_PYTHON
    python benchmarks/topics.py memory

PEER_PYTHON has `tomotopy`, `bigartm10` and `scipy`. Our time is all of `fit`, compiled
beforehand; a peer's is its training loop alone.
"""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import tools
from scipy import sparse

from broadsheet.text.counts import WordCounter
from broadsheet.topics import ARTM, LDA


def peer(python, name, counts, **settings):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "counts.npz"
        sparse.save_npz(path, counts, compressed=False)
        return tools.peer(python, "topics_peers.py", name, path, json.dumps(settings))


def timed_fit(model, counts):
    type(model)(2).fit(counts[:20])
    return {"seconds": tools.timed(model.fit, counts)[1], "likelihood": model.log_likelihood_}


def show(case, ours, theirs):
    print(
        f"{case}: {ours['seconds']:.2f} s against {theirs['seconds']:.2f} s = "
        f"{theirs['seconds'] / ours['seconds']:.2f}x; log likelihood per token "
        f"{ours['likelihood']:.3f} against {theirs['likelihood']:.3f}",
        flush=True,
    )


def lda(counts, topics, threads, arguments):
    sweeps = arguments.iterations
    ours = timed_fit(LDA(topics, sweeps=sweeps, threads=threads), counts)
    theirs = peer(arguments.peer, "tomotopy", counts, topics=topics, threads=threads, sweeps=sweeps)
    show(f"{topics} topics, {threads} threads", ours, theirs)


def artm(counts, topics, threads, arguments):
    """For each way to run BigARTM, our time to reach its likelihood."""
    curve = ARTM(topics, passes=3 * arguments.iterations, threads=threads).fit(counts).history_
    for inner, reuse, fewer in [(1, True, 1), (3, True, 2), (10, False, 4)]:
        passes = arguments.iterations // fewer
        settings = {"passes": passes, "document_passes": inner, "reuse": reuse}
        theirs = peer(arguments.peer, "bigartm", counts, topics=topics, threads=threads, **settings)
        needed = next((done for done, fit in curve if fit >= theirs["likelihood"]), curve[-1][0])
        ours = timed_fit(ARTM(topics, passes=needed, threads=threads), counts)
        show(f"{topics} topics, {threads} threads, {needed} passes, peer {settings}", ours, theirs)


def memory(documents=250_000, length=200, words=50_000, batch=5_000):
    """Simulated text: 50 million tokens drawn by Zipf's law."""
    random, chances = np.random.default_rng(0), 1 / np.arange(100, words + 100)
    pool = random.choice(words, 1 << 22, p=chances / chances.sum()).astype(np.int32)
    offsets, blocks = np.arange(batch + 1, dtype=np.int32) * length, []
    for _ in range(documents // batch):
        drawn = pool[random.integers(len(pool), size=batch * length)]
        parts = np.ones(len(drawn), np.int32), drawn, offsets.copy()
        blocks.append(sparse.csr_array(parts, (batch, words)))
        blocks[-1].sum_duplicates()
    counts = sparse.vstack(blocks, format="csr")
    del blocks
    _, seconds = tools.timed(LDA(200, sweeps=2).fit, counts)
    peak = tools.peak_gigabytes() * 2**30 / 1e9
    print(
        f"{counts.sum():,} tokens, 2 sweeps in {seconds:.1f} s; peak {peak:.2f} GB with the input"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["lda", "artm", "memory"])
    parser.add_argument("data", type=Path, nargs="?", help="a folder with items.parquet")
    parser.add_argument("peer", nargs="?")
    parser.add_argument("--topics", type=int, nargs="+", default=[50, 200])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--keep-stop-words", action="store_true")
    arguments = parser.parse_args()
    if arguments.what == "memory":
        memory()
        return
    counter = WordCounter(min_documents=5, common_share=1 if arguments.keep_stop_words else 0.001)
    counts = counter.fit_transform(pl.read_parquet(arguments.data / "items.parquet")["body"])
    print(f"{counts.shape[0]:,} documents, {counts.shape[1]:,} words, {counts.sum():,} tokens")
    for topics, threads in product(arguments.topics, arguments.threads):
        {"lda": lda, "artm": artm}[arguments.what](counts, topics, threads, arguments)


if __name__ == "__main__":
    main()
