import numpy as np
import pytest

from broadsheet.data import compact, repeats
from broadsheet.data.clock import NO_TIME, SECOND
from broadsheet.data.formats import events, parquet, table, text
from broadsheet.data.impressions import Kind


@pytest.fixture
def spelt():
    """A log as (id, user, second, kind, "item-label ...") tuples."""

    def spell(log):
        rows, items, users = log.impressions, log.catalog.ids.names, log.readers.ids.names
        return [
            (
                rows.id[at],
                users[rows.user[at]] if rows.user[at] >= 0 else None,
                None if rows.time[at] == NO_TIME else int(rows.time[at]) // SECOND,
                Kind(rows.kind[at]).name.lower(),
                " ".join(
                    items[rows.item[c]] + ("" if rows.label[c] < 0 else f"-{rows.label[c]}")
                    for c in np.arange(rows.offsets[at], rows.offsets[at + 1])
                ),
            )
            for at in range(len(rows))
        ]

    return spell


@pytest.fixture
def supplied():
    """The ids in each impression's supplied history."""

    def spell(log):
        rows = log.impressions
        return [
            [log.catalog.ids.names[item] for item in rows.supplied["item"][start:stop]]
            for start, stop in zip(rows.history_start, rows.history_stop, strict=True)
        ]

    return spell


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Call it to make every kind of block a few rows long."""

    def shrink(text_bytes=300):
        monkeypatch.setattr(text, "BLOCK_BYTES", text_bytes)
        monkeypatch.setattr(parquet, "_VALUES_PER_BLOCK", 200)
        monkeypatch.setattr(table, "_ROWS_PER_BLOCK", 70)
        monkeypatch.setattr(events, "_BLOCKS_WORTH_NUMBA", 3)
        monkeypatch.setattr(compact, "BLOCK", 16)
        monkeypatch.setattr(repeats, "_ROWS_COMPARED_AT_ONCE", 8)

    return shrink


@pytest.fixture
def write(tmp_path):
    """Write files by relative name, and return the folder."""

    def write_files(files):
        for name, content in files.items():
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if hasattr(content, "write_parquet"):
                content.write_parquet(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "data"

    return write_files
