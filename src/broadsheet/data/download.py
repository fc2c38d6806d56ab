"""Fetching MIND from the Hugging Face hub, where its authors keep it."""

import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from broadsheet.data.formats.folder import ZIP_ERRORS, File, check_archive
from broadsheet.errors import BroadsheetError
from broadsheet.progress import note

REPOSITORY = "yjw1029/MIND"
ARCHIVES = {
    "mind-small": ("MINDsmall_train.zip", "MINDsmall_dev.zip"),
    "mind-large": ("MINDlarge_train.zip", "MINDlarge_dev.zip", "MINDlarge_test.zip"),
}
TERMS = (
    "MIND (Wu et al., ACL 2020) belongs to Microsoft. It is free for non-commercial research under "
    "the Microsoft Research License Terms, and may not be redistributed. Read them at "
    "https://github.com/msnews/MIND/blob/master/MSR%20License_Data.pdf"
)


def archives_of(name: str) -> tuple[str, ...]:
    if name.lower() not in ARCHIVES:
        raise BroadsheetError(f"There is no data set {name!r}. Use {' or '.join(ARCHIVES)}.")
    return ARCHIVES[name.lower()]


def local_copy_advice(archives: Sequence[str]) -> str:
    return (
        "A copy that you already have needs no download: give its zips or unpacked folders to any "
        f"command, as in `broadsheet compare {archives[0]} {archives[1]} --models caum,nrms`."
    )


def download(name: str, folder: Path) -> list[Path]:
    """Each zip appears in `folder` whole and checked, or not at all. Those there are kept."""
    archives = archives_of(name)
    folder.mkdir(parents=True, exist_ok=True)
    for archive in archives:
        if (target := folder / archive).exists():
            if fault := _fault(target):
                raise BroadsheetError(f"{target} is there already, but {fault}. Remove it.")
            note(f"{target} is there already.")
            continue
        # The client also leaves locks and metadata in its folder, so it gets one of its own.
        with tempfile.TemporaryDirectory(prefix=f".{archive}.", dir=folder) as scratch:
            fetched = _fetch(archive, scratch, archives)
            if fault := _fault(fetched):
                raise BroadsheetError(f"{archive} arrived, but {fault}. Try again.")
            fetched.replace(target)
    return [folder / archive for archive in archives]


def _fetch(archive: str, scratch: str, archives: Sequence[str]) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, archive, repo_type="dataset", local_dir=scratch))
    except errors.RepositoryNotFoundError:  # also raised for a gated one
        cause = (
            f"The hub refused access to {REPOSITORY}. Accept the terms on its page at the hub, "
            "then sign in with `hf auth login`."
        )
    except Exception as error:
        first_line = str(error.__cause__ or error).strip().partition("\n")[0]
        cause = f"{first_line.rstrip('.')}. Check the connection, or name a mirror in HF_ENDPOINT."
    raise BroadsheetError(f"{archive} was not downloaded. {cause} {local_copy_advice(archives)}")


def _fault(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as packed:
            check_archive(packed, File(path, path.name))
            if not any(name.endswith("behaviors.tsv") for name in packed.namelist()):
                return "it holds no behaviors.tsv"
            damaged = packed.testzip()
    except BroadsheetError:
        raise
    except ZIP_ERRORS:
        return "it is not a whole zip"
    return damaged and "it fails its checksum"
