"""One table from one file, by its ending."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl
from polars.exceptions import PolarsError

from broadsheet.data.formats.delimited import read_delimited
from broadsheet.data.formats.folder import File, undamaged
from broadsheet.data.formats.guesses import guessed_fields
from broadsheet.data.formats.parquet import ParquetFile
from broadsheet.data.formats.table import Blocks, Table, check_size, column_key
from broadsheet.data.formats.text import Lines, block_count, line_blocks
from broadsheet.data.formats.workbook import read_worksheet
from broadsheet.data.options import FIELDS, ReadOptions
from broadsheet.errors import BroadsheetError

ENDINGS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xlsx")
# Of a repeated key the first counts, as it does for Polars.
_DECODER = json.JSONDecoder(object_pairs_hook=lambda pairs: dict(pairs) | dict(reversed(pairs)))


def table_names(kind: str) -> list[str]:
    return [kind + ending for ending in ENDINGS]


def read_table(file: File, kind: str, options: ReadOptions) -> Blocks:
    known = {*FIELDS[kind], *map(column_key, filter(None, options.columns.values()))}

    def score(cells: Sequence[str | None]) -> int:
        names = [column_key(cell) for cell in cells if cell and cell.strip()]
        likely = len(guessed_fields([name for name in names[:50] if name not in known], kind)) > 1
        return 4 * len(known.intersection(names)) + 2 * likely + (len(names) > 1)

    ending = file.path.suffix.lower()
    parquet = ParquetFile(file) if ending == ".parquet" else None

    def tables() -> Iterator[Table]:
        if parquet:
            return (_numbered(frame, file.name, first) for frame, first in parquet)
        if ending == ".xlsx":
            return _under_header([read_worksheet(file, kind, score)], file.name)
        if ending in (".csv", ".tsv"):
            blocks = read_delimited(file, score, short_rows=kind != "events")
            return _under_header(blocks, file.name)
        return _json_tables(file)

    def read() -> Iterator[Table]:
        with undamaged(file):
            blocks = tables()
            if (first := next(blocks, None)) is None or not first.columns:
                raise BroadsheetError(
                    f"{file.name} is empty. Give it a header and rows, or remove it."
                )
            yield first
            yield from (replace(table, opening=False) for table in blocks)

    count = parquet.block_count if parquet else 1 if ending == ".xlsx" else block_count(file)
    return Blocks(file.path.name, read, count)


def _under_header(blocks: Iterable[tuple[pl.DataFrame, int]], name: str) -> Iterator[Table]:
    titles = None
    for cells, first in blocks:
        if titles is None:
            header = zip(cells.columns, cells.row(0) if len(cells) else (), strict=False)
            titles = {column: title for column, title in header if title}
            cells, first = cells.slice(1), first + 1
        body = cells.select(list(titles))
        # Exports that were joined end to end repeat their header, byte-order mark and all.
        if len(titles) > 1 and (body[:, -1] == [*titles.values()][-1]).any():
            is_header = pl.all_horizontal(
                pl.col(column).str.strip_chars('\ufeff"').eq_missing(title)
                for column, title in titles.items()
            )
            body = body.select(pl.when(~is_header).then(pl.all()))
        yield replace(_numbered(body, name, first, list(titles.values())), untyped=True)


def _numbered(frame: pl.DataFrame, name: str, first: int, titles: Sequence[str] = ()) -> Table:
    """The table without its empty rows."""
    numbers, length = pl.arange(first, first + len(frame), eager=True), len(frame)
    empty = pl.repeat(frame.width > 0, length, eager=True)
    for column in frame:
        if not empty.any():
            break
        is_text = column.dtype == pl.String
        empty &= (column.str.strip_chars() == "").fill_null(True) if is_text else column.is_null()
    if empty.any():
        frame, numbers = frame.filter(~empty), numbers.filter(~empty)
    columns = zip(titles or frame.columns, frame, strict=True)
    return Table.named(name, columns, numbers=numbers, empty_rows=length - len(frame))


def _json_tables(file: File) -> Iterator[Table]:
    """A block has every column of the blocks before it, even if none of its rows does."""
    names: list[str] = []
    for lines in line_blocks(file):
        table = _flat_objects(lines, file.name) or _objects(lines, file.name)
        nulls = pl.Series(dtype=pl.Null).clear(len(table))
        table.columns = dict.fromkeys(names, nulls) | table.columns
        names = list(table.columns)
        check_size(file.name, len(table), len(names))
        yield table


def _flat_objects(lines: Lines, name: str) -> Table | None:
    """Polars is many times quicker, but crashes on deep nesting and names no row when it fails."""
    text = pl.Series([lines.data]).cast(pl.String)
    value = r'"(?:[^"\\\n]|\\[^u\n]|\\u[0-9a-ce-fA-CE-F])*"|[^"\[\]{}\n]'
    if not text.str.contains(rf"\A(?:\{{(?:{value})*\}} *\n)*\z")[0]:
        return None
    try:
        scan = pl.scan_ndjson(lines.data, infer_schema_length=None)
        check_size(name, lines.feeds, len(scan.collect_schema()))
        frame = scan.collect()
    except PolarsError:
        return None
    if len({column_key(title) for title in frame.columns}) < frame.width:
        return None
    return _numbered(frame, name, lines.first)


def _objects(lines: Lines, name: str) -> Table:
    rows, numbers = [], []
    for number, line in enumerate(io.BytesIO(lines.data), lines.first):
        try:
            row = _DECODER.decode(line.decode()) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            row = getattr(error, "msg", "nested too deeply, or too long a number")
        if not isinstance(row, dict):
            raise BroadsheetError(
                f"{name}, row {number}: not a JSON object ({str(row)[:60]!r}). "
                "Write one object on each line."
            )
        if any(value not in (None, "") for value in row.values()):
            rows.append(row)
            numbers.append(number)
    check_size(name, len(rows), len(set().union(*rows)))
    numbered = pl.Series(numbers, dtype=pl.Int64)
    return replace(Table.of(rows, name), numbers=numbered, empty_rows=lines.feeds - len(rows))
