"""Naming the command that installs a missing extra."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from broadsheet.errors import BroadsheetError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a failed import of one of the extra's packages into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        missing, packages = (error.name or "").partition(".")[0], packages_of(extra)
        modules = {re.split(r"[^\w-]", package)[0].replace("-", "_") for package in packages}
        # FastAPI brings Starlette, which may be the first of the two to be imported.
        if {"starlette": "fastapi"}.get(missing, missing) not in modules:
            raise
        # Not `broadsheet[extra]`: on a package index, that name may be somebody else's.
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        raise BroadsheetError(
            f"This needs the `{extra}` extra, and {missing} is not installed. Run: {command}"
        ) from None


def packages_of(extra: str) -> list[str]:
    from importlib.metadata import requires

    listed = (requirement.partition(";") for requirement in requires("broadsheet") or ())
    return [package.strip() for package, _, marker in listed if extra in re.findall(r"\w+", marker)]
