"""CSV and TSV, as people save them."""

import codecs
import csv
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import polars as pl

from broadsheet import limits
from broadsheet.data.formats.table import check_width
from broadsheet.errors import BroadsheetError

# How well a row's cells fit as the header: the number of known names among them.
HeaderScore: TypeAlias = Callable[[Sequence[str | None]], int]

_SEPARATORS = ",\t;|"
_OPENING_BYTES = 2**18
_BLOCK_BYTES = 2**23
_WIDEST_PATTERN = 200
_BATCH = 100_000


def utf8(data: bytes, name: str, first_line: int = 1) -> bytes:
    """The text without a byte-order mark, and with every line ended by a line feed."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        if not data.isascii():
            data = data.decode("utf-16" if wide else "utf-8-sig").encode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise BroadsheetError(
            f"{name}, line {line}: the text is not UTF-8. Save the file as UTF-8."
        ) from None
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # A longer line covers the whole of one of these stretches.
    stretch = limits.ROW_BYTES // 2
    for start in range(0, len(data) - stretch, stretch):
        if data.find(b"\n", start, start + stretch) < 0:
            first, last = data.rfind(b"\n", 0, start), data.find(b"\n", start)
            if (len(data) if last < 0 else last) - first > limits.ROW_BYTES:
                line = first_line + data.count(b"\n", 0, start)
                raise BroadsheetError(
                    f"{name}, line {line}: longer than {limits.ROW_BYTES // 2**20} MB. "
                    "Put each row on a line of its own, or shorten it."
                )
    return data if data.endswith(b"\n") else data + b"\n"


def read_delimited(
    data: bytes, name: str, score: HeaderScore, *, short_rows: bool
) -> tuple[pl.DataFrame, int]:
    """Text cells from the header on, and the header's row number.

    Without `short_rows`, a row must have a cell for every named column.
    """
    data = utf8(data, name)
    separator, line, start, header = _header(data, score)
    check_width(name, len(header))
    data = data[start:] if start else data
    # Polars is quick, but takes stray quotes and short rows in silence.
    mark = f"\\x{ord(separator):02x}"

    def fits(cell: str, quoting: bool) -> bool:
        row = f"(?:{cell})(?:{mark}(?:{cell})){{{len(header) - 1}}}"
        return len(header) <= _WIDEST_PATTERN and all(
            pl.Series([block.decode()]).str.contains(f"\\A(?:(?:{row})?\\n)*\\z")[0]
            for block in _blocks(data, quoting)
        )

    # Tab-separated files are often written with no quoting at all.
    unquoted = (separator == "\t" or b'"' not in data) and fits(f"[^{mark}\\n]*", False)
    if not unquoted and not fits(f'"(?:[^"]|"")*"|[^"{mark}\\n]*', True):
        return _carefully(data, name, separator, header, line, short_rows), line
    cells = pl.read_csv(
        data,
        has_header=False,
        separator=separator,
        quote_char=None if unquoted else '"',
        schema=_schema(len(header)),
    )
    if unquoted and b'"' in data:
        inner = pl.all().str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"')
        cells = cells.select(inner.fill_null(pl.all()))
    return cells, line


def _blocks(data: bytes, quoting: bool) -> Iterator[bytes]:
    """Runs of whole lines, each of which ends outside quotes if there is `quoting`."""
    start = 0
    while start < len(data):
        stop = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        inside = quoting and data.count(b'"', start, stop) % 2
        while inside and stop < min(len(data), start + limits.ROW_BYTES):
            previous, stop = stop, data.find(b"\n", stop) + 1
            inside = (inside + data.count(b'"', previous, stop)) % 2
        yield data[start:stop]
        start = stop


def _header(data: bytes, score: HeaderScore) -> tuple[str, int, int, list[str]]:
    """The separator, and the number, offset and cells of the line most like a header."""
    lines = data[:_OPENING_BYTES].split(b"\n")[: limits.ROWS_ABOVE_HEADER + 1]
    starts = itertools.accumulate((len(line) + 1 for line in lines), initial=0)
    best, found = (-1, 0, 0), (",", 1, 0, [""])
    for at, (line, start) in enumerate(zip(lines, starts, strict=False)):
        for separator in _SEPARATORS:
            text = line.decode(errors="replace")[: csv.field_size_limit()]
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            filled = sum(bool(cell.strip()) for cell in cells)
            if filled and (rank := (score(cells) * 2 + (filled > 1), -at, filled)) > best:
                best, found = rank, (separator, at + 1, start, cells)
    return found


def _carefully(
    data: bytes, name: str, separator: str, header: list[str], line: int, short_rows: bool
) -> pl.DataFrame:
    width = len(header)
    needed = max((at + 1 for at, title in enumerate(header) if title.strip()), default=0)
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    rows: list[list[str]] = []
    frames, number = [], line
    previous_limit = csv.field_size_limit(limits.FIELD_CHARACTERS)
    try:
        for cells in csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True):
            if len(cells) != width:
                cut_short = len(cells) < needed and not short_rows and "".join(cells).strip()
                if cut_short or "".join(cells[width:]).strip():
                    raise BroadsheetError(
                        f"{name}, row {number}: {len(cells)} cells under a header of {width}. "
                        f"Complete or remove the row, and quote any cell that holds {separator!r}."
                    )
                cells = (cells + [""] * width)[:width]
            rows.append(cells)
            number += 1
            if len(rows) == _BATCH:
                frames.append(pl.DataFrame(rows, _schema(width), orient="row"))
                rows = []
    except csv.Error as error:
        raise BroadsheetError(
            f"{name}, row {number}: a quote is not closed where its cell ends, or the cell is too "
            f'long ({error}). Put quotes around the whole cell, and write each " inside it as "".'
        ) from None
    finally:
        csv.field_size_limit(previous_limit)
    return pl.concat([*frames, pl.DataFrame(rows, _schema(width), orient="row")])


def _schema(width: int) -> pl.Schema:
    return pl.Schema({str(at): pl.String() for at in range(width)})
