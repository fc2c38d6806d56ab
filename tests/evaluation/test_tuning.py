import json
import shlex
from typing import ClassVar

import numpy as np
import pytest

import broadsheet as bs
from broadsheet.models.base import Config, Model


class DialConfig(Config):
    dial: float = 0.0
    size: int = 1
    layers: tuple[int, ...] = (1,)


class Dial(Model[DialConfig]):
    """It cheats, to plant an answer: the nearer `dial` is to 0.7, the less noise hides labels."""

    name = "dial"
    config_type = DialConfig
    fits: ClassVar[list] = []
    interrupt_at = None

    def fit(self, data):
        if len(self.fits) == Dial.interrupt_at:
            raise KeyboardInterrupt
        self.fits.append(self.config)
        if self.config.size == 13:
            raise ValueError("unlucky")
        self.label = data.validation.label

    def score(self, batch):
        noise = np.random.default_rng(0).normal(size=len(self.label))
        return (self.label + noise * (0.5 + 4 * abs(self.config.dial - 0.7))).astype(np.float32)


@pytest.fixture
def tune(logs, tmp_path):
    Dial.fits.clear()
    return lambda **options: bs.tune(logs[0], Dial, studies=tmp_path, **options)


def test_it_finds_a_planted_optimum(tune):
    result = tune(search={"dial": "0:1"}, settings={"size": 2}, trials=12)
    assert result["settings"] == {"size": 2, "dial": pytest.approx(0.7, abs=0.08)}
    assert result["value"] > result["starting_value"] + 0.1
    assert Dial.fits[0] == DialConfig(size=2)


def test_a_resumed_search_ends_as_an_unbroken_one(tune, monkeypatch):
    search = {"search": {"dial": "0:1", "size": "1:9:log"}, "trials": 8}
    monkeypatch.setattr(Dial, "interrupt_at", 3)
    with pytest.raises(KeyboardInterrupt):
        tune(**search)
    monkeypatch.undo()
    resumed = tune(**search)
    assert (resumed["reused"], len(Dial.fits)) == (3, 8)
    assert tune(**search, fresh=True)["trials"] == resumed["trials"]


def test_choices_are_tried_once_and_a_failure_is_recorded(tune):
    trials = tune(search={"size": "2,13", "layers": "[4,2],[8]"}, trials=30)["trials"][1:]
    tried = sorted((*one["settings"].values(), one["value"] is None) for one in trials)
    assert tried == [(2, [4, 2], False), (2, [8], False), (13, [4, 2], True), (13, [8], True)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no usual settings"),
        ({"search": {"dail": "0:1"}}, "Did you mean 'dial'"),
        ({"search": {"dial": "1:0"}}, "no range"),
        ({"search": {"dial": "0:1:log"}}, "no range"),
        ({"search": {"size": "a,b"}}, "Bad setting"),
        ({"search": {"seed": "0:9"}}, "cannot be searched"),
        ({"search": {"size": "1:9"}, "settings": {"size": 2}}, "both"),
        ({"settings": {"validation": 0}}, "nothing to tune on"),
        ({"trials": 0}, "--trials"),
    ],
)
def test_mistakes_stop_it_before_any_work(tune, options, message):
    with pytest.raises(bs.BroadsheetError, match=message):
        tune(**options)
    assert not Dial.fits


def test_the_printed_flags_train_the_best_trial(command, tmp_path):
    log = bs.simulate(20, 50, 300).write(tmp_path / "log")
    words = ["tune", log, "--model", "popular", "--trials", 3, "--studies", tmp_path]
    flags = shlex.split(command(*words).splitlines()[-1])
    trained = json.loads(command("train", log, *flags, "--out", tmp_path / "model", "--json"))
    assert trained["validation"]["auc"] == json.loads(command(*words, "--json"))["value"]
