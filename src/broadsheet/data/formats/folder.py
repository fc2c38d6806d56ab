"""A folder or a zip of data files."""

import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from polars.exceptions import PanicException, PolarsError

from broadsheet import limits
from broadsheet.errors import BroadsheetError

ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
    IndexError,
)


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # as the user knows it


@dataclass(frozen=True)
class Folder:
    path: Path
    name: str
    above: "Folder | None" = None  # the parent, where the path does not lead to it

    def find(self, *names: str) -> File | None:
        """The file with one of these lower-case names, whatever its own case."""
        try:
            found = sorted(path for path in self.path.iterdir() if path.name.lower() in names)
        except OSError:
            return None
        if len(found) > 1:
            raise BroadsheetError(
                f"{self.name} holds both {found[0].name} and {found[1].name}. Remove one of them."
            )
        return File(found[0], str(Path(self.name, found[0].name))) if found else None

    def find_nearby(self, *names: str) -> File | None:
        """As `find`, here or else in the parent folder."""
        return self.find(*names) or self.parent.find(*names)

    @property
    def parent(self) -> "Folder":
        if self.above:
            return self.above
        name = Path(self.name)
        if name.name in ("", ".."):
            return Folder(self.path.resolve().parent, str(name / ".."))
        return Folder(self.path.parent, str(name.parent))

    def child(self, name: str) -> "Folder":
        return Folder(self.path / name, str(Path(self.name, name)), above=self)

    def children(self) -> list["Folder"]:
        names = sorted(path.name for path in self.path.iterdir() if path.is_dir())
        return [self.child(name) for name in names if not name.startswith((".", "__MACOSX"))]


@contextmanager
def opened(path: Path) -> Iterator[Folder]:
    """A folder, a zip, or a folder inside a zip, written as `bundle.zip/train`."""
    if path.is_dir():
        yield Folder(path, str(path))
        return
    archive = next((part for part in (path, *path.parents) if part.is_file()), None)
    if archive is None:
        raise BroadsheetError(f"{path} does not exist. Give a folder or a zip of data files.")
    if archive.suffix.lower() != ".zip":
        raise BroadsheetError(
            f"{archive} is a single file. Give the folder that holds your items and events tables."
        )
    with tempfile.TemporaryDirectory(prefix="broadsheet-") as scratch:
        try:
            with zipfile.ZipFile(archive) as packed:
                check_archive(packed, File(archive, str(archive)))
                packed.extractall(scratch)
        except BroadsheetError:
            raise
        except ZIP_ERRORS as error:
            raise BroadsheetError(
                f"{archive} cannot be unpacked ({error}). Get it again, or unpack it yourself."
            ) from None
        top = Folder(Path(scratch), str(archive), above=Folder(archive.parent, str(archive.parent)))
        folder, inside = top, path.relative_to(archive).parts
        # A zipped folder has that folder at its top.
        while len(children := folder.children()) == 1 and not (
            (inside and (folder.path / inside[0]).exists())
            or any(one.is_file() and one.name[0] != "." for one in folder.path.iterdir())
        ):
            folder = Folder(children[0].path, children[0].name, above=top.above)
        for name in inside:
            folder = folder.child(name)
        if not folder.path.is_dir():
            raise BroadsheetError(f"{archive} has no folder {Path(*inside)}. Check the name.")
        yield folder


def check_archive(packed: zipfile.ZipFile, file: File, most: int = limits.ARCHIVE_BYTES) -> None:
    """zipfile never unpacks more than a member declares, so the declared sizes can be trusted."""
    members = packed.infolist()
    size = sum(member.file_size for member in members)
    swollen = max(limits.ROW_BYTES, limits.ARCHIVE_RATIO * file.path.stat().st_size)
    if len(members) > limits.ARCHIVE_FILES or size > min(most, swollen):
        raise BroadsheetError(
            f"{file.name} would unpack to {size:,} bytes in {len(members):,} files. The limits are "
            f"{limits.ARCHIVE_FILES:,} files, {most // 2**30} GB and "
            f"{limits.ARCHIVE_RATIO} times its own size. Give a folder of plain files instead."
        )


def check_swelling(file: File, decoded: int) -> None:
    if decoded > max(limits.DECODED_BYTES, limits.DECODED_RATIO * file.path.stat().st_size):
        raise BroadsheetError(
            f"{file.name} would decode to {decoded:,} bytes or more, over "
            f"{limits.DECODED_RATIO:,} times its own size. Leave out columns that repeat one "
            "value, or save it as CSV."
        )


@contextmanager
def undamaged(file: File, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's refusal of the file into a message."""
    refusals: tuple[type[BaseException], ...] = (PolarsError, PanicException, OSError, *errors)
    try:
        yield
    except BroadsheetError:
        raise
    except refusals as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise BroadsheetError(
            f"{file.name} cannot be read as {file.path.suffix[1:].lower()}: {cause!r}. "
            "Check that it is whole and of that type, or export it again."
        ) from None
