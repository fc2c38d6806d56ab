"""Files with tabs between their cells, no header and no quoting, as MIND's are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.formats.folder import File
from broadsheet.data.formats.lexicon import cell_spans, padded, strings
from broadsheet.data.formats.table import Table, check_size, tracked
from broadsheet.data.formats.text import block_count, line_blocks


@dataclass(frozen=True)
class Tabbed:
    """A block of rows, whose cells become strings only when asked for."""

    rows: Table  # of no columns, but with the rows' numbers
    spans: dict[str, tuple[Array, Array, Array]]  # the bytes, and where each cell starts and stops

    def table(self, *names: str) -> Table:
        return replace(self.rows, columns={name: strings(*self.spans[name]) for name in names})


def read_tabbed(file: File, names: Sequence[str], least: int) -> Iterator[Tabbed]:
    """A row may end after `least` cells."""
    for lines in tracked(line_blocks(file), file.path.name, block_count(file)):
        check_size(file.name, lines.feeds, len(names))
        data = padded(lines.data)
        start, stop, counts = cell_spans(data, lines.feeds, len(names))
        filled = np.flatnonzero(counts)
        rows = Table(
            file.name,
            {},
            pl.Series(filled + lines.first),
            empty_rows=lines.feeds - len(filled),
            opening=lines.first == 1,
        )
        rows.refuse(
            pl.Series((counts[filled] < least) | (counts[filled] > len(names))),
            f"expected {len(names)} cells with tabs between them, and no header: "
            f"{', '.join(names)}. Correct or remove the row.",
        )
        spans = {name: (data, start[at, filled], stop[at, filled]) for at, name in enumerate(names)}
        yield Tabbed(rows, spans)
