"""The rules of a feed, as they hold over HTTP."""

import time

import pytest

from broadsheet.data.store.records import Feed
from broadsheet.serving.paging import Pages


def move_scores(client):
    for number, item in enumerate(client.feed(k=5, page=8)):
        client.click(f"other{number}", item)


def test_page_two_has_nothing_from_page_one_on_any_server(start, location):
    client, replica = start(store=location), start(store=location)
    first = client.feed(user="newcomer", k=5)
    move_scores(client)
    replica.service.follower.catch_up()
    for server in (client, replica, start(store=location)):
        second = server.feed(user="newcomer", k=5, page=2)
        assert len(second) == 5
        assert not set(first) & set(second)


def test_a_preview_has_pages_of_its_own(client):
    served = client.feed(user="newcomer", k=5)
    move_scores(client)
    preview = client.feed(user="newcomer", k=5, log=False)
    assert set(preview) != set(served)
    move_scores(client)
    assert not set(preview) & set(client.feed(user="newcomer", k=5, page=2, log=False))
    assert not set(served) & set(client.feed(user="newcomer", k=5, page=2))


def test_a_page_without_its_earlier_ones_says_so(client):
    assert "may repeat" in client.ask("recommend", user="u1", page=3)["notes"][0]


def test_the_stores_late_echo_does_not_replace_a_newer_page():
    pages, old, new = Pages(), Feed("u", 1, "x", ["a"]), Feed("u", 2, "y", ["b"])
    for feed in (old, new, old):
        pages.remember(feed)
    assert pages.before(0, 2) == ["b"]


@pytest.mark.parametrize("rules", [{}, {"category_cap": 1, "diversity": 0.5, "explore": 0.3}])
def test_a_long_feed_holds_each_eligible_story_once(start, rules):
    client, now = start(max_age="1h", allow_origin=["https://news.example"]), time.time()
    ages = {"a": 9, "b": 9, "copy": 9, "read": 9, "hidden": 9, "expired": 7200, "early": -7200}
    titles = {name: f"Violins and choirs {name}" for name in ages} | {
        "copy": "Violins and choirs a"
    }
    items = [{"item": n, "title": titles[n], "published": now - age} for n, age in ages.items()]
    client.ask("items", items=[row | {"category": "music"} for row in items])
    client.patch("/v1/items/hidden", json={"hidden": True})
    client.click("newcomer", "read")
    for answer in (
        client.ask("recommend", user="newcomer", k=1000, **rules),
        client.ask("similar", item="read", k=1000, **rules),
        client.ask("public/recommend", history=["read"], k=20),
    ):
        assert sorted(row["title"] for row in answer["items"]) == [titles["a"], titles["b"]]
    assert len(client.ask("rank", items=["a", "copy"])["items"]) == 2


def test_ids_that_look_alike_stay_apart(client):
    names = ["007", "7", "NA", "a-b-1"]
    client.ask("items", items=[{"item": name, "title": f"Story {name}"} for name in names])
    client.ask("events", events=[{"user": name, "item": name} for name in names])
    assert [client.history(name) for name in names] == [[name] for name in names]
    assert {row["item"] for row in client.ask("rank", items=names)["items"]} == set(names)


def test_a_click_may_come_before_its_article(start):
    client = start("similar-text")
    client.click("newcomer", "late")
    assert client.history("newcomer") == ["late"]
    assert "late" not in client.feed(k=1000)
    twin = client.get("/v1/items/n1").json()
    client.ask("items", items=[twin | {"item": "late"}])
    assert client.feed(user="newcomer")[-3:] == client.feed(history=["late"])[-3:]
    assert client.ask("rank", items=["n2", "n1", "n3"], user="newcomer")["items"][0]["item"] == "n1"


def test_an_empty_history_gets_a_useful_order(start):
    scores = [row["score"] for row in start("similar-text").ask("recommend", history=[])["items"]]
    assert len(scores) == 10
    assert scores[0] > scores[-1]
