"""Faults that users have met in similar tools, and that no one module's tests would show."""

import os
import re
import threading
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import broadsheet as bs
from broadsheet.recommender.bulk import all_feeds
from broadsheet.recommender.rules import FeedRules
from broadsheet.serving import run
from broadsheet.serving.settings import Settings
from broadsheet.topics import LDA


@pytest.mark.parametrize(
    ("model", "settings"),
    [("similar-text", {}), ("caum", {"max_steps": 1}), ("svd", {"history": 50, "epochs": 1})],
)
def test_of_60_clicks_the_newest_50_are_read(model, settings):
    rec = bs.train(bs.simulate(20, 80, 200).log(), model, encoder="words", **settings)
    items = rec.catalog.ids.names

    def scores(history):
        return rec.rank(items[60:], history=history).sort("item")["score"].to_numpy()

    np.testing.assert_allclose(scores(items[:60]), scores(items[10:60]), atol=1e-6)
    assert np.abs(scores(items[:60]) - scores(items[11:60])).max() > 1e-5


def test_a_reader_without_a_history_stays_in_the_evaluation():
    site = bs.simulate(20, 60, 200)
    rec = bs.train(site.log(), "similar-text", encoder="words")
    rows = [("shown", "n1"), ("shown", "n2"), ("click", "n1")]
    events = [{"user": "new", "event": e, "item": i, "time": "2025-04-01"} for e, i in rows]
    result = bs.evaluate(rec, bs.Log(items=site.items, events=events))
    assert (result["groups"], result["new_readers"]["groups"]) == (1, 1)
    assert result["auc"] in (0, 1)


def test_feeds_for_130_000_readers_never_hold_all_pairs():
    readers, articles = 130_000, 1_000
    rec = bs.train(bs.simulate(20, articles, 300, kind="clicks").log(), "svd", epochs=1, factors=2)
    number = pl.int_range(readers)
    rec.observe(pl.select(user=pl.format("r{}", number), item=pl.format("n{}", number % 900 + 1)))
    rules = FeedRules(max_age="none")
    next(all_feeds(rec.answers, rules))  # compiling is not measured
    tracemalloc.start()
    try:
        rows = sum(map(len, all_feeds(rec.answers, rules)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == 10 * len(rec.readers) > 10 * readers
    assert peak < readers * articles * 4 / 5


@pytest.fixture
def cores_96(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "THREADS" not in k})


def test_on_96_cores_topics_start_one_pool_that_the_corpus_can_fill(cores_96, monkeypatch):
    starters, start = [], threading.Thread.start

    def counted(thread):
        starters.append((threading.current_thread(), threading.active_count()))
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", counted)
    before = threading.active_count()
    LDA(3, sweeps=2).fit(sparse.csr_array(np.ones((400, 400), int)))
    assert {starter for starter, _ in starters} == {threading.current_thread()}
    assert max(active for _, active in starters) < before + 4


def test_on_96_cores_a_servers_workers_share_them(cores_96, monkeypatch, tmp_path):
    monkeypatch.setattr(run, "_announce", lambda *_: None)
    monkeypatch.setattr(
        run, "Multiprocess", lambda *_, **__: SimpleNamespace(run=list, processes=[])
    )
    monkeypatch.setattr(run.uvicorn, "Config", lambda *_, **__: None)
    run._supervise(Settings.of(model=tmp_path, store=str(tmp_path / "store.db"), workers=8), None)
    assert os.environ["OMP_NUM_THREADS"] == os.environ["POLARS_MAX_THREADS"] == "12"


def test_no_kernel_has_a_pool_of_its_own():
    for path in Path(bs.__file__).parent.rglob("*.py"):
        assert not re.search(r"parallel=True|prange", path.read_text("utf-8")), path
