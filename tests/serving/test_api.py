import asyncio
import json
import time
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import broadsheet as bs
from broadsheet import limits
from broadsheet.serving import bodies
from broadsheet.serving.schemas import FeedAnswer, Results

ITEMS = [f"n{number}" for number in range(1, 40)]


def scores(answer):
    return [(row["item"], row["score"]) for row in answer["items"]]


@pytest.mark.parametrize("model", ["popular", "similar-text"])
def test_answers_equal_the_librarys(start, models, model):
    client, rec = start(model, clock="log"), bs.load(models / model)
    items = [{"item": "new", "title": "Violins and choirs", "url": "https://example.com/new"}]
    events = [{"user": "u3", "item": item, "time": "2025-03-10T01:00"} for item in ("new", "n5")]
    client.ask("items", items=items), client.ask("events", events=events)
    rec.add_items(items), rec.observe(events)
    for query in [{"user": "u3"}, {"history": ["n2", "new"]}, {"user": "u3", "time": "2025-03-07"}]:
        ranked = client.ask("rank", items=[*ITEMS, "new"], **query)
        assert (
            Results(**ranked).model_dump()["items"] == rec.rank([*ITEMS, "new"], **query).to_dicts()
        )
        feed = client.ask("recommend", k=7, diversity=0.3, log=False, **query)
        assert (
            feed["items"] == rec.recommend(k=7, diversity=0.3, max_age="none", **query).to_dicts()
        )
        assert FeedAnswer(**feed).model_dump() == feed
        parts = client.ask("explain", item="n9", **query)["parts"]
        assert parts == rec.explain("n9", **query).to_dicts()
    assert client.ask("similar", item="n9")["items"] == rec.similar("n9", max_age="none").to_dicts()


def test_the_wall_clock_ages_articles_and_says_so(start):
    client = start(max_age=None)
    stale = client.ask("recommend", user="u1")
    assert stale["items"] == []
    assert "--max-age" in stale["notes"][0]
    assert "--clock log" in stale["notes"][0]
    client.ask("items", items=[{"item": "today", "title": "Today", "published": time.time() - 5}])
    assert client.feed(user="u1") == ["today"]


@pytest.mark.parametrize("clock", ["wall", "log"])
def test_events_count_at_once_and_in_order_of_arrival(start, clock):
    client = start(clock=clock)
    client.click("newcomer", "n3", "n1", "n2")
    client.click("newcomer", "n3")
    assert client.history("newcomer") == ["n1", "n2", "n3"]
    assert not {"n1", "n2", "n3"} & set(client.feed(user="newcomer", k=1000))
    client.click("newcomer", "n1", event="dislike")
    assert client.history("newcomer") == ["n2", "n3"]


def test_times_without_a_zone_are_read_as_in_training(start, models, tmp_path):
    rec = bs.load(models / "popular")
    rec.facts.read_options["time_zone"] = "Europe/Berlin"
    rec.save(tmp_path / "berlin")
    client = start(tmp_path / "berlin")
    client.ask("items", items=[{"item": "a", "title": "A", "published": "2025-01-05 12:00"}])
    edited = client.patch("/v1/items/a", json={"title": "B"}).json()
    assert edited["published"] == "2025-01-05T11:00:00+00:00"


def test_a_retry_counts_once(client):
    assert client.click("u1", "n1", event_id="e") == {"stored": 1, "repeated": 0}
    before = client.ask("rank", items=["n1"], time="2100-01-01")
    assert client.click("u1", "n1", event_id="e") == {"stored": 0, "repeated": 1}
    assert client.ask("rank", items=["n1"], time="2100-01-01") == before


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"item": ""}, "row 2: item is empty"),
        ({"event": "glance"}, "row 2: event 'glance'"),
        ({"time": "soon"}, "row 2: time 'soon'"),
        ({"time": "2999-01-01"}, "row 2: the time 2999-01-01"),
    ],
)
def test_one_bad_row_refuses_the_batch(client, bad, cause):
    good = {"user": "newcomer", "item": "n1"}
    response = client.post("/v1/events", json={"events": [good, good | bad]})
    assert (response.status_code, client.history("newcomer")) == (422, [])
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    "name", ["2024/05/story", "a b?c#d", "grüne", "007", "50%2F", "a\nb", "x/"]
)
def test_any_id_works_on_every_route(client, name):
    article, reader = (f"/v1/{kind}/{quote(name, safe='')}" for kind in ("items", "users"))
    # The test client decodes a path twice, which no real server does.
    article, reader = (path.replace("%25", "%2525") for path in (article, reader))
    client.ask("items", items=[{"item": name, "title": "Violins and choirs"}])
    client.click(name, name)
    assert client.get(reader).json()["history"] == [name]
    assert client.ask("rank", items=[name], user=name)["notes"] == []
    assert client.ask("similar", item=name)["items"]
    assert client.patch(article, json={"title": "New"}).json()["item"] == name
    assert client.delete(article).json() == {"deleted": name}
    assert client.delete(reader).is_success
    assert client.get(reader).json()["history"] == []


@pytest.mark.parametrize(
    ("route", "row"),
    [
        ("events", {"item": "n1", "event": "glance"}),
        ("events", {"item": "n1", "time": "01/02/2025"}),
        ("events", {"item": "n1", "rating": 9}),
        ("events", {"user": "u1", "whatever": "n1"}),
        ("items", {"item": "a", "whatever": "A"}),
    ],
)
def test_advice_names_fields_and_no_options(client, route, row):
    detail = client.post(f"/v1/{route}", json={route: [row]}).json()["detail"]
    assert ("--" in detail, ". Send " in detail) == (False, True), detail


@pytest.mark.parametrize("bad", ["\ud800", "x" * 5000, ["n1"], "1.23E+11", " "])
def test_a_long_batch_is_checked_like_a_short_one(client, bad):
    def answer(count):
        events = [{"user": "u1", "item": item} for item in ["n1", bad, *["n2"] * count]]
        body, headers = json.dumps({"events": events}), {"content-type": "application/json"}
        return client.post("/v1/events", content=body, headers=headers)

    assert (answer(1).status_code, answer(1).json()) == (422, answer(2000).json())


def test_editing_hiding_and_deleting_last_through_a_restart(start):
    client = start()
    before = client.get("/v1/items/n1").json()
    edited = client.patch("/v1/items/n1", json={"title": "Corrected"}).json()
    assert edited == before | {"title": "Corrected"}
    assert client.patch("/v1/items/n2", json={"hidden": True}).json()["hidden"]
    client.patch("/v1/items/n2", json={"title": "Still hidden"})
    client.delete("/v1/items/n3")
    for server in (client, start()):
        assert server.get("/v1/items/n1").json() == edited
        assert server.get("/v1/items/n3").status_code == 404
        assert not {"n2", "n3"} & set(server.feed(k=1000))
        assert not {"n2", "n3"} & set(dict(scores(server.ask("similar", item="n4", k=1000))))
        assert [item for item, _ in scores(server.ask("rank", items=["n1", "n2", "n3"]))] == ["n1"]
        assert [row["item"] for row in server.get("/v1/items?hidden=1").json()["items"]] == ["n2"]
    client.patch("/v1/items/n2", json={"hidden": False})
    client.ask("items", items=[{"item": "n3", "title": "Back again"}])
    assert {"n2", "n3"} <= set(client.feed(k=1000))
    assert client.get("/v1/items?q=AGAIN+back").json()["items"][0]["item"] == "n3"


def test_a_publication_time_cannot_be_emptied(client):
    response = client.patch("/v1/items/n1", json={"published": None})
    assert (response.status_code, "not emptied" in response.text) == (422, True)


def test_unknown_ids_are_visible(client):
    assert "unknown" in client.ask("recommend", user="nobody")["notes"][0]
    response = client.post("/v1/rank", json={"items": ["n1", "nope"]})
    assert (response.status_code, "'nope'" in response.text) == (422, True)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("recommend", {"k": limits.FEED_LENGTH + 1}),
        ("recommend", {"k": 0}),
        ("recommend", {"k": 1000, "page": 11}),
        ("recommend", {"usr": "u1"}),
        ("recommend", {"user": "\ud800"}),
        ("recommend", {"time": float("nan")}),
        ("recommend", {"history": ["n1"] * (limits.IDS_PER_LIST + 1)}),
        ("rank", {"items": "n1"}),
        ("events", {"events": [{"item": "n1"}] * (limits.EVENTS_PER_REQUEST + 1)}),
        ("events", {"events": [{"item": "n1", f"field{at}": 1} for at in range(200)]}),
        ("items", {"items": [{"item": "a", "title": "\ud800"}]}),
        ("items", {"items": [{"item": "a", "title": {"nested": []}}]}),
        ("model", {"path": "a\0b"}),
    ],
)
def test_bad_bodies_get_a_short_422(client, route, body):
    headers = {"content-type": "application/json"}
    response = client.post(f"/v1/{route}", content=json.dumps(body), headers=headers)
    assert response.status_code == 422
    assert 10 < len(response.json()["detail"]) < 300


def test_bodies_that_are_too_large_too_deep_or_not_json(client):
    def status(content, kind="application/json"):
        return client.post(
            "/v1/events", content=content, headers={"content-type": kind}
        ).status_code

    assert status(b" " * (limits.REQUEST_BYTES + 1)) == 413
    assert status(iter([b" " * 2**20] * 17)) == 413
    assert status(b"[" * 100_000) in (400, 422)
    assert status(b"{") == 422
    assert status(b'{"events": []}', "text/plain") == 415
    assert status(b'{"events": []}') == 200


def test_a_stalled_body_and_too_much_at_once_are_refused(client, monkeypatch):
    def status(*parts):
        """Of a request whose body stops after these."""
        waiting, sent = list(parts), []

        async def receive():
            if not waiting:
                await asyncio.Future()
            return {"type": "http.request", "body": waiting.pop(), "more_body": True}

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": "POST", "path": "/v1/events", "headers": []}
        client.portal.call(client.app, scope, receive, send)
        return sent[0]["status"]

    monkeypatch.setattr(bodies, "_SECONDS", 0.01)
    monkeypatch.setattr(bodies, "_BYTES_HELD", 5)
    assert [status(b"{"), status(b"123", b"456"), status(b"12345")] == [408, 503, 408]
    monkeypatch.setattr(limits, "OPEN_REQUESTS", 0)
    assert status() == 503


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"k": limits.PUBLIC_FEED_LENGTH + 1}, 422),
        ({"history": ["n1"] * (limits.PUBLIC_HISTORY + 1)}, 422),
        ({"history": ["x" * 4000] * 17}, 413),
    ],
)
def test_the_public_scope_has_smaller_limits(start, body, status):
    client = start(allow_origin=["https://news.example"])
    assert client.post("/v1/public/recommend", json=body).status_code == status


def test_countless_unknown_fields_are_not_described_one_by_one(client):
    body = dict.fromkeys(map(str, range(20_000)))
    assert "20,000 unknown" in client.post("/v1/recommend", json=body).json()["detail"]
    assert "different fields" in client.patch("/v1/items/n1", json=body).json()["detail"]


def test_a_body_of_countless_tiny_values_is_refused_unparsed(client):
    many, headers = b"{}," * limits.JSON_VALUES, {"content-type": "application/json"}
    for method, path in ("POST", "/v1/events"), ("PATCH", "/v1/items/n1"):
        response = client.request(method, path, content=b'{"x": [' + many, headers=headers)
        assert (response.status_code, "values" in response.text) == (413, True)
    assert client.ask("items", items=[{"item": "a", "title": "A", "body": f'"{many.decode()}'}])


TEXT = st.text('",[{\\a')


@settings(derandomize=True, deadline=None)
@given(st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner)))
def test_values_are_counted_whatever_the_strings_hold(value):
    def count(node):
        members = list(node.values()) if isinstance(node, dict) else node
        return 0 if isinstance(node, str) else max(len(members), 1) + sum(map(count, members))

    assert bodies.count_values(json.dumps(value).encode()) == count(value)


def test_metrics_name_routes_and_never_readers(client):
    client.history("very-private")
    text = client.get("/metrics").text
    assert 'route="/v1/users/{user}",status="200"' in text
    assert "very-private" not in text
    assert client.get("/healthz").json() == {"status": "ok", "failing": []}
