"""What only a large log meets, brought within reach by making the parts small."""

import itertools
import re
from types import SimpleNamespace

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import broadsheet as bs
from broadsheet import memory, progress
from broadsheet.evaluation import predict
from broadsheet.evaluation.replay import Replay
from broadsheet.models import questions
from broadsheet.models.blend import curriculum
from broadsheet.signals.activity import Activity


def trained(model="popular", **simulated):
    earlier, later = bs.simulate(30, 150, 700, **simulated).log().split(0.3)
    return bs.train(earlier, model), later


@pytest.mark.parametrize(
    ("model", "simulated"),
    [("popular", {}), ("svd", {"kind": "votes"}), ("svd", {"kind": "ratings", "times": False})],
)
def test_results_do_not_depend_on_the_size_of_a_part(model, simulated, monkeypatch):
    rec, later = trained(model, **simulated)
    whole = bs.evaluate(rec, later), bs.predict(rec, later)
    monkeypatch.setattr(questions, "_CANDIDATES_PER_PART", 25)
    monkeypatch.setattr(predict, "_ROWS_PER_CHUNK", 60)
    assert len(Replay.of(rec, later).questions.parts()) > 4
    result = bs.evaluate(rec, later)
    for name in ("auc", "ndcg@5", "groups", "skipped", "rmse"):
        assert result[name] == pytest.approx(whole[0][name])
    assert result["intervals"]["auc"] == pytest.approx(whole[0]["intervals"]["auc"])
    assert_frame_equal(bs.predict(rec, later), whole[1], abs_tol=1e-5)


def test_every_model_meets_the_same_sampled_negatives_in_every_part(monkeypatch):
    monkeypatch.setattr(questions, "_CANDIDATES_PER_PART", 2000)
    asked = [Replay.of(*trained(model, kind="clicks")).questions for model in ("popular", "recent")]
    parts = asked[0].parts()
    assert len(parts) > 4
    for part in parts:
        first, second = (one.examples(part) for one in asked)
        assert (first.label == 0).sum() > 20 * len(first)
        np.testing.assert_array_equal(first.batch.items, second.batch.items)


def test_shared_charts_offer_nothing_that_is_unpublished_or_read(monkeypatch):
    monkeypatch.setattr(curriculum, "CANDIDATES", 5)
    monkeypatch.setattr(curriculum, "_MOST_ARTICLES_CHARTED", 2000)
    replay = Replay.of(*trained())
    asked, catalog = replay.questions, replay.rec.catalog
    batch, data = asked.examples().batch, SimpleNamespace(catalog=catalog, **vars(asked))
    found = list(curriculum.Curriculum(replay.rec.model, data)._retrievals(batch))
    assert sorted(at for at, _, _ in found) == list(range(len(batch)))
    for at, _, rows in found:
        assert len(rows)
        assert (catalog.published[rows] <= batch.time[at]).all()
        assert not np.isin(rows, batch.history.touched(at)).any()


def test_a_log_that_cannot_fit_names_a_setting_with_which_it_does(logs, monkeypatch):
    earlier, later = logs
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available", lambda: Activity.size_for(earlier.impressions).sum())
    with pytest.raises(bs.BroadsheetError, match=r"needs about .* GB.*max_impressions=") as refusal:
        bs.train(earlier, "popular")
    most = int(re.search(r"=(\d+)", str(refusal.value))[1])
    rec = bs.train(earlier, "popular", max_impressions=most)
    known = rec.activity.knows(earlier.impressions)
    assert 0 < known.sum() <= most
    assert earlier.impressions.time[known].min() >= np.sort(earlier.impressions.time)[-most]
    monkeypatch.setattr(memory, "available", lambda: Activity.size_for(later.impressions).sum())
    with pytest.raises(bs.BroadsheetError, match="--frozen"):
        bs.evaluate(rec, later)
    assert bs.evaluate(rec, later, frozen=True)["groups"]


def test_the_suggested_size_fits_although_histories_are_shared(tmp_path, monkeypatch):
    log = bs.read(bs.simulate(300, 150, 3000, candidates=3).write(tmp_path / "log", "mind"))
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available", lambda: log.impressions.supplied.nbytes)
    with pytest.raises(bs.BroadsheetError, match="max_impressions=") as refusal:
        bs.train(log, "popular")
    most = int(re.search(r"=(\d+)", str(refusal.value))[1])
    assert len(bs.train(log, "popular", max_impressions=most).activity) > most > 1


def test_what_max_impressions_cut_off_is_not_scored_by_a_model_of_its_future():
    log = bs.simulate(30, 150, 700).log()
    earlier, later = log.split(0.3)
    rec = bs.train(earlier, "popular", max_impressions=100)
    result = bs.evaluate(rec, log)
    assert result["groups"] == bs.evaluate(rec, later)["groups"]
    assert "max_impressions" in result["notes"][-1]


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet", "scores.zip"])
def test_interrupted_predictions_leave_the_old_file(name, tmp_path, monkeypatch):
    def interrupted(steps, _):
        yield next(iter(steps))
        raise KeyboardInterrupt

    (out := tmp_path / name).write_text("old")
    monkeypatch.setattr(predict, "track", interrupted)
    with pytest.raises(KeyboardInterrupt):
        predict.write_predictions(*trained(), out, frozen=False, feedback_delay=None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_without_a_terminal_the_time_left_is_noted_now_and_then(monkeypatch):
    clock, notes = itertools.count(0, 15), []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(progress, "note", notes.append)
    assert list(progress.track(range(10), "Scoring")) == list(range(10))
    assert notes[::2] == [
        "Scoring: 2 of 10, about 2 min left.",
        "Scoring: 6 of 10, about 1 min left.",
    ]
