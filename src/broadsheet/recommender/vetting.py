"""Reading a model folder's files as a stranger's: whoever alters one can redo its checksum too."""

from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import safetensors.numpy

from broadsheet import memory
from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.recommender.recommender import Recommender

_BYTES_PER_CELL = 50  # of a table, once it is Python objects
_TOO_LARGE = "Use a larger machine, or check where the model came from."


def check_file(path: Path, most_bytes: int) -> None:
    if path.resolve().parent != path.parent.resolve():
        raise BroadsheetError(
            f"{path} is a link that leads out of the model's folder. If you trust it, copy the "
            "folder with `cp -rL`."
        )
    if (size := path.stat().st_size) > most_bytes:
        raise BroadsheetError(
            f"{path} has {size:,} bytes, and the limit is {most_bytes:,}. Copy the model again."
        )


def read_arrays(path: Path) -> dict[str, Array]:
    memory.require(path.stat().st_size, f"Loading {path}", _TOO_LARGE)
    arrays: dict[str, Array] = safetensors.numpy.load_file(path)
    for name, array in arrays.items():
        if not is_finite(array):
            raise ValueError(f"{name} holds NaN or infinity")
    return arrays


def is_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def read_table(path: Path, columns: dict[str, pl.DataType]) -> pl.DataFrame:
    """A few bytes of Parquet can stand for any number of rows, or copies of a long text."""
    import pyarrow.parquet

    layout = pyarrow.parquet.read_metadata(path)
    groups = [layout.row_group(at) for at in range(layout.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    cells = max(layout.num_rows * layout.num_columns, sum(one.num_values for one in chunks))
    packed = sum(one.total_uncompressed_size for one in chunks)
    memory.require(packed + cells * _BYTES_PER_CELL, f"Loading {path}", _TOO_LARGE)
    table = pl.read_parquet(path, glob=False, hive_partitioning=False)
    if any(table.schema.get(name) != kind for name, kind in columns.items()):
        raise ValueError(f"{path.name} has other columns than a model's")
    lists = cs.by_dtype(pl.List(pl.String)).explode()
    sizes = (texts.str.len_bytes().cast(pl.Int64).sum() for texts in (cs.string(), lists))
    characters = sum(size[0] for size in table.select(*sizes))
    memory.require(characters, f"Loading {path}", _TOO_LARGE)
    return table


def try_out(rec: Recommender) -> None:
    """Score once, so that parts which do not fit each other fail now and not in a request."""
    with rec.lock:
        rows = np.arange(len(rec.catalog))
        ends = np.concatenate([rows[:1], rows[-1:]])
        history = [rec.catalog.ids.names[row] for row in ends.tolist()]
        query, _ = rec.answers.query(next(iter(rec.readers.ids.names), None), history)
        for model in rec.model, rec.baseline:
            scores = model.score(query.with_items(ends))
            if scores.shape != ends.shape or not is_finite(scores):
                raise ValueError("it gives scores that are no numbers")
        rec.model.explain(query.with_items(ends))
