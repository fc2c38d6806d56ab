"""Starting or joining a Ray cluster, for the length of a `with` block."""

from contextlib import AbstractContextManager

from broadsheet.errors import BroadsheetError


def cluster(
    workers: int | None = None, *, address: str | None = None
) -> AbstractContextManager[None]:
    raise BroadsheetError("Ray is not supported yet. Leave out --workers and --ray-address.")
