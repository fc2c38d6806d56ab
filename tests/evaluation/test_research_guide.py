"""Runs the code in docs/research.md as a reader would."""

import json
import re
from pathlib import Path

import pytest

import broadsheet as bs
from broadsheet.models import registry

GUIDE = (Path(__file__).parents[2] / "docs" / "research.md").read_text("utf-8")
COMPARISON, MODEL, SUITE = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
SMALL = ["--set", "encoder=words", "--set", "width=8", "--set", "max_steps=2"]

exec(SUITE)  # defines TestFading


@pytest.fixture(autouse=True, scope="module")
def beside_the_model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("guide"))
        Path("my.py").write_text(MODEL)
        yield


def test_the_comparison_runs():
    exec(COMPARISON, {})
    assert Path("comparison.csv").read_text().count("\n") == 3


def test_the_model_trains_and_opens_only_when_its_code_is_named(command):
    bs.simulate(20, 50, 200).write("log")
    command("train", "log", "--model", "my.py:Fading", "--out", "model", "--holdout", 0.2, *SMALL)
    result = json.loads(command("evaluate", "model", "log", "--model", "my.py:Fading", "--json"))
    assert (result["model"], result["already_known"]) == ("fading", 160)
    with pytest.raises(bs.BroadsheetError, match="--model FILE"):
        bs.load("model")


def test_the_model_compares_by_place_and_by_config(logs, tmp_path):
    config = registry.model_type("my.py:Fading").config_type(width=8, encoder="words")
    models = {"place": "my.py:Fading", "config": config, "popular": "popular"}
    settings = {"max_steps": 2, "place.width": 8, "place.encoder": "words"}
    result = bs.compare(*logs, models, seeds=1, settings=settings, runs=tmp_path)
    by_place, by_config, _ = result["models"]
    assert by_place["runs"] == by_config["runs"]
    assert by_place["auc"] == pytest.approx(
        bs.evaluate(bs.train(logs[0], config, max_steps=2), logs[1])["auc"]
    )
