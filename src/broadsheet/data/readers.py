"""The people who read, and what is known about them."""

import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.ids import Ids


class Readers:
    """Reader ids, and a table of attributes for those who have any."""

    def __init__(self) -> None:
        self.ids = Ids()
        self.table = pl.DataFrame(schema={"user": pl.String})

    def __len__(self) -> int:
        return len(self.ids)

    def upsert(self, users: pl.DataFrame) -> None:
        """Add or replace readers from a frame with a string `user` column."""
        self.ids.rows(users["user"], add=True)
        if users.width > 1 and len(users):
            both = pl.concat([self.table, users], how="diagonal_relaxed")
            self.table = both.unique("user", keep="last", maintain_order=True)

    def attributes(self, rows: Array) -> pl.DataFrame:
        """One row of attributes per reader, with nulls for an unknown one."""
        names = [self.ids.names[row] if row >= 0 else None for row in rows.tolist()]
        wanted = pl.DataFrame({"user": names}, {"user": pl.String})
        return wanted.join(self.table, "user", "left", maintain_order="left").drop("user")

    def forget(self, name: str) -> None:
        self.ids.retire(name)
        self.table = self.table.filter(pl.col("user") != name)
