"""Simulated logs as files."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of, owners, spans
from broadsheet.data.clock import SECOND
from broadsheet.data.simulate.behaviour import Visits
from broadsheet.data.simulate.world import as_datetimes
from broadsheet.errors import BroadsheetError
from broadsheet.files import replacing
from broadsheet.progress import track

_NOTICE = "SIMULATED.txt"
_LONGEST_HISTORY = 100
_CHUNK = 100_000


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Yield a draft that replaces the folder, unless that holds anything we did not write."""
    if folder.is_file():
        raise BroadsheetError(f"{folder} is a file. Choose a new or empty folder.")
    if folder.is_dir() and any(folder.iterdir()):
        notice = folder / _NOTICE
        if not notice.is_file() or notice.read_bytes() != _notice(folder):
            raise BroadsheetError(
                f"{folder} holds files that the simulator did not write. "
                "Choose a new or empty folder."
            )
    with replacing(folder) as draft:
        draft.mkdir()
        yield draft
        (draft / _NOTICE).write_bytes(_notice(draft))


def _notice(folder: Path) -> bytes:
    lines = ["Simulated by Broadsheet. No article, place or reader here is real.", ""]
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            lines.append(path.name)
        elif path.name != _NOTICE:
            with path.open("rb") as file:
                lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}")
    return "\n".join([*lines, ""]).encode(errors="replace")


def write_tables(folder: Path, **tables: Iterable[pl.DataFrame]) -> None:
    """Each table from its blocks of rows."""
    for name, blocks in tables.items():
        with (folder / f"{name}.csv").open("wb") as file:
            for at, block in enumerate(blocks):
                flat = block.with_columns(pl.col(pl.List(pl.String)).list.join("; "))
                flat.write_csv(file, include_header=not at, datetime_format="%Y-%m-%dT%H:%M:%SZ")


def write_mind(folder: Path, items: pl.DataFrame, users: pl.DataFrame, visits: Visits) -> None:
    news = items.select(
        *("item", "category", "subcategory", "title", "abstract", "url"),
        in_title=_mentions(items, "title", 0, "G"),
        in_abstract=_mentions(items, "abstract", 1, "O"),
    )
    news.write_csv(folder / "news.tsv", separator="\t", include_header=False, quote_style="never")

    # A history is the reader's clicks before the visit, found by one key of reader and second.
    offsets = offsets_of(visits.lengths)
    clicks = np.flatnonzero(visits.clicked)
    owner = np.searchsorted(offsets, clicks, "right") - 1
    reader_keys = visits.user.astype(np.int64) << 36
    keys = reader_keys[owner] + (visits.time[owner] + visits.lag) // SECOND
    order = keys.argsort(kind="stable")
    keys, read = keys[order], visits.item[clicks[order]]
    stop = np.searchsorted(keys, reader_keys + visits.time // SECOND)
    start = np.maximum(np.searchsorted(keys, reader_keys), stop - _LONGEST_HISTORY)
    labelled = pl.concat([items["item"] + "-0", items["item"] + "-1"], rechunk=True)
    with (folder / "behaviors.tsv").open("wb") as file:
        for first in track(range(0, len(visits.user), _CHUNK), "Writing behaviors"):
            chunk = slice(first, first + _CHUNK)
            past, past_offsets = spans(start[chunk], stop[chunk])
            shown, shown_offsets = spans(offsets[:-1][chunk], offsets[1:][chunk])
            candidates = visits.item[shown] + len(items) * visits.clicked[shown]
            lines = {
                "id": np.arange(len(past_offsets) - 1) + first + 1,
                "user": users["user"].gather(visits.user[chunk]),
                "time": as_datetimes(visits.time[chunk]).dt.strftime("%-m/%-d/%Y %-I:%M:%S %p"),
                "history": _joined(items["item"].gather(read[past]), past_offsets),
                "candidates": _joined(labelled.gather(candidates), shown_offsets),
            }
            pl.DataFrame(lines).write_csv(
                file, separator="\t", include_header=False, quote_style="never"
            )


def _joined(words: pl.Series, offsets: Array) -> pl.Series:
    frame = pl.DataFrame({"line": owners(offsets), "word": words}).set_sorted("line")
    lines = frame.group_by("line").agg("word").with_columns(pl.col("word").list.join(" "))
    every = pl.DataFrame({"line": np.arange(len(offsets) - 1, dtype=np.int32)})
    return every.join(lines, "line", "left", maintain_order="left")["word"]


def _mentions(items: pl.DataFrame, field: str, entity: int, kind: str) -> pl.Series:
    def mention(text: str, name: str) -> str:
        found = {
            "Label": name,
            "Type": kind,
            "WikidataId": f"X{zlib.crc32(name.encode())}",
            "Confidence": 1.0,
            "OccurrenceOffsets": [text.index(name)],
            "SurfaceForms": [name],
        }
        return json.dumps([found])

    return pl.Series(list(map(mention, items[field], items["entities"].list.get(entity))))
