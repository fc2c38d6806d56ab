from contextlib import ExitStack

import pytest
from serving_tools import PATIENCE
from starlette.testclient import TestClient

import broadsheet as bs
from broadsheet.serving import follower, memory, writer
from broadsheet.serving.app import create_app
from broadsheet.serving.settings import Settings


class Client(TestClient):
    """A server in this process."""

    @property
    def service(self):
        return self.app.service

    def ask(self, route, **body):
        response = self.post(f"/v1/{route}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def feed(self, **body):
        return [row["item"] for row in self.ask("recommend", **body)["items"]]

    def history(self, user):
        return self.get(f"/v1/users/{user}").json()["history"]

    def click(self, user, *items, **rest):
        return self.ask("events", events=[{"user": user, "item": one, **rest} for one in items])

    def stop(self):
        self.stack.close()


@pytest.fixture(scope="session")
def simulation():
    return bs.simulate(users=60, items=120, impressions=2500, seed=1)


@pytest.fixture(scope="session")
def models(simulation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, settings in {
        "popular": {},
        "random": {},
        "similar-text": {"encoder": "words"},
    }.items():
        rec = bs.train(simulation.log(), name, validation=0.4, **settings)
        rec.similar("n1")  # saves every server from learning the words
        rec.save(folder / name)
    return folder


@pytest.fixture
def start(models, tmp_path, monkeypatch):
    # These servers share a process with other tests, and perhaps a slow machine.
    monkeypatch.setattr(memory, "settle", memory.trim)
    for module in (follower, writer):
        monkeypatch.setattr(module, "_LONGEST_WAIT", PATIENCE)
    with ExitStack() as everything:

        def started(model="popular", **settings):
            settings = {"store": str(tmp_path / "store.db"), "max_age": "none", **settings}
            app = create_app(Settings.of(model=models / model, **settings))
            client = Client(app, base_url="http://localhost")
            client.stack = everything.enter_context(ExitStack())
            return client.stack.enter_context(client)

        yield started


@pytest.fixture
def client(start):
    return start()
