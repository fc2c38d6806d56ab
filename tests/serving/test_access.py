import asyncio
import time

import pytest

import broadsheet as bs
from broadsheet.serving.access import RateLimit
from broadsheet.serving.lane import Lane
from broadsheet.serving.problems import Refused
from broadsheet.serving.settings import Settings

KEY, SITE = "a-key-of-some-length", "https://news.example"
VISITOR = "v" * 16


def private_routes(client):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        if "public" not in path and path != "/healthz":
            yield from ((method, path.format(user="u1", item="n1")) for method in methods)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_any_address_but_loopback_needs_a_key(host):
    with pytest.raises(bs.BroadsheetError, match="BROADSHEET_API_KEY"):
        Settings.of(model="m", host=host)
    assert KEY not in repr(Settings.of(model="m", host=host, api_key=KEY))


@pytest.mark.parametrize(
    "setting",
    [
        {"api_key": "short"},
        {"api_key": ""},
        {"allow_origin": ["*"]},
        {"max_age": "two days"},
        {"feed": ["file:///feed.xml"]},
    ],
)
def test_unsafe_settings_are_refused_by_name(setting):
    with pytest.raises(bs.BroadsheetError, match=f"--{next(iter(setting)).replace('_', '-')}: "):
        Settings.of(model="m", **setting)


def test_every_private_route_needs_the_key(start):
    client = start(api_key=KEY, allow_origin=[SITE])
    routes = list(private_routes(client))
    assert len(routes) > 15
    for headers in [{}, {"authorization": f"Bearer {KEY}x"}, {"origin": SITE}]:
        assert {client.request(*route, headers=headers).status_code for route in routes} == {401}
    for headers in [
        {"authorization": f"bearer {KEY}"},
        {"x-api-key": KEY, "host": "feeds.example"},
    ]:
        assert client.get("/v1/users/u1", headers=headers).is_success
    assert all(client.get(path).is_success for path in ("/", "/healthz", "/snippet.js", "/docs"))


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": SITE},
        {"origin": "null"},
        {"origin": "http://localhost:3000"},
        {"sec-fetch-site": "cross-site"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
        {"x-forwarded-for": "192.0.2.1"},
    ],
)
def test_without_a_key_other_sites_get_nothing(start, headers):
    client = start(allow_origin=[SITE])
    for route in private_routes(client):
        response = client.request(*route, headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert client.get("/v1/users/u1", headers={"origin": "http://localhost"}).json()["history"]


def test_the_public_scope_is_closed_by_default(client):
    assert client.post("/v1/public/recommend", json={}).status_code == 403


def test_the_public_scope_gives_feeds_and_takes_their_clicks(start):
    client = start("similar-text", api_key=KEY, allow_origin=["HTTPS://News.Example:443/"])
    url = client.get("/v1/items/n1", headers={"x-api-key": KEY}).json()["url"]

    def post(route, origin=SITE, **body):
        return client.post(f"/v1/public/{route}", json=body, headers={"origin": origin})

    asked = client.options("/v1/public/click", headers={"origin": SITE})
    assert asked.headers["access-control-allow-origin"] == SITE
    assert post("recommend", "https://other.example").status_code == 403
    assert post("recommend", user="u1").status_code == 422
    feed = post("recommend", history=[f"{url}?utm_source=x"], visitor=VISITOR).json()
    titles = [row["title"] for row in feed["items"]]
    assert titles == [row["title"] for row in post("recommend", history=["n1"]).json()["items"]]

    first = feed["items"][0]
    click = {"item": first["item"], "token": first["token"], "impression": feed["impression"]}
    assert post("click", **click | {"item": "n1"}, visitor=VISITOR).status_code == 403
    assert post("click", **click, visitor="w" * 16).status_code == 403
    assert [post("click", **click, visitor=VISITOR).json()["stored"] for _ in "12"] == [1, 0]
    stored = client.get(f"/v1/users/visitor:{VISITOR}", headers={"x-api-key": KEY})
    assert stored.json()["history"] == [first["item"]]
    # Knowing a visitor's id tells nothing of what they read.
    again = post("recommend", history=["n1"], visitor=VISITOR).json()
    assert [row["title"] for row in again["items"]] == titles


def test_a_public_reason_quotes_no_withheld_title(start):
    client = start("similar-text", allow_origin=[SITE])
    title = "Secret violins, choirs and symphonies"
    items = [
        {"item": "a", "title": title, "published": "2999-01-01"},
        {"item": "b", "title": title},
    ]
    client.ask("items", items=items)
    client.patch("/v1/items/b", json={"hidden": True})
    for item in "ab":
        assert "Secret" in str(client.ask("recommend", history=[item]))
        assert "Secret" not in str(client.ask("public/recommend", history=[item]))


def test_the_public_scope_is_rate_limited(start):
    client = start(allow_origin=[SITE], public_rate=1)
    statuses = [client.post("/v1/public/recommend", json={}).status_code for _ in range(3)]
    assert (statuses[0], statuses[-1]) == (200, 429)
    assert client.feed()


def test_a_bucket_refills_and_is_per_network():
    limit = RateLimit(2)
    limit.take("2001:db8::1", now=0), limit.take("2001:db8::2", now=0)
    limit.take("2001:db8:0:1::1", now=0), limit.take("192.0.2.1", now=0)
    with pytest.raises(Refused):
        limit.take("2001:db8::3", now=29)
    limit.take("2001:db8::3", now=31)


def test_overload_is_refused_before_the_queue_is_worked_off(monkeypatch):
    clock, outcomes = [0.0], []
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def work():
        clock[0] += 0.02
        return "done"

    async def request(lane):
        try:
            outcomes.append(await lane.run(work))
        except Refused as refusal:
            outcomes.append(refusal.status)

    async def bursts():
        lane = Lane()
        for size in (100, 300, 10):
            outcomes.append(size)
            await asyncio.gather(*(request(lane) for _ in range(size)))

    asyncio.run(bursts())
    # One second holds fifty pieces of this work.
    assert outcomes[101:] == [300, *[503] * 249, *["done"] * 51, 10, *["done"] * 10]
