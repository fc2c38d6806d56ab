"""A text file, a block of whole lines at a time."""

import codecs
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broadsheet import limits
from broadsheet.data.formats.folder import File
from broadsheet.errors import BroadsheetError

BLOCK_BYTES = 4 * 2**20


class Lines(NamedTuple):
    data: bytes  # UTF-8, with a line feed at the end of every line
    first: int  # the number of the first line
    feeds: int  # how many lines there are


def block_count(file: File) -> float:
    return file.path.stat().st_size / BLOCK_BYTES


def line_blocks(file: File, *, quoting: bool = False) -> Iterator[Lines]:
    """With `quoting`, a block ends outside quotes, unless a stray quote hides where that is."""
    with file.path.open("rb") as stream:
        wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if wide else "utf-8-sig"
        text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
        first = 1
        while True:
            try:
                data = _block(text, quoting).encode()
            except (UnicodeEncodeError, UnicodeDecodeError) as error:
                before = error.object[: error.start]
                line = first + (before.count("\n") if isinstance(before, str) else 0)
                raise BroadsheetError(
                    f"{file.name}, line {line}: the text is not UTF-8. Save the file as UTF-8."
                ) from None
            if not data:
                return
            if b"\r" in data:
                data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            data += b"" if data.endswith(b"\n") else b"\n"
            lines = Lines(data, first, int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10)))
            first += lines.feeds
            # The lines before the last are no longer than a block.
            if len(data) - data.rfind(b"\n", 0, -1) - 2 > limits.ROW_BYTES:
                raise BroadsheetError(
                    f"{file.name}, line {first - 1}: longer than {limits.ROW_BYTES // 2**20} MB. "
                    "Put each row on a line of its own, or shorten it."
                )
            yield lines


def _block(text: io.TextIOWrapper, quoting: bool) -> str:
    parts = [text.read(BLOCK_BYTES), text.readline(limits.ROW_BYTES + 1)]
    inside = quoting and sum(part.count('"') for part in parts if '"' in part) % 2
    room = limits.FIELD_CHARACTERS - len(parts[1])
    while inside and room > 0 and (line := text.readline(limits.ROW_BYTES + 1)):
        parts.append(line)
        inside, room = (inside + line.count('"')) % 2, room - len(line)
    return "".join(parts)
