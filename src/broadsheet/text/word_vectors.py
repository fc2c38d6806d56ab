"""Word and entity vectors in the text format of GloVe, word2vec and fastText."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError


def read_vectors(path: Path, wanted: Container[str]) -> dict[str, Array]:
    """The vectors of the `wanted` names. A name in another case stands in for a missing one."""
    vectors: dict[str, Array] = {}
    width = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            cells = line.replace("\t", " ").rstrip().split(" ", 1 if width else -1)
            is_header = number == 1 and len(cells) == 2 and cells[0].isdigit()
            if is_header or len(cells) < 2:
                continue
            width = width or len(cells) - 1
            name = cells[0] if cells[0] in wanted else cells[0].casefold()
            values = line.split()[1:] if name in wanted else []
            # More cells than the width mean a name with spaces in it, which no token has.
            if name not in wanted or len(values) > width or (name != cells[0] and name in vectors):
                continue
            try:
                vector = np.array(values, np.float32)
            except ValueError:
                vector = np.zeros(0, np.float32)
            if len(vector) != width or not np.isfinite(vector).all():
                raise BroadsheetError(
                    f"{path}, line {number}: expected a name and {width} numbers."
                )
            vectors[name] = vector
    if not vectors:
        raise BroadsheetError(f"{path} has no vector for any name in the catalogue.")
    return vectors
