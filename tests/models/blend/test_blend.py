import copy
from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest

import broadsheet as bs
from broadsheet.conformance import Conformance, planted
from broadsheet.models.blend.forest import Forest


class TestBlend(Conformance):
    model = "blend"
    settings = {"epochs": 2, "trees": 60, "ranker_rows": 20_000}
    brief = {"trees": 10}
    least_auc = {"impressions": 0.78, "clicks": 0.7, "votes": 0.6}

    def test_it_is_not_below_its_parts_even_with_stale_signals(self):
        rec, later = self.rec, planted("impressions")[1]
        aucs = {}
        for frozen in (False, True):
            aucs[frozen] = bs.evaluate(rec, later, frozen=frozen)["auc"]
            for part in rec.model.parts.values():
                alone = bs.Recommender(part, rec.baseline, rec.activity, rec.facts)
                assert aucs[frozen] > bs.evaluate(alone, later, frozen=frozen)["auc"] - 0.005
        assert aucs[False] > aucs[True]

    def test_it_holds_up_on_a_file_without_labels(self):
        rec, later = self.rec, planted("impressions")[1]
        stripped, impressions = copy.copy(later), later.impressions
        stripped.impressions = replace(impressions, label=np.full_like(impressions.label, -1))
        scores = bs.predict(rec, stripped).with_columns(
            label=impressions.label[np.argsort(impressions.position, kind="stable")]
        )
        top = scores.group_by("impression").agg(pl.col("label").get(pl.col("score").arg_max()))
        assert top["label"].mean() > bs.evaluate(rec, later, frozen=True)["wta"] - 0.03

    def test_its_feeds_beat_popular_and_recent(self):
        recall = bs.evaluate(self.rec, planted("impressions")[1], recall=300)["recall@10"]
        assert recall["model"] > 1.3 * max(recall["popular"], recall["recent"])

    def test_a_burst_of_clicks_lifts_an_article_and_is_its_reason(self):
        rec = self.rec
        item = rec.recommend(history=[], k=60)["item"][-1]
        before = rec.rank([item], history=[])["score"][0]
        rec.observe([{"user": f"new{n}", "item": item} for n in range(40)])
        assert rec.rank([item], history=[])["score"][0] > before
        parts = dict(rec.explain(item, history=[]).select("reason", "contribution").rows())
        assert parts["trending"] > 0

    def test_a_feed_and_rank_agree(self):
        feed = (rec := self.rec).recommend(user="u1")
        assert rec.rank(feed["item"].to_list(), user="u1")["score"].to_list() == pytest.approx(
            feed["score"], abs=1e-4
        )
        assert feed["reason"].str.starts_with("because you read").any()

    def test_a_save_and_load_in_mid_stream_changes_nothing(self, tmp_path):
        events = bs.simulate(120, 300, 3000).events.tail(3000)
        steady = self.rec
        steady.observe(events.head(1500))
        steady.save(tmp_path / "model")
        broken = bs.load(tmp_path / "model")
        for rec in (steady, broken):
            rec.observe(events.tail(1500))
        one, other = (rec.recommend(user=events["user"][-1]) for rec in (steady, broken))
        assert one.drop("score").equals(other.drop("score"))
        assert one["score"].to_list() == pytest.approx(other["score"], abs=1e-4)


def test_signals_that_are_left_out_are_not_read():
    earlier = planted("impressions", size=1200)[0]
    without = ("counts", "ages", "exposures")
    rec = bs.train(
        earlier, "blend", encoder="words", parts=(), without=without, trees=20, ranker_rows=5000
    )
    assert len(rec.model.open_ranker)
    reasons = set(rec.explain("n100", user="u1")["reason"])
    assert not reasons & {"trending", "popular", "little read so far", "new", "its age"}
    assert any(reason.startswith("because you read") for reason in reasons)


def test_the_forest_equals_lightgbm_and_its_shares_add_up():
    random = np.random.default_rng(0)
    table = random.integers(-5, 5, (700, 6)).astype(np.float32) / 7
    target = table[:, 0] * table[:, 1] + table[:, 2]
    parameters = {"verbose": -1, "use_missing": False, "min_data_in_leaf": 5}
    booster = lightgbm.train(parameters, lightgbm.Dataset(table, target), 30)
    forest = Forest(booster.model_to_string(), 6)
    np.testing.assert_allclose(forest.score(table), booster.predict(table), atol=1e-5)
    shares = forest.shares(table)
    np.testing.assert_allclose(shares.sum(axis=1), booster.predict(table), atol=1e-5)
    assert np.corrcoef(shares[:, 2], table[:, 2])[0, 1] > 0.95
