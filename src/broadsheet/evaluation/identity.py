"""Keys that are equal when two pieces of work must give the same result."""

import hashlib
import inspect
import json
import os
import uuid
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from broadsheet.data.impressions import ENTRY, PER_CANDIDATE, PER_IMPRESSION
from broadsheet.data.log import Log
from broadsheet.models.base import Model


def kept_in(folder: str | Path | None, name: str) -> Path:
    """The folder for finished work: the given one, or else one in the user's cache."""
    cache = os.environ.get("BROADSHEET_CACHE") or platformdirs.user_cache_dir("broadsheet")
    return Path(cache, name) if folder is None else Path(folder)


def log_key(log: Log) -> str:
    """From all that a model can read, wherever the files lie."""
    impressions, catalog, knowledge = log.impressions, log.catalog, log.knowledge
    vectors = [*knowledge.entity_vectors.items(), *knowledge.relation_vectors.items()]
    words = [
        *(catalog.ids.names, catalog.articles, log.readers.ids.names, log.like_from),
        *(log.readers.table.write_json(), impressions.id.to_list()),
        *(knowledge.triples, [name for name, _ in vectors]),
    ]
    digest = hashlib.blake2b(json.dumps(words).encode(), digest_size=16)
    for array in (
        *(getattr(impressions, name) for name in (*PER_IMPRESSION, *PER_CANDIDATE, "offsets")),
        # Field by field, since the padding between them holds anything.
        *(impressions.supplied[name] for name in ENTRY.names or ()),
        *(catalog.published, catalog.listed, catalog.hidden),
        *(vector for _, vector in vectors),
    ):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def code_key(model: type[Model[Any]]) -> str:
    """From the release and the file that defines the model. Without such a file, never the same."""
    try:
        source = Path(inspect.getfile(model)).read_bytes()
    except (OSError, TypeError):
        return uuid.uuid4().hex
    if "<locals>" in model.__qualname__:
        return uuid.uuid4().hex
    return key_of(version("broadsheet"), model.__qualname__, hashlib.sha256(source).hexdigest())


def settings_key(settings: Mapping[str, Any]) -> str:
    """A file that a setting names, such as word vectors, counts with its size and date."""
    named = [Path(value) for value in settings.values() if isinstance(value, str) and value]
    files = [path.stat() for path in named if os.path.isfile(path)]  # noqa: PTH113 (never raises)
    return key_of(settings, [(file.st_size, file.st_mtime_ns) for file in files])


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]
