"""A score for every candidate of a log, as a table or a leaderboard submission."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from broadsheet.arrays import Array, offsets_of, owners
from broadsheet.data.impressions import Impressions
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.replay import Replay
from broadsheet.files import replacing
from broadsheet.progress import track
from broadsheet.recommender.recommender import Recommender
from broadsheet.recommender.scoring import score_all
from broadsheet.recommender.tables import TABLE_ENDINGS, write_table

_ROWS_PER_CHUNK = 1_000_000


def predict(
    rec: Recommender, log: Log, *, frozen: bool = False, feedback_delay: float | None = None
) -> pl.DataFrame:
    """`impression`, `user`, `item` and `score`, in input order, replayed as in `evaluate`."""
    scores, _ = _scores(rec, log, frozen, feedback_delay)
    return pl.concat(_chunks(log, scores))


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in (*TABLE_ENDINGS, ".txt", ".zip"):
        raise BroadsheetError(
            f"Cannot tell the format of {path}. End it in .csv, .parquet or .jsonl for scores, "
            "or in .txt or .zip for a leaderboard submission."
        )


def write_predictions(
    rec: Recommender, log: Log, path: Path, *, frozen: bool, feedback_delay: float | None
) -> str:
    """Write by the file's ending, and return the protocol's name."""
    check_ending(path)
    scores, protocol = _scores(rec, log, frozen, feedback_delay)
    if path.suffix.lower() in TABLE_ENDINGS:
        write_table(_chunks(log, scores), path)
        return protocol
    with replacing(path) as draft:
        lines = _submission(log.impressions, scores)
        if path.suffix.lower() == ".txt":
            with draft.open("wb") as file:
                file.writelines(lines)
        else:
            name = "predictions.txt" if log.report.layout == "ebnerd" else "prediction.txt"
            with (
                zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
                archive.open(name, "w", force_zip64=True) as member,
            ):
                member.writelines(lines)
    return protocol


def _scores(rec: Recommender, log: Log, frozen: bool, delay: float | None) -> tuple[Array, str]:
    replay = Replay.of(rec, log, frozen=frozen, feedback_delay=delay, judged=False)
    return score_all(replay.rec.model, replay.questions), replay.questions.description


def _chunks(log: Log, scores: Array) -> Iterator[pl.DataFrame]:
    impressions = log.impressions
    order = None if impressions.in_input_order else np.argsort(impressions.position, kind="stable")
    users = pl.Series([*log.readers.ids.names, None], dtype=pl.String)
    items = pl.Series(log.catalog.ids.names, dtype=pl.String)
    for at in track(range(0, len(scores), _ROWS_PER_CHUNK), "Writing"):
        rows = np.arange(at, min(at + _ROWS_PER_CHUNK, len(scores)))
        rows = rows if order is None else order[rows]
        owner = np.searchsorted(impressions.offsets, rows, "right") - 1
        yield pl.DataFrame(
            {
                "impression": impressions.id.gather(owner),
                "user": users.gather(impressions.user[owner]),
                "item": items.gather(impressions.item[rows]),
                "score": scores[rows],
            }
        )


def _submission(impressions: Impressions, scores: Array) -> Iterator[bytes]:
    step = _ROWS_PER_CHUNK // 50
    for first in track(range(0, len(impressions), step), "Writing"):
        bounds = impressions.offsets[first : first + step + 1]
        offsets = offsets_of(np.diff(bounds))
        owner = owners(offsets)
        ranks = np.empty(len(owner), np.int64)
        order = np.lexsort((-scores[bounds[0] : bounds[-1]], owner))
        ranks[order] = np.arange(len(owner)) - offsets[owner] + 1
        texts = list(map(str, ranks.tolist()))
        yield "".join(
            f"{name or first + at + 1} [{','.join(texts[offsets[at] : offsets[at + 1]])}]\n"
            for at, name in enumerate(impressions.id[first : first + step])
        ).encode()
