import csv
import json
import logging
import re
import socket
import subprocess
import sys

import polars as pl
import pytest

import broadsheet as bs
from broadsheet.cli.app import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    logger = logging.getLogger("broadsheet")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["broadsheet", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert not re.search("[\x07\x1b\x9b\u202e]", out + err)
        assert stop.value.code == status, err
        return err if status else json.loads(out) if "--json" in line else out

    run("simulate data --users 30 --items 100 --impressions 400")
    return run


def test_from_a_log_to_a_feed(run, tmp_path):
    run("train data --model similar-text --set encoder=words --holdout 0.25 --out model")
    result = run("evaluate model data --json --recall 20")
    assert result["auc"] > result["popular"]["auc"]
    assert result["already_known"] == 300
    assert f"{result['auc']:.4f}" in run("evaluate model data")
    assert run("update model data --json")["events"] > 100
    assert run("update model data --json")["events"] == 0
    feed = run("recommend model --user u1 -k 4 --json")
    assert len(feed) == 4
    assert feed[0]["reason"].startswith("because you read")
    assert feed[0]["title"] in run("recommend model --user u1")
    parts = run(f"explain model {feed[0]['item']} --user u1 --json")
    assert sum(part["contribution"] for part in parts) == pytest.approx(feed[0]["score"], abs=1e-5)
    assert len(run("similar model n90 -k 3 --json")) == 3
    run("recommend model --all -k 4 --out feeds.parquet")
    everyone = pl.read_parquet(tmp_path / "feeds.parquet")
    assert everyone.filter(user="u1")["item"].to_list() == [row["item"] for row in feed]
    assert run("predict model data --out scores.csv --json")["candidates"] == len(
        pl.read_csv(tmp_path / "scores.csv")
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "data",
        "feeds.parquet",
        "model",
        "scores.csv",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train nowhere --model caum --set epocs=3 --out m", "'epocs'. Did you mean 'epochs'"),
        ("train data --model caum --set epochs=many --out m", "epochs='many'"),
        ("train data --model cuam --out m", "Did you mean 'caum'"),
        ("train data --model popular --preset paper --out m", "no preset 'paper'"),
        ("train data --model popular --out data", "would delete"),
        ("train nowhere --model popular --out m", "nowhere"),
        ("evaluate data data", "is not a model"),
        ("predict data data --out scores.xml", ".parquet"),
        ("recommend data", "--user"),
    ],
)
def test_a_mistake_exits_2_and_names_its_cause(run, line, cause):
    assert cause in run(line, status=2)


def test_models_are_listed_with_their_settings(run):
    models = {model["name"]: model for model in run("models --json")}
    assert models["caum"]["presets"]["paper"]["heads"] == 20
    assert "candidate_cnn" in run("models caum")


def test_help_imports_nothing_heavy():
    code = (
        "import sys, broadsheet; from broadsheet.cli.app import app\n"
        "app(['--help'], standalone_mode=False)\n"
        "assert not {'torch', 'numba', 'polars'} & set(sys.modules)"
    )
    assert b"recommend" in subprocess.check_output([sys.executable, "-c", code])


def test_the_demo_needs_no_network(run, monkeypatch):
    simulate = bs.simulate
    monkeypatch.setattr(bs, "simulate", lambda **_: simulate(30, 80, 400))
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, None)
    shown = run("demo --json")
    assert shown["simulated"]
    assert len(shown["feed"]) == 10


def test_users_text_stays_text_in_the_terminal_and_in_a_spreadsheet(run, tmp_path):
    odd = "=[red]:smile:\x1b]0;x\x07\x9b2J\u202e;=cmd|a\r\n@SUM(A1)"
    site = bs.simulate(10, 30, 100)
    (tmp_path / "odd").mkdir()
    for name, frame in ("items", site.items), ("events", site.events):
        texts = pl.col("^(user|item|title|category|impression)$").cast(pl.String)
        frame = frame.with_columns((odd + texts).name.keep(), pl.lit(1).alias(odd[:18]))
        frame.write_parquet(tmp_path / "odd" / f"{name}.parquet")
    run("train odd --model similar-text --set encoder=words --out model")
    assert "[red]" in run("inspect odd")
    for line in ("recommend model --history n0", "topics odd --topics 2 --sweeps 2"):
        assert "=[red]:smile:\ufffd" in run(line)
    assert "[red]" in run("inspect odd --column rating=nope", status=2)
    run("recommend model --all --reasons --out feeds.csv")
    run("predict model odd --out scores.csv")
    for name in ("feeds.csv", "scores.csv"):
        for separator in ",;\t":
            with (tmp_path / name).open(newline="") as file:
                cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
            assert any("SUM" in cell for cell in cells)
            assert not [cell for cell in cells if cell.lstrip().startswith(("=", "@"))]


@pytest.mark.parametrize(("stop", "status"), [(SystemExit(143), 143), (KeyboardInterrupt(), 130)])
def test_a_signal_during_compiled_code_is_an_ordinary_stop(run, monkeypatch, stop, status):
    def interrupted():
        raise SystemError("a dispatcher returned a result with an exception set") from stop

    monkeypatch.setattr("broadsheet.cli.app.app", interrupted)
    assert not run("inspect anything", status=status)
