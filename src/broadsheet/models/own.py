"""A researcher's own model, from a file that they name."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from broadsheet.errors import BroadsheetError
from broadsheet.models.base import Config, Model


def load_class(place: str, reserved: Collection[str]) -> type[Model[Any]]:
    """Run the file of `FILE.py[:CLASS]`. Only a place that the user typed may be given."""
    file, _, attribute = place.rpartition(".py")
    path, attribute = Path(f"{file}.py").expanduser(), attribute.removeprefix(":")
    if not path.is_file():
        raise BroadsheetError(f"{path} does not exist. Name your model as FILE.py:CLASS.")
    module = _module(path.resolve(), path.read_bytes())
    models = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Model)
    }
    own = [name for name, value in models.items() if value.__module__ == module.__name__]
    if not attribute and len(own) == 1:
        attribute = own[0]
    if attribute not in models:
        fix = f"Try {path}:{own[-1]}." if own else "Subclass Model or NeuralModel there."
        raise BroadsheetError(f"{path} has no model class {attribute!r}. {fix}")
    model = models[attribute]
    if lacking := sorted(model.__abstractmethods__):
        raise BroadsheetError(f"{place} must define {' and '.join(lacking)}.")
    if not hasattr(model, "config_type"):
        model.config_type = type(f"{attribute}Config", (Config,), {"__module__": module.__name__})
        setattr(module, model.config_type.__name__, model.config_type)
    if "name" not in vars(model):
        model.name = model.__name__
    if "summary" not in vars(model):
        model.summary = (model.__doc__ or "").strip().partition("\n")[0]
    # A folder that is saved under a built-in name would be loaded with the built-in code.
    if model.name in reserved and not model.__module__.startswith("broadsheet.models."):
        raise BroadsheetError(f"{place} is named {model.name!r}, like a built-in model. Rename it.")
    return model


def owners(config: Config) -> list[type[Model[Any]]]:
    """Every class defined so far that declares this config as its own."""
    declaring = (one for one in _below(Model) if vars(one).get("config_type") is type(config))
    return [one for one in dict.fromkeys(declaring) if not inspect.isabstract(one)]


def _below(base: type[Any]) -> Iterator[type[Any]]:
    for child in base.__subclasses__():
        yield child
        yield from _below(child)


@cache
def _module(path: Path, source: bytes) -> ModuleType:
    name = f"broadsheet_own_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    # Pydantic and dataclasses look a class's module up by name.
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # The file may import its neighbours, but they hide no installed package.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise BroadsheetError(f"{path}, line {line}: {type(error).__name__}: {error}") from error
    return module
