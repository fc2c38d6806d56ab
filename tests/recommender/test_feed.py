from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import broadsheet as bs
from broadsheet.data.clock import END_OF_TIME, HOUR, to_datetime
from broadsheet.recommender.bulk import all_feeds
from broadsheet.recommender.rules import FeedRules

REORDERINGS = [{}, {"category_cap": 1}, {"diversity": 0.7}, {"explore": 0.5}]


def ids(frame):
    return frame["item"].to_list()


@pytest.mark.parametrize("rules", REORDERINGS)
def test_a_long_feed_holds_every_eligible_story_once(rec, site, rules):
    hidden = ids(rec.recommend(user="u1", k=3))
    rec.hide(hidden)
    rec.observe(
        [{"user": "u1", "item": (disliked := ids(rec.recommend(user="u1"))[0]), "event": "dislike"}]
    )
    now, read = to_datetime(rec.activity.clock).replace(tzinfo=None), [*rec.history("u1"), disliked]
    items = site.items.with_columns(pl.col("published").dt.replace_time_zone(None))
    read_titles = items.filter(pl.col("item").is_in(read))["title"].to_list()
    eligible = items.filter(
        pl.col("published").is_between(now - timedelta(hours=60), now),
        ~pl.col("item").is_in(hidden),
        ~pl.col("title").is_in(read_titles),
    )
    feed = rec.recommend(user="u1", k=10**6, max_age="60h", reasons=False, **rules)
    assert len(eligible) > 600, "the feed must reach past what is retrieved"
    assert set(ids(feed)) <= set(ids(eligible))
    assert sorted(feed["title"]) == sorted(set(eligible["title"]))


@pytest.mark.parametrize("rules", REORDERINGS)
def test_pages_never_repeat(rec, rules):
    pages = [ids(rec.recommend(user="u1", k=7, page=page, **rules)) for page in (1, 2, 3)]
    assert len({item for page in pages for item in page}) == 21


def test_filters_and_paging_do_not_shift_the_order(rec):
    whole = rec.recommend(user="u1", k=2000, reasons=False)
    category = whole["category"][30]
    assert ids(rec.recommend(user="u1", k=10, page=3)) == ids(whole)[20:30]
    only = rec.recommend(user="u1", k=2000, categories=[category.upper()], reasons=False)
    assert ids(only) == ids(whole.filter(pl.col("category") == category))
    others = rec.recommend(user="u1", exclude_categories=[category], exclude=ids(whole)[:2])
    assert ids(others) == ids(whole[2:].filter(pl.col("category") != category))[:10]


def test_a_cap_holds_and_diversity_spreads(rec):
    def likeness(feed):
        vectors = rec.model.context.text.matrix[rec.answers.item_rows(ids(feed))]
        return (vectors @ vectors.T).mean()

    plain = rec.recommend(user="u1", k=6)
    assert max(Counter(plain["category"]).values()) > 2
    assert max(Counter(rec.recommend(user="u1", k=6, category_cap=2)["category"]).values()) == 2
    assert likeness(rec.recommend(user="u1", k=6, diversity=0.7)) < likeness(plain) - 0.1


def test_exploration_is_seeded_and_picks_little_seen_articles(rec):
    one, again, other = (rec.recommend(user="u1", explore=0.5, seed=seed) for seed in (1, 1, 2))
    assert one.equals(again)
    assert ids(one) != ids(other)
    explored = rec.answers.item_rows(ids(one.filter(pl.col("reason").str.starts_with("new"))))
    assert len(explored)
    assert (rec.activity.views.levels(explored, END_OF_TIME, rec.activity.clock)["ever"] < 20).all()


def test_a_republished_title_is_kept_and_shown_once(rec):
    best = rec.recommend(user="u1", k=1).row(0, named=True)
    rec.add_items([{"item": "copy", "title": best["title"].upper() + " "}])
    assert len(rec.rank(["copy", best["item"]], user="u1")) == 2
    feed = rec.recommend(user="u1", k=5000, reasons=False)
    assert len({"copy", best["item"]} & set(ids(feed))) == 1
    rec.observe([{"user": "u1", "item": "copy"}])
    assert best["item"] not in ids(rec.recommend(user="u1", k=5000, reasons=False))


def test_hidden_removed_and_expired_articles_are_served_on_no_path(rec):
    seed, hidden, removed, expired = ids(rec.recommend(user="u1", k=4))
    rec.hide([hidden])
    rec.remove_items([removed])
    title = rec.catalog.articles[rec.catalog.ids.row(seed)].title
    rec.add_items([{"item": expired, "title": f"{title} again", "published": "2001-01-01"}])
    served = {
        *ids(rec.recommend(user="u1", k=5000, reasons=False)),
        *ids(rec.similar(seed, k=5000)),
        *ids(pl.concat(all_feeds(rec.answers, FeedRules(k=20)))),
    }
    assert not served & {hidden, removed, expired}
    assert ids(rec.rank([seed, hidden, removed], user="u1")) == [seed]
    rec.hide([hidden], False)
    assert hidden in ids(rec.recommend(user="u1"))


def test_the_default_maximum_age_covers_99_percent_of_clicks(rec, site):
    clicks = site.events.filter(pl.col("event") == "click").join(site.items, "item")
    ages = (clicks["time"] - clicks["published"]).dt.total_microseconds()
    assert rec.facts.max_age == pytest.approx(np.quantile(ages, 0.99), abs=3 * HOUR)


def test_a_stale_catalogue_says_so(rec, caplog):
    assert len(rec.recommend(user="u1", time="2031-01-01")) == 0
    assert "--max-age" in caplog.text
    assert "--clock log" in caplog.text
    assert len(rec.recommend(user="u1", time="2031-01-01", max_age="none")) == 10


def test_an_article_may_be_named_by_its_url(rec):
    rec.add_items([{"item": "fares", "title": "Fares rise", "url": "https://example.org/fares"}])
    url, other = "http://www.example.org/fares/?utm_source=mail", ids(rec.recommend(k=1))[0]
    assert rec.recommend(history=[other, url]).equals(rec.recommend(history=[other, "fares"]))
    assert ids(rec.rank([url, "fares"])) == ["fares"]
    feeds = (ids(rec.recommend(k=5000, exclude=exclude, reasons=False)) for exclude in ([], [url]))
    assert set(next(feeds)) - set(next(feeds)) == {"fares"}


@pytest.mark.parametrize("rules", [{"k": 0}, {"max_age": "soon"}, {"diversty": 1}, {"explore": 2}])
def test_bad_rules_are_refused_by_name(rec, rules):
    with pytest.raises(bs.BroadsheetError, match=next(iter(rules))):
        rec.recommend(user="u1", **rules)


def test_added_articles_and_queries_are_in_the_time_zone_of_the_log(rec):
    rec.facts.read_options["time_zone"] = "Asia/Tokyo"
    rec.add_items([{"item": "dawn", "title": "Dawn", "published": "2040-01-01 09:00"}])
    for time in "2040-01-01T00:01Z", "2040-01-01 09:01":
        assert ids(rec.recommend(time=time, max_age="1h")) == ["dawn"]
    assert not ids(rec.recommend(time="2040-01-01 08:59", max_age="1h"))
