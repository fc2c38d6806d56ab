import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import broadsheet as bs
from broadsheet import executor
from broadsheet.data.clock import HOUR, to_datetime
from broadsheet.recommender import bulk, tiers
from broadsheet.recommender.rules import FeedRules

RULES = st.fixed_dictionaries(
    {},
    optional={
        "k": st.sampled_from([1, 7, 300]),
        "page": st.integers(1, 3),
        "exclude": st.lists(st.integers(1, 900).map("n{}".format), max_size=30),
        "categories": st.lists(st.integers(0, 3), max_size=2),
        "exclude_categories": st.lists(st.integers(0, 3), max_size=2),
        "category_cap": st.integers(1, 3),
        "diversity": st.floats(0, 1),
        "explore": st.floats(0, 1),
        "seed": st.integers(0, 9),
        "max_age": st.sampled_from(["2h", "30h", "none"]),
    },
)


# One model for each way of making a tier: dot products, one order, all scores, retrieval.
@pytest.fixture(scope="module", params=["svd", "popular", "item-knn", "similar-text"])
def rec(request):
    site = bs.simulate(users=16, items=900, impressions=300, days=2)
    rec = bs.train(site.log(), request.param, encoder="words")
    best = rec.recommend(user="u1", k=8).select("item", "title")
    rec.add_items(pl.concat(best.with_columns(pl.col("item") + f"-{n}") for n in range(20)))
    rec.observe([{"user": "u2", "item": item} for item in best["item"][:6]])
    rec.hide([best["item"][7]])
    rec.forget("u3")
    return rec


def all_feeds(rec, time=None, reasons=False, **rules):
    return pl.concat(bulk.all_feeds(rec.answers, FeedRules(**rules), time, reasons=reasons))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(rules=RULES, hours_ago=st.sampled_from([None, 10]), block=st.sampled_from([5, 100]))
def test_every_feed_is_that_of_recommend(rec, rules, hours_ago, block):
    for name in rules.keys() & {"categories", "exclude_categories"}:
        rules[name] = [rec.catalog.categories.names[row] for row in rules[name]]
    time = hours_ago and to_datetime(rec.activity.clock - hours_ago * HOUR)
    k, reasons = rules.get("k", 10), rules.get("k") == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "_MOST_READERS", block)
        patch.setattr(tiers, "TIER", 550)
        feeds = all_feeds(rec, time, reasons, **rules)
        singles = [
            rec.recommend(user=user, time=time, reasons=reasons, **rules)
            .with_row_index("rank", (rules.get("page", 1) - 1) * k + 1)
            .select(pl.lit(user).alias("user"), pl.col("rank").cast(int), pl.exclude("rank"))
            for user in filter(None, rec.readers.ids.names)
        ]
    assert_frame_equal(feeds, pl.concat(singles))


def test_an_exhaustive_feed_is_the_ranking_of_the_unread_stories(rec):
    feeds = all_feeds(rec, k=12 if rec.model.exhaustive else 5000, max_age="none")
    items = rec.catalog.to_frame().filter(
        "listed", pl.col("published").fill_null(0) <= rec.activity.clock
    )
    for user in "u1", "u2":
        read = items.filter(pl.col("item").is_in(rec.history(user)))["title"].to_list()
        unread = items.filter(~pl.col("title").is_in(read))["item"].to_list()
        ranked = rec.rank(unread[::-1], user=user).unique(
            "title", keep="first", maintain_order=True
        )
        feed = feeds.filter(user=user)
        if rec.model.exhaustive:
            assert feed["item"].to_list() == ranked["item"][:12].to_list()
            np.testing.assert_allclose(feed["score"], ranked["score"][:12], 1e-5, 1e-6)
        else:
            assert sorted(feed["title"]) == sorted(ranked["title"])


def test_the_job_can_be_sent_to_a_worker(rec):
    class Sending(executor.Executor):
        def map(self, *job):
            return super().map(*pickle.loads(pickle.dumps(job)))

    with executor.using(Sending()):
        sent = all_feeds(rec)
    assert sent.equals(all_feeds(rec))
    assert len(sent) == 150


def test_empty_feeds_are_counted_and_explained(rec, caplog):
    assert all_feeds(rec, categories=["no such"]).columns[:3] == ["user", "rank", "item"]
    assert "empty feed: 15" in caplog.text
    assert "No article passes the filters" in caplog.text
