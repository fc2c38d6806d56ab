"""A model folder: JSON, safetensors and Parquet, with a checksum for each. Nothing in it is run."""

import hashlib
import json
import os
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy
from pydantic import TypeAdapter

from broadsheet import limits
from broadsheet.arrays import Array
from broadsheet.data.catalog import Catalog
from broadsheet.data.ids import Ids
from broadsheet.data.readers import Readers
from broadsheet.errors import BroadsheetError
from broadsheet.files import replacing
from broadsheet.memory import all_lasting
from broadsheet.models import registry
from broadsheet.models.base import Context, Model
from broadsheet.models.plain import Popular, PopularConfig
from broadsheet.recommender import vetting
from broadsheet.recommender.recommender import Facts, Recommender
from broadsheet.signals.activity import Activity
from broadsheet.text.vectors import TextVectors

FORMAT = 1
MANIFEST = "manifest.json"
_LITTER = (".DS_Store", "Thumbs.db")
_FILES = ("state.json", "arrays.safetensors", "items.parquet", "users.parquet", "readers.parquet")
_MOST_BYTES = {"state.json": limits.MODEL_STATE_BYTES}


def check_target(folder: Path) -> None:
    """Saving replaces a folder, so it must hold a model or nothing."""
    if folder.is_file():
        raise BroadsheetError(f"{folder} is a file. A model is saved as a folder.")
    found = sorted(path.name for path in folder.glob("*") if path.name not in _LITTER)
    foreign = [name for name in found if name not in (MANIFEST, *_FILES)]
    if foreign or (found and not _has_manifest(folder)):
        raise BroadsheetError(
            f"{folder} holds {(foreign or found)[0]}, which saving a model there would delete. "
            "Choose a new or empty folder."
        )
    parent = next(path for path in folder.resolve().parents if path.exists())
    if folder.is_mount() or not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise BroadsheetError(
            f"A model cannot be saved as {folder}: it is written nearby and then renamed. "
            "Choose a name inside a folder that you may write to."
        )


def _has_manifest(folder: Path) -> bool:
    path = folder / MANIFEST
    return path.is_file() and b'"broadsheet":' in path.read_bytes()


def save(rec: Recommender, folder: Path) -> None:
    check_target(folder)
    _check_dumped(rec.model)
    arrays: dict[str, Array] = {}
    state = {
        "model": rec.model.dump(),
        "baseline": rec.baseline.dump(),
        "text": rec.model.context.text.dump(),
        "index": rec.model.context.nearest.dump(),
        "activity": rec.activity.dump(),
        "event_ids": rec.intake.dump(),
    }
    with replacing(folder) as draft:
        draft.mkdir()
        (draft / "state.json").write_text(json.dumps(_without_arrays(state, arrays, "")), "utf-8")
        safetensors.numpy.save_file(arrays, draft / "arrays.safetensors")
        # safetensors makes its file private, which would lock out a server run by another user.
        (draft / "arrays.safetensors").chmod((draft / "state.json").stat().st_mode)
        rec.catalog.to_frame().write_parquet(draft / "items.parquet")
        rec.readers.table.write_parquet(draft / "users.parquet")
        names = pl.Series("user", rec.readers.ids.names, pl.String)
        names.to_frame().write_parquet(draft / "readers.parquet")
        manifest = {
            "format": FORMAT,
            "broadsheet": version("broadsheet"),
            "model": _name_of(rec.model),
            "config": rec.model.config.model_dump(mode="json"),
            "facts": asdict(rec.facts),
            "checksums": {name: _checksum(draft / name) for name in _FILES},
        }
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2), "utf-8")


@all_lasting()
def load(
    folder: str | Path, model: type[Model[Any]] | str | None = None, *, device: str = "auto"
) -> Recommender:
    """Open a saved model. One of your own needs its class, or `file.py:Class`, as `model`.

    Networks and the sentence encoder run on `device`, wherever they were trained.
    """
    folder = Path(folder)
    manifest = read_manifest(folder)
    for name in _FILES:
        path = folder / name
        if path.is_file():
            vetting.check_file(path, _MOST_BYTES.get(name, limits.MODEL_FILE_BYTES))
        if not path.is_file() or _checksum(path) != manifest["checksums"].get(name):
            raise BroadsheetError(f"{path} is missing, cut short or altered. Copy the model again.")
    # A folder may name a built-in model only: what it says must never choose code to run.
    if model is None and manifest["model"] not in registry.MODELS:
        raise BroadsheetError(
            f"{folder} holds the model {manifest['model']!r}, which is not built in. "
            "Name its code with --model FILE.py:CLASS."
        )
    model = model or manifest["model"]
    kind = registry.model_type(model) if isinstance(model, str) else model
    try:
        return _assemble(folder, manifest, kind, device)
    except BroadsheetError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise BroadsheetError(
            f"{folder} is not a valid {kind.name} model ({cause}). Copy or train it again."
        ) from error


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise BroadsheetError(f"{folder} is not a model: it has no {MANIFEST}. Run `train` first.")
    vetting.check_file(path, limits.MANIFEST_BYTES)
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        newer = manifest["format"] > FORMAT
        if not newer:
            manifest |= {"model": str(manifest["model"]), "checksums": dict(manifest["checksums"])}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BroadsheetError(f"{path} is damaged ({error}). Copy the model again.") from None
    if newer:
        raise BroadsheetError(
            f"{folder} has model format {manifest['format']}, and this release reads up to "
            f"{FORMAT}. Upgrade Broadsheet."
        )
    return manifest


def _assemble(
    folder: Path, manifest: dict[str, Any], kind: type[Model[Any]], device: str
) -> Recommender:
    arrays = vetting.read_arrays(folder / "arrays.safetensors")
    state = json.loads(
        (folder / "state.json").read_bytes(),
        object_hook=lambda node: arrays[node["$array"]] if "$array" in node else node,
    )
    items = vetting.read_table(folder / "items.parquet", Catalog().to_frame().schema)
    catalog = Catalog.from_frame(items)
    readers = Readers()
    readers.ids = Ids(vetting.read_table(folder / "readers.parquet", readers.table.schema)["user"])
    readers.table = vetting.read_table(folder / "users.parquet", readers.table.schema)
    context = Context(catalog, readers, TextVectors.restore(catalog, state["text"], device))
    model = kind(registry.configure(kind, "default", manifest["config"]), context)
    model.restore(state["model"])
    context.nearest.restore(state.get("index"))
    baseline, activity = Popular(PopularConfig(), context), Activity()
    baseline.restore(state["baseline"])
    activity.restore(state["activity"], len(catalog))
    rec = Recommender(
        model, baseline, activity, TypeAdapter(Facts).validate_python(manifest["facts"])
    )
    rec.intake.restore(state["event_ids"])
    vetting.try_out(rec)
    return rec


def _check_dumped(model: Model[Any]) -> None:
    """A researcher's model that learns something and has no `dump` could never be loaded."""
    kind = type(model)
    if kind.dump is Model.dump:
        learned = vars(model).keys() - vars(kind(model.config, model.context)).keys()
        if lost := sorted(name for name in learned if not hasattr(kind, name)):
            raise BroadsheetError(
                f"Saving {kind.name} would lose self.{lost[0]}. Give it `dump(self)`, which "
                "returns a dict of arrays and JSON values, and `restore(self, saved)`."
            )


def _name_of(model: Model[Any]) -> str:
    """A subclass that kept a built-in name must not be loaded with the built-in code."""
    kind = type(model)
    borrowed = kind.name in registry.MODELS and kind is not registry.model_type(kind.name)
    return f"{kind.__module__}.{kind.__name__}" if borrowed else kind.name


def _without_arrays(node: Any, arrays: dict[str, Array], path: str) -> Any:
    if isinstance(node, np.ndarray):
        if not vetting.is_finite(node):
            raise BroadsheetError(f"The model holds NaN or infinity in {path}, and was not saved.")
        arrays[path] = np.asarray(node, order="C")
        return {"$array": path}
    if isinstance(node, dict):
        return {key: _without_arrays(value, arrays, f"{path}/{key}") for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_without_arrays(value, arrays, f"{path}/{at}") for at, value in enumerate(node)]
    return node.item() if isinstance(node, np.generic) else node


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
