"""Writing files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from broadsheet.errors import BroadsheetError


@contextmanager
def replacing(target: str | Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it onto `target` if all goes well."""
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    draft, previous = scratch / target.name, scratch / f"{target.name}.previous"
    try:
        yield draft
        if target.exists() and target.is_dir() != draft.is_dir():
            found = "folder" if target.is_dir() else "file"
            raise BroadsheetError(f"{target} is an existing {found}. Choose another name.")
        _flush(draft)
        if target.is_dir():
            # A rename cannot replace a folder that has files in it.
            target.rename(previous)
        draft.replace(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(scratch)


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
