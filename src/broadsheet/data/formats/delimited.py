"""CSV and TSV, as people save them."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from broadsheet import limits
from broadsheet.data.formats.cells import unquoted
from broadsheet.data.formats.folder import File
from broadsheet.data.formats.table import check_size
from broadsheet.data.formats.text import line_blocks
from broadsheet.errors import BroadsheetError

# How well a row's cells fit as the header. Of rows that fit equally, the first is taken.
HeaderScore: TypeAlias = Callable[[Sequence[str | None]], int]

_SEPARATORS = ",\t;|"
_OPENING_BYTES = 2**18
_WIDEST_PATTERN = 200


def read_delimited(
    file: File, score: HeaderScore, *, short_rows: bool
) -> Iterator[tuple[pl.DataFrame, int]]:
    """Blocks of text cells from the header on, each with the number of its first row.

    Without `short_rows`, a row must have a cell for every named column.
    """
    blocks = line_blocks(file, quoting=True)
    if (opening := next(blocks, None)) is None:
        return
    separator, number, start, header = _header(opening.data, score)
    named = max((at + 1 for at, title in enumerate(header) if title.strip()), default=0)
    dialect = _Dialect(file.name, separator, len(header), 0 if short_rows else named)

    def checked() -> Iterator[bytes]:
        for block in itertools.chain([opening._replace(data=opening.data[start:])], blocks):
            check_size(file.name, block.feeds, len(header))
            yield block.data

    for data in (following := checked()):
        cells = dialect.quickly(data)
        if cells is None:
            cells = dialect.carefully(data, following, number)
        yield cells, number
        number += len(cells)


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
            if filled and (rank := (score(cells), -at, filled)) > best:
                best, found = rank, (separator, at + 1, start, cells)
    return found


@dataclass(frozen=True)
class _Dialect:
    name: str
    separator: str
    width: int
    least: int  # cells in a row

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({str(at): pl.String() for at in range(self.width)})

    def quickly(self, data: bytes) -> pl.DataFrame | None:
        """Polars takes stray quotes and short rows in silence, so it gets only tidy blocks."""
        if self.width > _WIDEST_PATTERN:
            return None
        has_quotes, bare = b'"' in data, False
        if has_quotes or not self._is_grid(data):
            mark, text = f"\\x{ord(self.separator):02x}", pl.Series([data]).cast(pl.String)

            def fits(cell: str) -> bool:
                row = f"(?:{cell})(?:{mark}(?:{cell})){{{self.width - 1}}}"
                return bool(text.str.contains(f"\\A(?:(?:{row})?\\n)*\\z")[0])

            # Tab-separated files are often written with no quoting at all.
            bare = has_quotes and self.separator == "\t" and fits(f"[^{mark}\\n]*")
            if not bare and not fits(f'"(?:[^"]|"")*"|[^"{mark}\\n]*'):
                return None
        # Polars would skip empty lines at the top, and so miscount the rows.
        header = self.separator.join(self.schema).encode() + b"\n"
        cells = pl.read_csv(
            header + data,
            separator=self.separator,
            quote_char='"' if has_quotes and not bare else None,
            schema=self.schema,
        )
        return pl.DataFrame(list(map(unquoted, cells))) if bare else cells

    def _is_grid(self, data: bytes) -> bool:
        """Whether every line has the right number of separators."""
        codes = np.frombuffer(data, np.uint8)
        is_end = codes[np.flatnonzero((codes == ord(self.separator)) | (codes == 10))] == 10
        return bool(is_end.sum() * self.width == len(is_end) and is_end[:: -self.width].all())

    def carefully(self, data: bytes, following: Iterator[bytes], first: int) -> pl.DataFrame:
        """Where the last row goes on past the block, the block that follows is read as well."""
        at_end, rows = False, list[list[str]]()

        def lines() -> Iterator[str]:
            nonlocal at_end
            for block in itertools.chain([data], following):
                stream = io.BytesIO(block)
                for line in stream:
                    at_end = stream.tell() == len(block)
                    yield line.decode()

        reader = csv.reader(lines(), delimiter=self.separator, skipinitialspace=True, strict=True)
        previous_limit = csv.field_size_limit(limits.FIELD_CHARACTERS)
        try:
            while not at_end and (cells := next(reader, None)) is not None:
                fits = len(cells) == self.width
                rows.append(cells if fits else self._padded(cells, first + len(rows)))
        except csv.Error as error:
            raise BroadsheetError(
                f"{self.name}, row {first + len(rows)}: a quote is not closed where its cell ends, "
                f"or the cell is too long ({error}). Put quotes around the whole cell, "
                'and write each " inside it as "".'
            ) from None
        finally:
            csv.field_size_limit(previous_limit)
        return pl.DataFrame(rows, self.schema, orient="row")

    def _padded(self, cells: list[str], number: int) -> list[str]:
        lost = cells if len(cells) < self.least else cells[self.width :]
        if "".join(lost).strip():
            raise BroadsheetError(
                f"{self.name}, row {number}: {len(cells)} cells under a header of {self.width}. "
                f"Complete or remove the row, and quote any cell that holds {self.separator!r}."
            )
        return (cells + [""] * self.width)[: self.width]
