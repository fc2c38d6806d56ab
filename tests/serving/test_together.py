"""Feeds that wait at the same time share their work, and come out as they would alone."""

import asyncio

import httpx
import pytest

import broadsheet as bs
from broadsheet.recommender import together
from broadsheet.serving import lane

ITEMS = [f"n{number}" for number in range(1, 121)]
USERS = ["u1", "u2", "u3", "u2", "nobody", "has read all", "u4", "u5"]


@pytest.fixture(scope="module")
def svd(simulation, tmp_path_factory):
    bs.train(simulation.log(), "svd", validation=0).save(folder := tmp_path_factory.mktemp("svd"))
    return folder


@pytest.fixture
def shared(monkeypatch):
    """How many answers came from each batch."""
    monkeypatch.setattr(lane, "_GROUP_SECONDS", 1e9)
    counts, real = [], together.feeds

    def counting(*arguments):
        found = real(*arguments)
        counts.append(len(found) - found.count(None))
        return found

    monkeypatch.setattr(together, "feeds", counting)
    return counts


def at_once(client, bodies):
    async def ask():
        transport = httpx.ASGITransport(client.app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return await asyncio.gather(*(http.post("/v1/recommend", json=one) for one in bodies))

    return [answer.json() for answer in client.portal.call(ask)]


@pytest.mark.parametrize("model", ["popular", "svd"])
def test_feeds_equal_single_ones(start, shared, svd, model):
    client = start(svd if model == "svd" else model, clock="log")
    client.click("has read all", *ITEMS)
    shared.clear()  # of the server's warm-up
    rules = [{}, {"k": 4, "diversity": 0.4, "explore": 0.5}, {"categories": ["nonsense"]}]
    bodies = [{"user": user, "log": False, **one} for user in USERS for one in rules]
    for body, answer in zip(bodies, at_once(client, bodies), strict=True):
        alone = client.ask("recommend", **body)
        for row in alone["items"]:
            row["score"] = pytest.approx(row["score"], abs=1e-5)
        assert answer == alone
    assert sorted(shared) == [0, 6, 6]


def test_each_reader_keeps_their_arm_and_their_impression(start, shared, models):
    client = start("popular")
    client.ask("experiment", path=str(models / "random"), force=True)
    users = [f"u{number}" for number in range(1, 31)]
    shared.clear()
    feeds = at_once(client, [{"user": user} for user in users])
    assert sum(shared) == 30
    assert {feed["arm"] for feed in feeds} == {"a", "b"}
    for user, feed in zip(users, feeds, strict=True):
        alone = client.ask("recommend", user=user, log=False, k=1)
        assert feed["arm"] == alone["arm"]
        assert ("at random" in str(feed["items"])) == (feed["arm"] == "b")
    client.click("u1", "n1")  # waiting feeds join its commit
    logged = [feed for changes in client.service.store.since(0) for feed in changes.feeds]
    assert {feed.user: (feed.impression, feed.arm, feed.shown) for feed in logged} == {
        user: (feed["impression"], feed["arm"], [row["item"] for row in feed["items"]])
        for user, feed in zip(users, feeds, strict=True)
    }


def test_a_groups_failure_reaches_all_its_members_and_no_later_one():
    async def outcomes():
        queue = lane.Lane()
        work = [queue.run_grouped("kind", one, lambda group: 1 / 0) for one in "ab"]
        failed = await asyncio.gather(*work, return_exceptions=True)
        return list(map(type, failed)), await queue.run_grouped("kind", "c", list)

    assert asyncio.run(outcomes()) == ([ZeroDivisionError] * 2, "c")
