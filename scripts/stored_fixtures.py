"""Write tests/stored/: a small model of each kind and a store, which later releases must open.

    python scripts/stored_fixtures.py [--replace]

Each archive is named after its format, and only the present formats are ever written. `--replace`
is for a format that no release has used yet. All the data is simulated.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from starlette.testclient import TestClient

import broadsheet as bs
from broadsheet.data.store import migrations
from broadsheet.files import replacing
from broadsheet.models import registry
from broadsheet.recommender import storage
from broadsheet.serving.app import create_app
from broadsheet.serving.settings import Settings

STORED = Path(__file__).parents[1] / "tests" / "stored"
SMALL = {
    **dict.fromkeys(["width", "hidden", "word_width", "entity_width", "category_width"], 8),
    **dict.fromkeys(["user_width", "node_width", "head_width", "filters"], 4),
    "encoder": "words",
    "max_steps": 5,
    "factors": 2,
    "topics": 3,
    "sweeps": 10,
    "threads": 1,
    "attention_layers": [4],
}
# Each model learns from impressions. These also learn from a log of another kind.
ALSO = {"blend": "votes", "svd": "ratings", "popular": "clicks"}
ITEMS = [f"n{number}" for number in range(1, 13)]
NOON = "2025-03-12T12:00:00Z"


def present_archives() -> tuple[Path, Path]:
    revision = max(Path(migrations.__file__).with_name("versions").glob("[0-9]*.py")).name[:4]
    return STORED / f"models-{storage.FORMAT}.zip", STORED / f"store-{revision}.zip"


def model_answers(rec: bs.Recommender) -> dict[str, Any]:
    """Scores that between them depend on the weights, the events and the vocabularies."""

    def scores(items: list[str], **query: Any) -> dict[str, float]:
        return dict(rec.rank(items, **query).select("item", "score").rows())

    before = {"user": scores(ITEMS, user="u1"), "history": scores(ITEMS, history=ITEMS[:3])}
    rec.add_items([{"item": "new", "title": "A guide to otters, trains and baking"}])
    rec.observe([{"user": "u2", "item": "n5"}])
    return before | {"later": scores(["new", *ITEMS], user="u2")}


@contextmanager
def serving(folder: Path) -> Iterator[TestClient]:
    settings = {"store": str(folder / "store.db"), "clock": "log", "max_age": "none"}
    app = create_app(Settings.of(model=folder / "model", **settings))
    with TestClient(app, base_url="http://localhost") as client:
        yield client


def store_answers(folder: Path) -> dict[str, Any]:
    with serving(folder) as client:
        readers = {name: client.get(f"/v1/users/{name}").json() for name in ("u1", "u2", "ü/3")}
        ranked = client.post("/v1/rank", json={"items": ["n1", "n2", "fares"], "time": NOON})
        retried = client.post("/v1/events", json={"events": [_event("ü/3", "fares", "e1")]})
    return {
        "histories": {name: reader["history"] for name, reader in readers.items()},
        "titles": {row["item"]: row["title"] for row in ranked.json()["items"]},
        "scores": {row["item"]: row["score"] for row in ranked.json()["items"]},
        "repeated": retried.json()["repeated"],
        "clicks": bs.read(folder / "store.db").summary()["clicks"],
    }


def write_models(folder: Path) -> dict[str, Any]:
    expected = {}
    for name, kind in [*((name, "impressions") for name in registry.MODELS), *ALSO.items()]:
        fields = registry.model_type(name).config_type.model_fields
        settings = SMALL | {"parts": ["svd-lda" if kind == "votes" else "caum"]}
        rec = bs.train(_log(kind), name, **{k: v for k, v in settings.items() if k in fields})
        if name == "similar-text":
            rec.build_index()
        rec.save(folder / (label := f"{name}-{kind}"))
        expected[label] = model_answers(rec)
    return expected


def write_store(folder: Path) -> dict[str, Any]:
    """With an article, a hidden one, a feed, events and an erased reader."""
    bs.train(_log("impressions"), "popular").save(folder / "model")
    with serving(folder) as client:

        def ask(method: str, route: str, **body: Any) -> Any:
            response = client.request(method, f"/v1/{route}", json=body or None)
            return response.raise_for_status().json()

        ask("POST", "items", items=[{"item": "fares", "title": "Fähren: fares rise"}])
        ask("PATCH", "items/n2", hidden=True)
        feed = ask("POST", "recommend", user="u1", k=3)
        click = _event("u1", feed["items"][0]["item"], "e2") | {"impression": feed["impression"]}
        vote = _event("ü/3", "n1", "e3") | {"event": "dislike"}
        ask("POST", "events", events=[_event("ü/3", "fares", "e1"), click, vote])
        ask("DELETE", "users/u2")
    with tempfile.TemporaryDirectory() as scratch:
        return store_answers(shutil.copytree(folder, Path(scratch, "copy")))


def _event(user: str, item: str, event_id: str) -> dict[str, str]:
    return {"user": user, "item": item, "event_id": event_id, "time": "2025-03-12T11:00:00Z"}


def _log(kind: str) -> bs.Log:
    site = bs.simulate(users=16, items=24, impressions=200, kind=kind, days=2)
    return bs.Log(items=site.items.drop("body", "abstract"), events=site.events, users=site.users)


def _archive(target: Path, write: Callable[[Path], dict[str, Any]]) -> None:
    with tempfile.TemporaryDirectory() as scratch, replacing(target) as draft:
        Path(scratch, "expected.json").write_text(json.dumps(write(Path(scratch)), indent=1))
        shutil.make_archive(str(draft.with_suffix("")), "zip", scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true")
    replace = parser.parse_args().replace
    for target, write in zip(present_archives(), (write_models, write_store), strict=True):
        if target.exists() and not replace:
            print(f"Kept {target.name}.")
            continue
        _archive(target, write)
        print(f"Wrote {target.name}: {target.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()
