"""One model with one seed: trained, replayed, timed and kept on disk."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.comparison.entries import Entry
from broadsheet.evaluation.identity import code_key, key_of, settings_key
from broadsheet.evaluation.replay import Replay
from broadsheet.files import replacing
from broadsheet.metrics.ranking import NAMES
from broadsheet.recommender.measure import Judgement, judge
from broadsheet.recommender.training import train
from broadsheet.text.vectors import TextVectors

FORMAT = 1
LATENCY_CANDIDATES = 100
_LATENCY_QUERIES = 15


class Record(NamedTuple):
    facts: dict[str, Any]
    groups: pl.DataFrame


@dataclass(frozen=True)
class Run:
    """Its folder holds `run.json`, and a row per ranked group in `groups.parquet`."""

    entry: Entry
    seed: int
    frozen: bool
    folder: Path

    @classmethod
    def of(cls, entry: Entry, seed: int, frozen: bool, data: str, root: Path) -> "Run":
        """The name and the preset are no part of the key, so equal runs are shared."""
        key = key_of(FORMAT, data, entry.code, settings_key(entry.settings), seed, frozen)
        return cls(entry, seed, frozen, root / key)

    @property
    def checkpoints(self) -> Path:
        return self.folder.with_suffix(".checkpoints")

    @property
    def is_done(self) -> bool:
        try:
            return bool(self.facts()["rows"] == len(self.groups("reader")))
        except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
            return False

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads((self.folder / "run.json").read_bytes())
        return facts

    def groups(self, *columns: str) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "groups.parquet", columns=list(columns), glob=False)

    def discard(self) -> None:
        for folder in (self.folder, self.checkpoints):
            shutil.rmtree(folder, ignore_errors=True)

    def perform(self, earlier: Log, later: Log, alone: bool) -> Record:
        """`alone` says that this process does nothing else, so its peak memory is the run's."""
        entry, kind = self.entry, self.entry.kind
        if isinstance(entry.model, str) and ".py:" in entry.model and code_key(kind) != entry.code:
            raise BroadsheetError(f"{entry.model} changed during the comparison. Run it again.")
        resumed = any(self.checkpoints.glob("*"))
        settings = entry.settings | {"seed": self.seed}
        wall, cpu = time.perf_counter(), time.process_time()
        rec = train(earlier, kind, preset=entry.preset, checkpoints=self.checkpoints, **settings)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        replay = Replay.of(rec, later, frozen=self.frozen)
        model, started = replay.rec.model, time.perf_counter()
        (judgement,) = judge([model], replay.questions, replay.novelty)
        if not (replay.has_clicks and len(judgement.reader)):
            raise BroadsheetError(
                f"{later.source} holds no click that is not in {earlier.source}. "
                "Compare on a later log."
            )
        scoring, latency = time.perf_counter() - started, _latency(replay)
        groups = _groups(judgement)
        rmse = None if model.scale == "rank" else judgement.summary()["rmse"]
        facts = {
            "format": FORMAT,
            "model": kind.name,
            "settings": settings,
            "protocol": replay.questions.description,
            "live_history": replay.questions.protocol.live_history,
            "already_known": replay.already_known,
            "rows": len(groups),
            "notes": model.notes,
            "rmse": rmse,
            "validation_auc": (rec.facts.validation or {}).get("auc"),
            # The time before an interruption is not known.
            "train_seconds": None if resumed else wall,
            "train_cpu_seconds": None if resumed else cpu,
            "score_seconds": scoring,
            "latency_ms": latency,
            "peak_mb": _peak_megabytes() if alone else None,
        }
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return Record(facts, groups)

    def keep(self, record: Record) -> None:
        """Apart from `perform`, which may run on another machine."""
        with replacing(self.folder) as draft:
            draft.mkdir()
            record.groups.write_parquet(draft / "groups.parquet")
            (draft / "run.json").write_text(json.dumps(record.facts, indent=2), "utf-8")


def encode_in_advance(logs: tuple[Log, Log], encoder: str | None) -> None:
    """Fill the sentence encoder's cache, so that the first model does not pay for the others."""
    pretrained = TextVectors.from_encoder(logs[0].catalog, encoder).pretrained
    leads = [one.lead for log in logs for one in log.catalog.articles if one.lead]
    if pretrained and leads:
        pretrained.encode(leads)


def milliseconds(call: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    call(*arguments)
    return 1000 * (time.perf_counter() - started)


def _groups(judgement: Judgement) -> pl.DataFrame:
    values, among_new = judgement.values.T.astype(float), judgement.among_new.T.astype(float)
    columns = {
        "reader": judgement.reader,
        "new_reader": judgement.new_reader,
        "history": judgement.history,
        **dict(zip(NAMES, values, strict=True)),
        **{f"new_{name}": column for name, column in zip(NAMES, among_new, strict=True)},
    }
    return pl.DataFrame(columns).filter(pl.col("auc").is_not_nan())


def _latency(replay: Replay) -> float:
    """The median time to score one real query against articles that have been scored before."""
    model, questions = replay.rec.model, replay.questions
    batch = next(filter(len, map(questions.examples, questions.parts()))).batch
    random = np.random.default_rng(0)
    items = np.resize(random.permutation(np.unique(batch.items)), LATENCY_CANDIDATES)
    rows = random.integers(len(batch), size=(_LATENCY_QUERIES, 1))
    queries = [batch[row].with_items(items) for row in rows]
    model.score(queries[0])
    return float(np.median([milliseconds(model.score, query) for query in queries]))


def _peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20
