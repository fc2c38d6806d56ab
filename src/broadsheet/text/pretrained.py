"""Sentence encoders from the hub or a folder. Each text is encoded once and kept on disk."""

import hashlib
import math
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from broadsheet import executor
from broadsheet.arrays import Array
from broadsheet.errors import BroadsheetError
from broadsheet.progress import note, track

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 96
# On a CPU. A GPU takes `devices.shares` times as many.
_TEXTS_PER_BATCH, _TEXTS_PER_COMMIT = 32, 512
_ADVICE = "Free it, name a smaller encoder_model, or encode on the CPU: set BROADSHEET_DEVICE=cpu."


def choose_encoder(texts: Sequence[str]) -> str:
    """The English encoder is twice as fast and better on English; the other serves the rest."""
    import py3langid

    sample = [text.lower() for text in texts[:: len(texts) // 1000 + 1] if text]
    english = sum(py3langid.classify(text)[0] == "en" for text in sample)
    # Some English headlines, full of names, are taken for another language.
    return ENGLISH if english >= 0.9 * len(sample) else MULTILINGUAL


@dataclass(frozen=True)
class SentenceEncoder:
    """A hub name or folder, pinned to the revision that training saw."""

    name: str
    revision: str

    @classmethod
    def open(cls, name: str) -> "SentenceEncoder":
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()), _fingerprint(Path(name)))
        from huggingface_hub import hf_hub_download

        try:
            config = hf_hub_download(name, "config.json")
        except Exception as error:
            raise _unavailable(name, error) from error
        # The hub's cache keeps each file in a folder named after its commit.
        return cls(name, Path(config).parent.name)

    @classmethod
    def restore(cls, name: str, revision: str) -> "SentenceEncoder":
        """A saved model may be a stranger's, and must not choose what is fetched or read."""
        encoder = cls(name, revision)
        if not re.fullmatch("[0-9a-f]{40}", revision):
            raise ValueError("the encoder's revision is no digest")
        built_in = name in (ENGLISH, MULTILINGUAL) and not Path(name).exists()
        # Only an encoder that the user has chosen on this machine can have left a cache.
        chosen = name == os.environ.get("BROADSHEET_ENCODER") or encoder._cache_path().exists()
        if not (built_in or chosen):
            raise BroadsheetError(
                f"This model reads articles with the encoder {name!r}, which you have not used "
                "here. If you trust it, set the variable BROADSHEET_ENCODER to that name."
            )
        return encoder

    def encode(self, texts: Sequence[str], device: str = "auto") -> Array:
        """Unit vectors, rounded to half precision so that cached and fresh ones are equal."""
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        with closing(self._open_cache()) as cache:
            query = "SELECT vector FROM vectors WHERE key = ?"
            found = {key: row[0] for key in keys if (row := cache.execute(query, [key]).fetchone())}
            missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
            for chunk, vectors in self._fresh(missing, device) if missing else ():
                fresh = [row.tobytes() for row in vectors.astype(np.float16)]
                found.update(zip(chunk, fresh, strict=True))
                with cache:
                    rows = zip(chunk, fresh, strict=True)
                    cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        joined = b"".join(found[key] for key in keys)
        return np.frombuffer(joined, np.float16).reshape(len(keys), -1).astype(np.float32)

    def _fresh(self, texts: dict[bytes, str], name: str) -> Iterator[tuple[list[bytes], Array]]:
        """Some of the keys and their vectors at a time, in batches of like length."""
        from broadsheet import devices

        many = len(texts) > _TEXTS_PER_COMMIT
        if many:
            note(f"Encoding {len(texts):,} texts with {self.name}; later runs reuse them.")
        size = _TEXTS_PER_COMMIT * devices.shares(devices.device_of(name))
        by_length = sorted(texts, key=lambda key: len(texts[key]))
        chunks = [by_length[at : at + size] for at in range(0, len(texts), size)]
        where = executor.current() if many else executor.Executor()
        parts = ([texts[key] for key in chunk] for chunk in chunks)
        vectors = where.map(self._encoded, (name, many), parts)
        return zip(chunks, track(vectors, "Encoding articles", len(chunks)), strict=True)

    def _encoded(self, how: tuple[str, bool], texts: list[str]) -> Array:
        from broadsheet import devices

        device, many = devices.device_of(how[0]), how[1]
        # The few articles that reach a live model get the vectors that a CPU would give them.
        mixed = devices.is_mixed(device, "auto", where_fast=many)
        with devices.running(device, _ADVICE), devices.autocast(device, mixed):
            vectors = _load(self.name, self.revision, str(device)).encode(
                texts,
                batch_size=_TEXTS_PER_BATCH * devices.shares(device),
                convert_to_tensor=True,  # so that the host tokenises while a GPU computes
                normalize_embeddings=True,
                show_progress_bar=False,
            )
        return np.asarray(vectors.float().cpu().numpy())

    def _cache_path(self) -> Path:
        root = os.environ.get("BROADSHEET_CACHE") or platformdirs.user_cache_dir("broadsheet")
        label = hashlib.sha256(f"{self.name}@{self.revision}/{MAX_TOKENS}".encode()).hexdigest()
        return Path(root) / f"vectors-{label[:16]}.sqlite"

    def _open_cache(self) -> sqlite3.Connection:
        (path := self._cache_path()).parent.mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(path, timeout=60)
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        return cache


@lru_cache(maxsize=2)
def _load(name: str, revision: str, device: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    local = Path(name).is_dir()
    if local and _fingerprint(Path(name)) != revision:
        raise BroadsheetError(
            f"The encoder in {name} has changed since this model was trained. "
            "Restore it, or train again."
        )
    logging.disable_progress_bar()
    try:
        model = SentenceTransformer(name, revision=None if local else revision, device="cpu")
    except Exception as error:
        raise _unavailable(name, error) from error
    if MAX_TOKENS < (model.max_seq_length or 0) < math.inf:
        model.max_seq_length = MAX_TOKENS
    return model.to(device)


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*")):
        if file.suffix in {".json", ".safetensors", ".bin", ".txt", ".model"}:
            with file.open("rb") as handle:
                digest.update(hashlib.file_digest(handle, "sha256").digest())
    return digest.hexdigest()[:40]


def _unavailable(name: str, error: Exception) -> BroadsheetError:
    cause = str(error).strip().partition("\n")[0]
    return BroadsheetError(
        f"The sentence encoder {name!r} cannot be loaded: {cause}\n"
        "Name a local copy with --set encoder_model=FOLDER, "
        "or train without one: --set encoder=words"
    )
