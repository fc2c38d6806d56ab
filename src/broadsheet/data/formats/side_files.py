"""Entity vectors and triples, which may lie beside the files of any layout."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.formats.cells import unquoted
from broadsheet.data.formats.folder import File, Folder
from broadsheet.data.formats.table import Table
from broadsheet.data.formats.text import line_blocks
from broadsheet.data.knowledge import Knowledge


def read_knowledge(folder: Folder) -> Knowledge:
    knowledge = Knowledge(
        _vectors(folder.find_nearby("entity_embedding.vec")),
        _vectors(folder.find_nearby("relation_embedding.vec")),
    )
    for table in _lines(folder.find_nearby("triples.tsv")):
        parts = table.text("line").str.split("\t")
        table.refuse(parts.list.len() != 3, "expected a head, a relation and a tail, with tabs.")
        columns = (unquoted(parts.list.get(at).str.strip_chars()) for at in range(3))
        knowledge.triples += zip(*columns, strict=True)
    return knowledge


def _lines(file: File | None) -> Iterator[Table]:
    """The lines that are not empty, a block at a time."""
    if file is None:
        return
    for block in line_blocks(file):
        lines = pl.Series([block.data]).cast(pl.String).str.split("\n").explode().str.strip_chars()
        if len(filled := (lines != "").arg_true()):
            yield Table(file.name, {"line": lines.gather(filled)}, filled + block.first)


def _vectors(file: File | None) -> dict[str, Array]:
    vectors: dict[str, Array] = {}
    size = None
    for table in _lines(file):
        lines = table.text("line")
        parts = lines.str.split("\t" if "\t" in lines[0] else " ")
        size = size or len(parts[0]) - 1
        table.refuse(
            parts.list.len() != max(size, 1) + 1,
            f"expected an id and {size or 'some'} numbers, with tabs between them.",
        )
        numbers = parts.list.slice(1).explode().cast(pl.Float32, strict=False)
        values = numbers.to_numpy(writable=True).reshape(-1, size)
        table.refuse(pl.Series(~np.isfinite(values).all(axis=1)), "a value is not a number.")
        vectors.update(zip(parts.list.first(), values, strict=True))
    return vectors
