"""Copying a store as it stands at one moment, while servers go on using it."""

from pathlib import Path

import sqlalchemy as sa

from broadsheet.data.store import is_url, schema
from broadsheet.data.store.database import Database
from broadsheet.data.store.store import Store
from broadsheet.errors import BroadsheetError
from broadsheet.files import replacing

_ROWS_AT_A_TIME = 5_000


def back_up(source: str, target: str) -> dict[str, int]:
    """Into a new file or an empty database, whole or not at all. Returns the rows per table."""
    with Store(source) as store:
        if is_url(target):
            return _copy(store.database, target)
        if (file := Path(target).expanduser()).exists():
            raise BroadsheetError(f"{file} exists. Give the backup a new name.")
        with replacing(file) as draft:
            return _copy(store.database, str(draft))


def _copy(source: Database, location: str) -> dict[str, int]:
    counts = {}
    with Store(location, create=True) as target, target.database.writing() as writing:
        if writing.scalar(sa.select(schema.head.c.seq).with_for_update()):
            raise BroadsheetError(f"{target.name} holds data already. Copy into an empty store.")
        writing.execute(schema.head.delete())
        with source.reading() as reading:
            for table in schema.metadata.sorted_tables:
                count = 0
                found = reading.execute(table.select(), execution_options={"stream_results": True})
                for rows in found.partitions(_ROWS_AT_A_TIME):
                    writing.execute(table.insert(), [row._asdict() for row in rows])
                    count += len(rows)
                if table is not schema.head:
                    counts[table.name.removeprefix("broadsheet_")] = count
    return counts
