import json
import subprocess
import sys

import polars as pl
import pytest

import broadsheet as bs
from broadsheet.data.clock import to_datetime
from broadsheet.models.plain import Popular, PopularConfig
from broadsheet.recommender import storage
from broadsheet.recommender.tables import write_table

ITEMS = [f"n{number}" for number in range(700, 740)]


def test_ids_come_back_as_typed():
    names = ["007", "7", "NA", "a-b-1"]
    log = bs.Log(
        items=[{"item": name, "title": f"Story {name}"} for name in names],
        events=[
            {"user": name, "item": item} for at, name in enumerate(names) for item in names[at:]
        ],
    )
    rec = bs.train(log, PopularConfig(validation=0))
    assert rec.rank(names)["item"].to_list() == names[::-1]
    assert rec.history("NA") == ["NA", "a-b-1"]


def test_unknown_ids_are_visible(rec, caplog):
    rec.rank(ITEMS, user="nobody")
    rec.rank(ITEMS, history=["n1", "missing"])
    assert "'nobody'" in caplog.text
    assert "'missing'" in caplog.text
    with pytest.raises(bs.BroadsheetError, match="one string"):
        rec.rank("n1")


def test_a_query_with_a_time_sees_only_what_came_before(site):
    rec = bs.train(site.log(), "popular")
    moment = to_datetime(rec.activity.clock + 1)
    before = rec.rank(ITEMS, time=moment)
    rec.observe(
        [{"user": f"new{n}", "item": before["item"][-1], "time": moment} for n in range(99)]
    )
    assert rec.rank(ITEMS, time=moment).equals(before)
    assert rec.rank(ITEMS)["item"][0] == before["item"][-1]


def test_a_retried_event_counts_once_also_across_a_save(rec, tmp_path):
    event, before = {"item": "n1", "event_id": "e1"}, len(rec.activity)
    rec.observe([event | {"user": "a"}, event | {"user": "a"}])
    rec.save(tmp_path / "model")
    rec = bs.load(tmp_path / "model")
    rec.observe([event | {"user": "a"}])
    assert len(rec.activity) == before + 1


def test_a_bad_batch_changes_nothing(rec):
    with pytest.raises(bs.BroadsheetError, match="row"):
        rec.observe([{"user": "a", "item": "n1"}, {"user": "a", "item": "n2", "time": "never"}])
    assert "a" not in rec.readers.ids


def test_updating_equals_knowing_from_the_start(site):
    log = site.log()
    earlier, later = log.split(0.3)
    whole, updated = (bs.train(part, "popular", span="6h") for part in (log, earlier))
    updated.update(later)
    updated.update(log)
    assert len(updated.activity) == len(whole.activity)
    assert updated.history("u3") == whole.history("u3")
    assert updated.rank(ITEMS)["score"].to_list() == pytest.approx(
        whole.rank(ITEMS)["score"], abs=1e-5
    )


def test_an_erased_reader_is_not_in_the_saved_model(rec, tmp_path):
    rec.forget("u1")
    rec.save(tmp_path / "model")
    loaded = bs.load(tmp_path / "model")
    assert "u1" not in loaded.readers.ids.names
    assert "u1" not in loaded.readers.table["user"]
    assert loaded.history("u2") == rec.history("u2") != []


def test_a_new_process_gives_the_same_scores(rec, tmp_path):
    rec.save(tmp_path / "model")
    code = (
        "import sys, broadsheet as b; print(b.load(sys.argv[1]).recommend(user='u1').write_json())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"])
    assert json.loads(printed) == rec.recommend(user="u1").to_dicts()


def test_a_damaged_model_is_refused(rec, tmp_path):
    rec.save(folder := tmp_path / "model")
    for file in folder.iterdir():
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(bs.BroadsheetError, match=file.name):
            bs.load(folder)
        file.write_bytes(whole)
    manifest = json.loads((folder / "manifest.json").read_text())
    for change, cause in [({"format": 99}, "Upgrade"), ({"model": "x.py:X"}, "not built in")]:
        (folder / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(bs.BroadsheetError, match=cause):
            bs.load(folder)


def test_a_subclass_is_never_loaded_as_its_built_in_parent(site, tmp_path):
    class Unpopular(Popular):
        def score(self, batch):
            return -super().score(batch)

    (rec := bs.train(site.log(), Unpopular)).save(tmp_path / "model")
    with pytest.raises(bs.BroadsheetError, match="not built in"):
        bs.load(tmp_path / "model")
    assert bs.load(tmp_path / "model", Unpopular).rank(ITEMS).equals(rec.rank(ITEMS))


def test_a_failed_save_keeps_the_old_model(rec, tmp_path, monkeypatch):
    rec.save(folder := tmp_path / "model")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    rec.observe([{"user": "a", "item": "n1"}])

    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr(storage, "_checksum", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rec.save(folder)
    assert list(tmp_path.iterdir()) == [folder]
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_saving_never_deletes_other_files_nor_writes_nan(rec, tmp_path):
    (tmp_path / "items.parquet").write_text("the user's own")
    with pytest.raises(bs.BroadsheetError, match="would delete"):
        rec.save(tmp_path)
    rec.model.typical[0] = float("nan")
    with pytest.raises(bs.BroadsheetError, match="NaN"):
        rec.save(tmp_path / "model")


def test_text_stays_text_in_a_csv(tmp_path):
    titles = ["=1+1", "@SUM(A1)", "-7", "Plain"]
    write_table(iter([pl.DataFrame({"title": titles})]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == ["'=1+1", "'@SUM(A1)", "-7", "Plain"]


def test_a_mistyped_year_is_refused_and_moves_no_clock(rec, site):
    events = [{"user": "z", "item": "n1", "time": f"{year}-03-04"} for year in (2025, 2025, 2205)]
    log, clock = (
        bs.Log(items=site.items, events=[e | {"user": str(n)} for n, e in enumerate(events)]),
        rec.activity.clock,
    )
    for take in (
        lambda: rec.observe(events),
        lambda: rec.update(log),
        lambda: bs.train(log, "popular"),
    ):
        with pytest.raises(bs.BroadsheetError, match="event 3 is dated 2205"):
            take()
    assert rec.activity.clock == clock


def test_an_update_with_fewer_columns_keeps_the_others(rec):
    before = rec.catalog.articles[0]
    rec.update(bs.Log(items=[{"item": rec.catalog.ids.names[0], "title": "Retitled"}]))
    assert rec.catalog.articles[0] == before._replace(title="Retitled")


def test_untimed_overlaps_count_once_but_nobodys_clicks_all_count():
    items = [{"item": name, "title": name} for name in "ab"]
    events = [{"user": 1, "item": "a", "event": event} for event in ("click", "dislike")]
    rec = bs.train(log := bs.Log(items=items, events=events), "popular", validation=0)
    rec.update(log)
    assert len(rec.activity) == 2
    for _ in range(2):
        rec.update(bs.Log(items=items, events=[{"user": None, "item": "b"}] * 3))
    assert len(rec.activity) == 8
    assert rec.recommend(user=1, history=[])["item"].to_list() == ["b"]
    rec.forget(1)
    assert len(rec.activity) == 6


def test_a_foreign_manifest_is_not_a_model(rec, tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(bs.BroadsheetError, match="would delete"):
        rec.save(tmp_path)
