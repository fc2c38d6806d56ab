"""Recall@100 and time of the index against exact search, one query at a time on one core.

    python benchmarks/catalogue_index.py 1000000 --links links.npy    # simulated vectors
    python benchmarks/catalogue_index.py DATA/mind/train              # MiniLM's, of real titles

`--links` keeps the built index for the next run. A query is an article of the catalogue, which is
left out of its own answer. Exact search is the quicker of the product's own and of BLAS.
"""

import argparse
import statistics
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tools
from simulated_vectors import profile, simulated_vectors
from threadpoolctl import threadpool_limits

import broadsheet as bs
from broadsheet.data.catalog import Catalog
from broadsheet.retrieval.eligibility import Barred
from broadsheet.retrieval.exact import best_products
from broadsheet.retrieval.index import Index
from broadsheet.retrieval.linking import links_of
from broadsheet.retrieval.lists import Lists
from broadsheet.retrieval.nearest import NearestTexts
from broadsheet.text.pretrained import ENGLISH, SentenceEncoder

COUNT, QUERIES, TIMED = 100, 500, 15


def vectors_of(source):
    if source.isdecimal():
        return simulated_vectors(int(source))
    texts = sorted({article.lead for article in bs.read(source).catalog.articles} - {""})
    return np.random.default_rng(0).permutation(SentenceEncoder.open(ENGLISH).encode(texts))


def milliseconds(search, queries):
    return 1000 * statistics.median(tools.timed(search, query)[1] for query in queries)


def compare(vectors, index, catalog, share):
    random = np.random.default_rng(1)
    rows = np.flatnonzero(random.random(len(vectors)) < share).astype(np.int32)
    queries = random.choice(rows, (QUERIES, 1), replace=False)

    def exact(some):
        barred = Barred.of(catalog, Lists.of(some, np.arange(len(some) + 1)))
        return best_products(vectors, rows, vectors[some], COUNT, barred).rows

    def blas(one):
        return np.argpartition((vectors @ vectors[one[0]])[rows], -COUNT)[-COUNT:]

    def walk(one):
        barred = Barred.of(catalog, Lists.of(one))
        return index.search(vectors, rows, vectors[one], index.breadth, barred).rows[:COUNT]

    truth = exact(queries[:, 0]).reshape(QUERIES, COUNT)
    recalls = [np.isin(best, walk(one)).mean() for best, one in zip(truth, queries, strict=True)]
    scan = min(milliseconds(search, queries[:TIMED]) for search in (exact, blas))
    walked = milliseconds(walk, queries)
    recall = f"{np.mean(recalls):.3f} ± {1.96 * np.std(recalls) / QUERIES**0.5:.3f}"
    times = f"{scan:.1f} ms", f"{walked:.2f} ms", f"{scan / walked:.1f}x"
    tools.row(f"{share:.0%}", recall, *times, "index" if index.wins(rows) else "exact")


def scan_recall(vectors, catalog):
    """Of retrieval without an index, which scans the main axes."""
    text = SimpleNamespace(matrix=vectors, training_rows=len(vectors))
    nearest, rows = NearestTexts(text), np.arange(len(vectors), dtype=np.int32)
    queries = np.random.default_rng(1).choice(rows, QUERIES, replace=False)
    barred = Barred.of(catalog, Lists.of(queries, np.arange(QUERIES + 1)))
    truth, found = (
        search(vectors[queries], rows, COUNT, barred).rows.reshape(QUERIES, COUNT)
        for search in (nearest.exact, nearest.rough)
    )
    return np.mean([np.isin(best, near).mean() for best, near in zip(truth, found, strict=True)])


def main(source, kept):
    vectors = vectors_of(source)
    if len(vectors) < 100_000:
        print({name: round(value, 3) for name, value in profile(vectors).items()})
    if kept and kept.exists():
        links = np.load(kept)
    else:
        started, links = time.process_time(), links_of(vectors)
        print(f"Built in {time.process_time() - started:.0f} s of processor time")
        if kept:
            np.save(kept, links)
    catalog = Catalog()
    catalog.rows([str(row) for row in range(len(vectors))])
    print(f"Recall@100 of retrieval with no index: {scan_recall(vectors, catalog):.3f}")
    tools.row(f"Eligible of {len(vectors):,}", "Recall@100", "Exact", "Index", "Ratio", "Chosen")
    with threadpool_limits(1):
        for share in (1, 0.5, 0.2, 0.05):
            compare(vectors, Index(links), catalog, share)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a number of articles to simulate, or a data folder")
    parser.add_argument("--links", type=Path)
    given = parser.parse_args()
    main(given.source, given.links)
