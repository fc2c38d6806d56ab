"""The models of a comparison, with every setting checked before any of them trains."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.identity import code_key
from broadsheet.models import registry
from broadsheet.models.base import Config, Model
from broadsheet.recommender.training import resolve

Choice: TypeAlias = str | Config | type[Model[Any]]
Choices: TypeAlias = str | Sequence[Choice] | Mapping[str, Choice]

_SET_FOR_ALL = {"seed": "--seeds", "refit": "--refit"}


@dataclass(frozen=True)
class Entry:
    name: str  # unique in the comparison
    model: str | type[Model[Any]]  # as another process can find it
    preset: str
    settings: dict[str, Any]  # all but the seed, as JSON values
    code: str

    @property
    def kind(self) -> type[Model[Any]]:
        return registry.model_type(self.model) if isinstance(self.model, str) else self.model

    @property
    def label(self) -> str:
        """The name, with a warning if the paper's figures had word vectors and these have none."""
        settings = self.settings
        lacking = settings["encoder"] == "words" and settings.get("word_vectors", "") is None
        return self.name + " (no word vectors)" * (lacking and self.preset.startswith("paper"))


def entries_of(models: Choices, settings: Mapping[str, Any], refit: bool) -> list[Entry]:
    """A model is `[NAME=]MODEL[:PRESET]`, a class or a typed config.

    A setting `KEY` goes to every model that has it, and `NAME.KEY` to that model alone.
    """
    if isinstance(models, str):
        models = [part.strip() for part in models.split(",") if part.strip()]
    given = models.items() if isinstance(models, Mapping) else (("", one) for one in models)
    parsed = [_parsed(name, choice) for name, choice in given]
    names = [name for name, *_ in parsed]
    if not names:
        raise BroadsheetError("Name the models to compare, as in --models caum,nrms,popular.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise BroadsheetError(
            f"{twice[0]} is listed twice. To vary a model, name each copy, as in "
            "--models small=caum,large=caum --set large.heads=8."
        )
    entries, known = [], set()
    for name, choice, preset in parsed:
        kind = _kind(choice)
        fields = kind.config_type.model_fields
        known |= set(fields)
        own = {key: value for key, value in settings.items() if key in fields}
        for key, value in settings.items():
            if key.rpartition(".")[0] == name:
                own[key.rpartition(".")[2]] = value
        for key in own.keys() & _SET_FOR_ALL:
            raise BroadsheetError(f"{key} is set alike for all models. Use {_SET_FOR_ALL[key]}.")
        config = resolve(choice, preset, own | {"refit": refit})[1]
        values = config.model_dump(mode="json", exclude={"seed"})
        model = choice if isinstance(choice, str) else kind
        entries.append(Entry(name, model, preset, values, code_key(kind)))
    for key in settings:
        owner = key.rpartition(".")[0]
        if owner and owner not in names:
            raise BroadsheetError(f"--set {key}: no such model. {registry.choices(owner, names)}")
        if not owner and key not in known:
            raise BroadsheetError(
                f"None of these models has a setting {key!r}. "
                f"{registry.choices(key, sorted(known))}"
            )
    return entries


def differences(entries: Sequence[Entry]) -> dict[str, list[dict[str, Any]]]:
    """For each setting that models share but not at one value: the values, and who has them."""
    holders: dict[str, dict[str, list[str]]] = {}
    for entry in entries:
        for key, value in entry.settings.items():
            holders.setdefault(key, {}).setdefault(json.dumps(value), []).append(entry.name)
    return {
        key: [{"value": json.loads(value), "models": names} for value, names in values.items()]
        for key, values in holders.items()
        if len(values) > 1
    }


def _parsed(name: str, choice: Choice) -> tuple[str, Choice, str]:
    preset = ""
    if isinstance(choice, str):
        prefix, equals, rest = choice.partition("=")
        if equals and not name and "/" not in prefix:
            name, choice = prefix.strip(), rest.strip()
        file, ending, rest = choice.rpartition(".py:")
        model, _, preset = rest.partition(":")
        choice = file + ending + model
    name = name or _kind(choice).name + f":{preset}" * bool(preset)
    return name, choice, preset or "default"


def _kind(choice: Choice) -> type[Model[Any]]:
    if isinstance(choice, Config):
        return registry.owner_of(choice)
    return registry.model_type(choice) if isinstance(choice, str) else choice
