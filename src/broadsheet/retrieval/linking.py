"""Building the index: USearch links each article to its neighbours (HNSW).

Only the links are kept. USearch's own files hold offsets that its loader trusts, whereas a table
of row numbers is checked by its range, and can be walked without a second copy of the vectors.
"""

import numpy as np

from broadsheet import memory
from broadsheet.arrays import Array, offsets_of
from broadsheet.errors import BroadsheetError
from broadsheet.extras import needing
from broadsheet.progress import track
from broadsheet.topics.threads import thread_count

_CONNECTIVITY, _BREADTH = 16, 128
LINKS = 2 * _CONNECTIVITY
_ROWS_PER_STEP = 5000
# A node of USearch's format 2, as far as its bottom layer. Each further layer follows it.
_NODE = np.dtype([("key", "<u8"), ("level", "<i2"), ("count", "<u4"), ("slots", "<u4", LINKS)])
_LAYER_BYTES = 4 + 4 * _CONNECTIVITY
_HEADER_BYTES = 64 + 40


def links_of(vectors: Array) -> Array:
    """Each row's neighbours, padded behind with -1. A row of zeros has none and is nobody's."""
    with needing("index"):
        from usearch.index import Index

    memory.require(
        len(vectors) * (3 * vectors.shape[1] + 30 * LINKS),
        f"Indexing {len(vectors):,} articles",
        "Build the index on a larger machine, and copy the model.",
    )
    links = np.full((len(vectors), LINKS), -1, np.int32)
    # Bytes are precise enough to choose links, and are nearly three times as fast as floats.
    index = Index(
        ndim=vectors.shape[1],
        metric="cos",
        dtype="i8",
        connectivity=_CONNECTIVITY,
        expansion_add=_BREADTH,
    )
    written = np.flatnonzero(vectors.any(axis=1))
    if not len(written):
        return links
    for begin in track(range(0, len(written), _ROWS_PER_STEP), "Indexing articles"):
        rows = written[begin : begin + _ROWS_PER_STEP]
        index.add(rows, vectors[rows], threads=thread_count(None, vectors.size))
    nodes = _nodes(np.frombuffer(index.save(), np.uint8))  # type: ignore[arg-type]
    rows, used = nodes["key"].astype(np.int32), np.arange(LINKS) < nodes["count"][:, None]
    links[rows] = np.where(used, rows[nodes["slots"] * used], -1)
    return links


def _nodes(saved: Array) -> Array:
    """The file holds a matrix of vectors, two headers, each node's level, and the nodes."""
    count, vector_bytes = saved[:8].view("<u4").tolist()
    body = saved[8 + count * vector_bytes + _HEADER_BYTES :]
    levels, nodes = body[: 2 * count].view("<i2"), body[2 * count :]
    starts = offsets_of(_NODE.itemsize + _LAYER_BYTES * levels.astype(np.int64))
    if starts[-1] != len(nodes):
        raise BroadsheetError(
            'This release of USearch has another file format. Run `pip install ".[index]"` in a '
            "clone of Broadsheet."
        )
    windows = np.lib.stride_tricks.sliding_window_view(nodes, _NODE.itemsize)
    return np.asarray(windows[starts[:-1]].view(_NODE)[:, 0])
