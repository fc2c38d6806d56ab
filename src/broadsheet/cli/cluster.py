"""The options that move a command's heavy work onto Ray."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import typer

_PANEL = "Ray"

Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Share the work among N workers.", rich_help_panel=_PANEL),
]
RayAddress = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Use this running cluster, and not a new one on this machine.",
        rich_help_panel=_PANEL,
    ),
]


def on_cluster(workers: int | None, ray_address: str | None) -> AbstractContextManager[object]:
    """Does nothing, and needs no Ray, unless one of the options was given."""
    if workers is None and ray_address is None:
        return nullcontext()
    from broadsheet.distributed.cluster import cluster

    return cluster(workers, address=ray_address)
