"""Writing a long table piece by piece, whole or not at all."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import polars.selectors as cs

from broadsheet.errors import BroadsheetError
from broadsheet.files import replacing

TABLE_ENDINGS = (".csv", ".parquet", ".jsonl")


def check_ending(path: Path) -> str:
    if (ending := path.suffix.lower()) not in TABLE_ENDINGS:
        raise BroadsheetError(
            f"Cannot tell the format of {path}. End it in {', '.join(TABLE_ENDINGS)}."
        )
    return ending


def write_table(chunks: Iterator[pl.DataFrame], path: Path) -> None:
    """By the file's ending. There must be at least one chunk, to give the columns."""
    ending = check_ending(path)
    with replacing(path) as draft, draft.open("wb") as file:
        if ending == ".parquet":
            import pyarrow.parquet

            first = next(chunks).to_arrow()
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                writer.write_table(first)
                for chunk in chunks:
                    writer.write_table(chunk.to_arrow())
        for at, chunk in enumerate(chunks):
            if ending == ".csv":
                without_formulas(chunk).write_csv(file, include_header=at == 0)
            else:
                chunk.write_ndjson(file)


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run.

    A sign followed only by letters, digits and dashes calls nothing, and is left as typed. Where
    a spreadsheet expects semicolons or tabs, a cell may also begin in the middle of the text.
    """
    text = cs.string()
    risky = text.str.contains(r"^\s*[=+\-@]|^[\t\r\n]") & ~text.str.contains(r"^[+\-@][\w.\-]*$")
    guarded = pl.when(risky).then("'" + text).otherwise(text)
    inside = r"""([;\t\r\n])("?(?:=|[+\-@][^;\t\r\n]*[(|]))"""
    return frame.with_columns(guarded.str.replace_all(inside, "${1}'${2}").name.keep())
