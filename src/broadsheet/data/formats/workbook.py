"""An xlsx workbook."""

import zipfile
from functools import reduce

import polars as pl

from broadsheet import limits
from broadsheet.data.formats.delimited import HeaderScore
from broadsheet.data.formats.folder import (
    ZIP_ERRORS,
    File,
    check_archive,
    check_swelling,
    undamaged,
)
from broadsheet.data.formats.table import quoted
from broadsheet.errors import BroadsheetError

# The opening tags of cells that are not empty, and what follows in them.
_CELL = r"<(?:\w+:)?c(?:\s[^>]*[^/>])?\s*>(?:\s*<(?:\w+:)?v>\d+)?"


def read_worksheet(file: File, kind: str, score: HeaderScore) -> tuple[pl.DataFrame, int]:
    """Text cells from the header on, and the header's row number."""
    import fastexcel

    found = []
    with undamaged(file, fastexcel.FastExcelError, *ZIP_ERRORS):
        _check_size(file)
        book = fastexcel.read_excel(file.path)
        for name in [name for name in book.sheet_names if name.lower() == kind] or book.sheet_names:
            cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            ranks = list(map(score, cells.head(limits.ROWS_ABOVE_HEADER + 1).rows())) or [0]
            at = ranks.index(max(ranks))
            found.append((ranks[at], name, cells.slice(at), at + 1))
    found.sort(key=lambda sheet: -sheet[0])
    if len(found) > 1 and found[0][0] == found[1][0] > 1:
        raise BroadsheetError(
            f"{file.name} has two sheets that could be the {kind}, {quoted(found[0][1])} and "
            f"{quoted(found[1][1])}. Put all rows on one sheet, and call it {kind}."
        )
    return found[0][2:] if found else (pl.DataFrame(), 1)


def _check_size(file: File) -> None:
    """A sheet is loaded as one block up to its furthest cell, with shared texts written out."""
    spanned, shared, uses = 0.0, [pl.Series([], dtype=pl.UInt32)], []
    with zipfile.ZipFile(file.path) as packed:
        check_archive(packed, file, limits.WORKBOOK_BYTES)
        for part in packed.infolist():
            xml = pl.Series([packed.read(part).decode(errors="replace")])
            shared.append(_all(xml, r"(?s)<(?:\w+:)?si[\s/>].*?(?:si>|\z)|<si/>").str.len_bytes())
            cells = _all(xml, _CELL)
            if len(cells):
                spanned += _extent(xml, cells)
                sharing = cells.filter(cells.str.contains(r"""\bt\s*=\s*["']s["']"""))
                uses.append(sharing.str.extract(r"(\d+)$").cast(pl.UInt32, strict=False))
    if spanned > limits.SHEET_CELLS:
        raise BroadsheetError(
            f"{file.name} spans more than {limits.SHEET_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )
    lengths = pl.concat(shared).cast(pl.Int64)
    text = sum(lengths.gather(used.filter(used < len(lengths))).sum() for used in uses)
    check_swelling(file, int(text))


def _extent(xml: pl.Series, cells: pl.Series) -> float:
    places = cells.str.extract_groups(r"""\br\s*=\s*.([A-Za-z]+)(\d+)""").struct.unnest()
    names = places["1"].drop_nulls().unique().str.to_uppercase().str.head(9)
    width = max((reduce(lambda n, c: n * 26 + ord(c) - 64, name, 0) for name in names), default=0)
    height = _largest(places["2"])
    if places["1"].has_nulls():
        # A cell with no address follows the one before it, and so does such a row.
        rows = xml.str.replace_all(r"<\w+:", "<").str.split("<row").explode()
        width += int(_largest(rows.str.count_matches(r"<c[\s/>]")))
        numbers = rows.str.extract(r"""^[^>]*\br\s*=\s*.(\d+)""")
        height = max(height, _largest(numbers)) + numbers.null_count()
    return width * height


def _all(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern).explode().drop_nulls()


def _largest(numbers: pl.Series) -> float:
    return float(numbers.cast(pl.Float64).fill_null(0).to_numpy().max(initial=0))
