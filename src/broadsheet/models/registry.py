"""Finding a model by name, and checking its settings before any work starts."""

import difflib
import json
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from broadsheet.errors import BroadsheetError

if TYPE_CHECKING:
    from broadsheet.models.base import Config, Model

DEFAULT = "blend"
# Imported on demand, so that no model pays for another's libraries.
MODELS = {
    "blend": "blend.model:Blend",
    "caum": "neural.caum:Caum",
    "gru": "neural.gru:Gru",
    "naml": "neural.naml:Naml",
    "npa": "neural.npa:Npa",
    "nrms": "neural.nrms:Nrms",
    "lstur": "neural.lstur:Lstur",
    "kred": "neural.kred:Kred",
    "dkn": "neural.dkn:Dkn",
    "hifi-ark": "neural.hifi_ark:HifiArk",
    "fim": "neural.fim:Fim",
    "gnewsrec": "neural.gnewsrec:Gnewsrec",
    "svd-lda": "factor.svd_lda:SvdLda",
    "svd-artm": "factor.svd_lda:SvdArtm",
    "svd": "factor.svd:Svd",
    "svd++": "factor.svd:SvdPlusPlus",
    "user-knn": "factor.neighbours:UserKnn",
    "item-knn": "factor.neighbours:ItemKnn",
    "random": "plain:Random",
    "popular": "plain:Popular",
    "recent": "plain:Recent",
    "similar-text": "plain:SimilarText",
}


def model_type(name: str) -> "type[Model[Any]]":
    """A built-in model, or `FILE.py:CLASS`. That runs the file, so the name must be the user's."""
    if name.endswith(".py") or ".py:" in name:
        from broadsheet.models.own import load_class

        return load_class(name, MODELS)
    if name not in MODELS:
        raise BroadsheetError(f"There is no model {name!r}. {choices(name, MODELS)}")
    module, _, attribute = MODELS[name].partition(":")
    found: type[Model[Any]] = getattr(import_module(f"broadsheet.models.{module}"), attribute)
    return found


def owner_of(config: "Config") -> "type[Model[Any]]":
    """The model that a typed config belongs to."""
    home = type(config).__module__.removeprefix("broadsheet.models.").partition(".")[0]
    for name, place in MODELS.items():
        if place.startswith(home) and model_type(name).config_type is type(config):
            return model_type(name)
    from broadsheet.models.own import owners

    if len(found := owners(config)) == 1:
        return found[0]
    raise BroadsheetError(
        f"{len(found) or 'No'} models take {type(config).__name__}. Pass the model's class."
    )


def value_of(key: str, typed: Any) -> Any:
    """A setting as typed. Text is left for the config to convert, except lists and `none`."""
    if not isinstance(typed, str):
        return typed
    if typed.lower() in ("none", "null"):
        return None
    try:
        return json.loads(typed) if typed.startswith("[") else typed
    except ValueError:
        raise BroadsheetError(f"{key}={typed}: write a list like [400,256].") from None


def configure(model: "type[Model[Any]]", preset: str, settings: Mapping[str, Any]) -> "Config":
    presets = {"default": {}, **model.presets}
    if preset not in presets:
        raise BroadsheetError(f"{model.name} has no preset {preset!r}. {choices(preset, presets)}")
    known = model.config_type.model_fields
    for key in settings:
        if key not in known:
            raise BroadsheetError(f"{model.name} has no setting {key!r}. {choices(key, known)}")
    try:
        config: Config = model.config_type(**{**presets[preset], **settings})
    except ValidationError as error:
        causes = [
            f"{cause['loc'][0]}={cause['input']!r}: {cause['msg']}"
            if cause["loc"]
            else cause["msg"]
            for cause in error.errors()
        ]
        raise BroadsheetError(f"Bad setting for {model.name}: {'; '.join(causes)}") from None
    return config


def describe(name: str) -> dict[str, Any]:
    model = model_type(name)
    fields = model.config_type.model_fields
    inherited = [getattr(base, "model_fields", {}) for base in model.config_type.__mro__]
    return {
        **{
            key: getattr(model, key)
            for key in ("name", "summary", "reads", "new_items", "new_readers")
        },
        "presets": {
            preset: configure(model, preset, {}).model_dump(mode="json")
            for preset in ("default", *model.presets)
        },
        # A subclass that changes a default need not say again what the setting means.
        "settings": {
            key: next(
                (b[key].description for b in inherited if key in b and b[key].description), ""
            )
            for key in fields
        },
    }


def choices(wrong: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(wrong, names, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {', '.join(names)}."
