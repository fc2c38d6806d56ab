"""The options that move a command's heavy work onto Ray."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

import typer


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Ray")


@dataclass(frozen=True)
class Cluster:
    workers: Annotated[
        int | None, _option("N", "Share the work among N workers of one core each.")
    ] = None
    ray_address: Annotated[
        str | None, _option("HOST:PORT", "Use this running cluster, not a new one on this machine.")
    ] = None

    def running(self) -> AbstractContextManager[None]:
        """Does nothing, and needs no Ray, unless one of the options was given."""
        if self.workers is None and self.ray_address is None:
            return nullcontext()
        from broadsheet.distributed.cluster import cluster

        return cluster(self.workers, address=self.ray_address)
