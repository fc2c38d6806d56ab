"""Restarts, replicas, retraining, swaps and A/B tests."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from serving_tools import eventually

import broadsheet as bs
from broadsheet import limits
from broadsheet.data.impressions import Kind
from broadsheet.data.store import schema
from broadsheet.models.plain import Random
from broadsheet.serving import deployer
from broadsheet.serving.experiment import compare

ITEMS = [f"n{number}" for number in range(1, 100)]


def serving(client):
    return {arm: one and one["model"] for arm, one in client.get("/v1/model").json().items()}


def ranked(client):
    return client.ask("rank", items=ITEMS, time="2100-01-01")["items"]


def test_a_replica_sees_each_write_in_its_next_request(start, location):
    one, other = start(store=location, workers=2), start(store=location, workers=2)
    for number in range(5):
        one.ask("items", items=[{"item": f"new{number}", "title": f"Story {number}"}])
        assert other.get(f"/v1/items/new{number}").is_success
        other.click("newcomer", f"new{number}")
        assert one.history("newcomer")[-1] == f"new{number}"
    assert ranked(one) == ranked(other) == ranked(start(store=location))


def test_an_erasure_holds_on_replicas_restarts_and_swaps(start, location, models):
    one, other = start(store=location, workers=2), start(store=location, workers=2)
    one.click("u1", "n1")
    other.feed(user="u1")
    assert len(other.history("u1")) > 1
    one.delete("/v1/users/u1")
    assert other.history("u1") == []
    other.stop()
    restarted = start(store=location)
    assert restarted.get("/v1/users/u1").json() == {"history": [], "titles": [], "known": False}
    one.ask("model", path=str(models / "similar-text"), force=True)
    assert (one.history("u1"), bool(one.history("u2"))) == ([], True)
    assert "u1" not in bs.read(location).readers.ids
    one.click("u1", "n7")
    assert one.history("u1") == start(store=location, window=10).history("u1") == ["n7"]


def test_served_feeds_train_the_next_model_and_count_once(start, simulation, tmp_path):
    client = start()
    client.ask("items", items=[{"item": "new", "title": "New"}])
    feed = client.ask("recommend", user="newcomer", k=4)
    shown = [row["item"] for row in feed["items"]]
    client.click("newcomer", shown[2], impression=feed["impression"])
    client.click(None, "n1", "n1", "n2")
    log = bs.read(tmp_path / "store.db")
    served = log.impressions[log.impressions.kind == Kind.LIST]
    assert [log.catalog.ids.names[row] for row in served.item] == shown
    assert (served.id.to_list(), served.label.tolist()) == ([feed["impression"]], [0, 0, 1, 0])

    old = client.service.lineup.a.rec
    data = simulation.write(tmp_path / "data")
    bs.train(bs.read(data, tmp_path / "store.db"), "popular").save(tmp_path / "next")
    client.ask("model", path=str(tmp_path / "next"), force=True)
    new = client.service.lineup.a.rec
    assert new is not old
    assert len(new.activity) == len(old.activity)
    assert client.history("newcomer") == [shown[2]]


def test_a_swap_drops_no_request_and_reaches_every_server(start, models):
    client, replica = start("random"), start("random")
    with ThreadPoolExecutor(1) as pool:
        swap = pool.submit(client.ask, "model", path=str(models / "similar-text"))
        clicked = []
        for item in ITEMS:
            client.click("newcomer", item), clicked.append(item)
            assert client.history("newcomer") == clicked
            if swap.done():
                break
    assert swap.result()["a"]["model"] == "similar-text"
    assert client.history("newcomer") == clicked
    eventually(lambda: serving(replica)["a"] == "similar-text")
    assert serving(start("random"))["a"] == "similar-text"
    assert serving(start("popular"))["a"] == "popular"


def test_a_broken_or_worse_model_is_refused(start, models, tmp_path, monkeypatch):
    client = start("similar-text")
    cut = shutil.copytree(models / "popular", tmp_path / "cut")
    (cut / "arrays.safetensors").write_bytes(b"short")

    def refusal(path, **rest):
        response = client.post("/v1/model", json={"path": str(path), **rest})
        assert serving(client)["a"] == "similar-text"
        return response.status_code, response.json()["detail"]

    assert "cut short" in refusal(cut, force=True)[1]
    assert "not a model" in refusal(tmp_path / "missing")[1]
    status, cause = refusal(models / "random")
    assert (status, "clearly below" in cause) == (409, True)
    with monkeypatch.context() as patch:
        patch.setattr(Random, "score", lambda _, batch: np.full(len(batch.items), np.nan))
        assert "no numbers" in refusal(models / "random", force=True)[1]
    assert client.ask("model", path=str(models / "random"), force=True)["a"]["model"] == "random"


def test_a_restart_serves_a_model_folder_that_was_replaced(start, models, tmp_path):
    folder = shutil.copytree(models / "random", tmp_path / "model")
    start(folder).ask("model", path=str(models / "similar-text"))
    bs.load(models / "popular").save(folder)
    assert serving(start(folder))["a"] == "popular"


def test_past_its_window_a_server_keeps_histories_and_stops_growing(start, monkeypatch):
    monkeypatch.setattr(limits, "CLICKS_RECALLED", 5)
    client = start(window=20)
    first = client.service.lineup.a
    client.ask("items", items=[{"item": "early", "title": "Early"}])
    client.click("early bird", "early")
    client.patch("/v1/items/n100", json={"hidden": True})
    client.delete("/v1/users/u1")
    client.click("avid", *ITEMS[:60])
    eventually(lambda: client.service.lineup.a is not first)
    for server in (client, start(window=20)):
        assert server.history("early bird") == ["early"]
        assert server.history("avid") == ITEMS[35:60]
        assert server.history("u1") == []
        assert {"early", "n100"} & set(server.feed(k=1000)) == {"early"}


@pytest.mark.parametrize("clock", ["wall", "log"])
def test_a_restart_leaves_long_expired_articles_in_the_store(start, location, monkeypatch, clock):
    monkeypatch.setattr(limits, "ARTICLES_RECALLED", 1)
    client, now = start(store=location), time.time()
    ages = {"young": 60, "expired": 3 * 86400, "newest": 3 * 86400}
    items = [{"item": name, "title": name, "published": now - age} for name, age in ages.items()]
    client.ask("items", items=items)
    client.click("avid", *ITEMS[:20])
    client.stop()
    again = start(store=location, window=10, clock=clock, max_age="1h")
    loaded = again.service.lineup.a.rec.catalog.ids
    assert [name for name in ages if name in loaded] == ["young", "newest"]
    assert again.get("/v1/items/expired").json()["title"] == "expired"
    assert again.delete("/v1/items/expired").is_success
    assert again.service.store.article("expired").fields is None
    assert again.get("/v1/items/expired").status_code == 404


def test_readers_who_never_click_do_not_pile_up(start):
    client = start(window=10)
    first = client.service.lineup.a
    for number in range(30):
        client.feed(user=f"passer-by {number}", k=1)
    eventually(lambda: client.service.lineup.a is not first)


def test_withdrawn_articles_stay_out_of_models_that_read_the_store(
    client, simulation, models, tmp_path
):
    client.patch("/v1/items/n2", json={"hidden": True})
    client.delete("/v1/items/n3")
    data, store = simulation.write(tmp_path / "data"), tmp_path / "store.db"
    updated = bs.load(models / "popular")
    updated.update(bs.read(store))
    trained = [bs.train(bs.read(*both), "popular") for both in [(data, store), (store, data)]]
    for rec in (updated, *trained):
        served = set(rec.recommend(k=1000, max_age="none")["item"])
        assert {"n1", "n2", "n3"} & served == {"n1"}


def test_an_article_that_only_the_challenger_has_can_be_hidden(client, models, tmp_path):
    rec = bs.load(models / "popular")
    rec.add_items([{"item": "newer", "title": "From newer files"}])
    rec.save(tmp_path / "challenger")
    client.ask("experiment", path=str(tmp_path / "challenger"), share=0.999999)
    assert "newer" in client.feed(user="u1", k=1000)
    assert client.patch("/v1/items/newer", json={"hidden": True}).json()["hidden"]
    assert "newer" not in client.feed(user="u1", k=1000)


def test_one_faulty_write_takes_no_other_with_it(client):
    writer, began, go = client.service.writer, threading.Event(), threading.Event()
    writer.submit(lambda _: began.set() or go.wait())
    began.wait()
    impression = client.ask("recommend", user="u1")["impression"]
    faulty = writer.submit(lambda _: 1 / 0)
    sound = writer.submit(lambda write: write.hide_article("n1", True))
    go.set()
    sound.result()
    assert isinstance(faulty.exception(), ZeroDivisionError)
    assert client.get("/v1/items/n1").json()["hidden"]
    assert [f.impression for one in client.service.store.since(0) for f in one.feeds] == [
        impression
    ]


def test_a_server_follows_a_store_that_went_back_to_an_older_copy(client):
    client.click("newcomer", "n1", "n2", "n3")
    with client.service.store.database.writing() as connection:
        connection.execute(schema.events.delete().where(schema.events.c.seq > 1))
        connection.execute(schema.head.update().values(seq=1, urgent=1))
    eventually(lambda: client.history("newcomer") == ["n1"])
    client.click("newcomer", "n4")
    assert client.history("newcomer") == ["n1", "n4"]


def test_an_ab_test_splits_readers_and_finds_a_planted_winner(start, location, models, monkeypatch):
    monkeypatch.setattr(deployer, "secrets", SimpleNamespace(token_hex=lambda _: "seeded"))
    client = start("random", store=location)
    client.ask("experiment", path=str(models / "popular"), share=0.4)
    replica, rows, clicks = start("random", store=location), [], []
    for number in range(160):
        feed = client.ask("recommend", user=f"r{number}", k=2, reasons=True)
        assert (feed["items"][0]["reason"] == "picked at random") == (feed["arm"] == "a")
        if number < 10:
            assert replica.ask("recommend", user=f"r{number}", log=False)["arm"] == feed["arm"]
        rows.append((feed["arm"], number % 10 < (8 if feed["arm"] == "b" else 3)))
        click = {"user": f"r{number}", "impression": feed["impression"]}
        clicks += [click | {"item": row["item"]} for row in feed["items"] if rows[-1][1]]
    assert client.ask("recommend")["arm"] is None
    client.ask("events", events=clicks)
    result = replica.get("/v1/experiment").json()
    for arm, served in pl.DataFrame(rows, ["arm", "hit"], orient="row").group_by("arm"):
        found = result["arms"][arm[0]]
        assert (found["feeds"], found["clicked"]) == (len(served), served["hit"].sum())
    assert 45 < result["arms"]["b"]["readers"] < 85
    assert 0 < result["interval"][0] < 0.5 < result["interval"][1]
    assert result["verdict"] == "B is ahead."

    client.ask("model", path=str(models / "popular"))
    assert serving(client) == {"a": "popular", "b": None}
    assert client.get("/v1/experiment").json() == result | {"running": False}


def test_equal_arms_are_seldom_told_apart_though_readers_differ():
    chance, alarms = np.random.default_rng(0), 0
    for _ in range(60):
        feeds = chance.geometric(0.05, 200)
        clicked = chance.binomial(feeds, chance.beta(0.5, 2, 200))
        result = compare(list(zip("ab" * 100, feeds, clicked, strict=True)))
        alarms += result["verdict"] != "No clear difference."
    assert alarms <= 8
    assert compare([("a", 1, 0), ("b", 1, 1)])["interval"] is None


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_without_a_test_there_is_no_arm_b(client, models, method):
    route = "/v1/experiment" if method == "GET" else "/v1/model"
    response = client.request(method, route, json={"path": str(models / "random"), "arm": "b"})
    assert "No A/B test" in response.json()["detail"]
