"""One table from one file, by its ending."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import polars as pl
from polars.exceptions import PanicException, PolarsError

from broadsheet import limits
from broadsheet.data.formats.delimited import HeaderScore, read_delimited, utf8
from broadsheet.data.formats.folder import ZIP_ERRORS, File, check_archive
from broadsheet.data.formats.table import Table, check_width, column_key
from broadsheet.data.options import FIELDS, ReadOptions
from broadsheet.errors import BroadsheetError

_ENDINGS = ("csv", "tsv", "parquet", "jsonl", "ndjson", "xlsx")


def table_names(kind: str) -> list[str]:
    return [f"{kind}.{ending}" for ending in _ENDINGS]


@contextmanager
def undamaged(file: File, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's refusal of the file into a message."""
    refusals: tuple[type[BaseException], ...] = (PolarsError, PanicException, OSError, *errors)
    try:
        yield
    except BroadsheetError:
        raise
    except refusals as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise BroadsheetError(
            f"{file.name} cannot be read as {file.path.suffix[1:].lower()}: {cause!r}. "
            "Check that it is whole and of that type, or export it again."
        ) from None


def read_table(file: File, kind: str, options: ReadOptions) -> Table:
    known = {*FIELDS[kind], *map(column_key, filter(None, options.columns.values()))}

    def score(cells: Sequence[str | None]) -> int:
        return len(known.intersection(column_key(cell) for cell in cells if cell))

    ending = file.path.suffix.lower()
    with undamaged(file):
        if ending == ".parquet":
            table = _numbered(pl.read_parquet(file.path, glob=False), file.name, 1)
        elif ending in (".jsonl", ".ndjson"):
            table = _json_lines(file)
        else:
            if ending == ".xlsx":
                cells, line = _worksheet(file, kind, score)
            else:
                data = file.path.read_bytes()
                cells, line = read_delimited(data, file.name, score, short_rows=kind != "events")
            table = _under_header(cells, file.name, line)
    if not table.columns:
        raise BroadsheetError(f"{file.name} is empty. Give it a header and rows, or remove it.")
    return table


def _under_header(cells: pl.DataFrame, name: str, line: int) -> Table:
    header = cells.row(0) if len(cells) else ()
    titles = {column: title for column, title in zip(cells.columns, header, strict=False) if title}
    body = cells.slice(1).select(list(titles))
    # Exports that were joined end to end repeat their header.
    repeated = [pl.col(column).eq_missing(title) for column, title in titles.items()]
    if (
        len(repeated) > 1
        and body.select(is_header := pl.all_horizontal(repeated)).to_series().any()
    ):
        body = body.select(pl.when(~is_header).then(pl.all()))
    return replace(_numbered(body, name, line + 1, list(titles.values())), untyped=True)


def _numbered(frame: pl.DataFrame, name: str, first: int, titles: Sequence[str] = ()) -> Table:
    """The table without its empty rows."""
    numbers, length = pl.arange(first, first + len(frame), eager=True, dtype=pl.UInt32), len(frame)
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


def _worksheet(file: File, kind: str, score: HeaderScore) -> tuple[pl.DataFrame, int]:
    """Text cells from the header on, and the header's row number."""
    import fastexcel

    found = []
    with undamaged(file, fastexcel.FastExcelError, *ZIP_ERRORS):
        with zipfile.ZipFile(file.path) as packed:
            check_archive(packed, file)
            for part in packed.namelist():
                _check_extent(packed.read(part).decode(errors="replace"), file)
        book = fastexcel.read_excel(file.path)
        for name in [name for name in book.sheet_names if name.lower() == kind] or book.sheet_names:
            cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            opening = cells.head(limits.ROWS_ABOVE_HEADER + 1).rows()
            ranks = [score(row) * 2 + (sum(map(bool, row)) > 1) for row in opening] or [0]
            at = ranks.index(max(ranks))
            found.append((ranks[at], name, cells.slice(at), at + 1))
    found.sort(key=lambda sheet: -sheet[0])
    if len(found) > 1 and found[0][0] == found[1][0] > 1:
        raise BroadsheetError(
            f"{file.name} has two sheets that could be the {kind}, {found[0][1]!r} and "
            f"{found[1][1]!r}. Put all rows on one sheet, and call it {kind}."
        )
    return found[0][2:] if found else (pl.DataFrame(), 1)


def _check_extent(xml: str, file: File) -> None:
    filled = pl.Series([xml]).str.extract_all(r"""<(\w+:)?c\s[^>]*\br=["'][A-Za-z]+\d+[^>]*[^/]>""")
    places = filled.explode().str.extract_groups(r"""\br=.([A-Za-z]+)(\d+)""").struct.unnest()
    names = places["1"].drop_nulls().unique().str.to_uppercase().str.head(9)
    width = max((reduce(lambda n, c: n * 26 + ord(c) - 64, name, 0) for name in names), default=0)
    height = places.select(pl.col("2").cast(pl.Float64).max()).item() or 0
    if width * height > limits.SHEET_CELLS:
        raise BroadsheetError(
            f"{file.name} spans more than {limits.SHEET_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )


def _json_lines(file: File) -> Table:
    data = utf8(file.path.read_bytes(), file.name)
    # Polars is many times quicker, but crashes on deep nesting and names no row when it fails.
    flat = not re.search(rb"[\[{][^\n]*?[\[{]", data)
    if flat and not re.search(rb"(?:\A|\n)\s*\n", data):
        try:
            lines = pl.scan_ndjson(data, infer_schema_length=None)
            check_width(file.name, len(lines.collect_schema()))
            frame = lines.collect()
            if len({column_key(name) for name in frame.columns}) == frame.width:
                return _numbered(frame, file.name, 1)
        except PolarsError:
            pass
    rows, numbers = [], []
    for number, line in enumerate(io.BytesIO(data), 1):
        try:
            row = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            row = getattr(error, "msg", "nested too deeply, or too long a number")
        if not isinstance(row, dict):
            raise BroadsheetError(
                f"{file.name}, row {number}: not a JSON object ({str(row)[:60]!r}). "
                "Write one object on each line."
            )
        if any(value not in (None, "") for value in row.values()):
            rows.append(row)
            numbers.append(number)
    table = Table.of(rows, file.name)
    return replace(table, numbers=pl.Series(numbers), empty_rows=number - len(rows))
