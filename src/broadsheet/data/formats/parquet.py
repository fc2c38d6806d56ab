"""Parquet files, a block of rows at a time."""

from collections.abc import Collection, Iterator

import polars as pl

from broadsheet.data.formats.folder import File, check_swelling, undamaged
from broadsheet.data.formats.table import check_width

_VALUES_PER_BLOCK = 2**21


class ParquetFile:
    """A few bytes can stand for a billion values, so their number is checked before any is read."""

    def __init__(self, file: File, wanted: Collection[str] | None = None) -> None:
        import pyarrow.parquet

        self._file = file
        with undamaged(file, pyarrow.ArrowException, ValueError):
            footer = pyarrow.parquet.read_metadata(file.path)
            check_width(file.name, footer.num_columns)
            groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
            chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
            self.rows: int = max(footer.num_rows, sum(group.num_rows for group in groups))
            check_swelling(file, sum(chunk.total_uncompressed_size for chunk in chunks))
            check_swelling(file, 8 * max(self.rows, sum(chunk.num_values for chunk in chunks)))
            scan = pl.scan_parquet(file.path, glob=False)
            names = scan.collect_schema().names()
            self.names = [name for name in names if wanted is None or name in wanted]
            read = (one for one in chunks if one.path_in_schema.split(".")[0] in self.names)
            self.values: int = sum(chunk.num_values for chunk in read)
        self._scan = scan.select(pl.nth(names.index(name)) for name in self.names)
        self._step = max(1, self.rows * _VALUES_PER_BLOCK // max(self.values, self.rows, 1))
        self.block_count = self.rows / self._step

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, int]]:
        """Each block with the number of its first row. A file of no rows has one block."""
        first, text = 1, 0
        with undamaged(self._file):
            if self.block_count <= 1:
                frames = iter([self._scan.head(self.rows).collect()])
            else:
                frames = self._scan.collect_batches(chunk_size=self._step)
            for frame in frames:
                # Cells that repeat a text share it until they are converted.
                text += sum(map(_text_bytes, frame))
                check_swelling(self._file, text)
                yield frame, first
                first += len(frame)


def _text_bytes(column: pl.Series) -> int:
    if isinstance(column.dtype, pl.List | pl.Array):
        return _text_bytes(column.explode())
    if isinstance(column.dtype, pl.Struct):
        return sum(map(_text_bytes, column.struct.unnest()))
    if isinstance(column.dtype, pl.String | pl.Binary | pl.Categorical | pl.Enum):
        text = column if column.dtype == pl.Binary else column.cast(pl.String).cast(pl.Binary)
        return int(text.bin.size().cast(pl.Int64).sum())
    return 0
