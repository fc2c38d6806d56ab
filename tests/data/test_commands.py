import json

import pytest
from typer.testing import CliRunner

from broadsheet.cli.app import app
from broadsheet.cli.reading import Reading
from broadsheet.errors import BroadsheetError


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize("layout", ["tables", "mind"])
def test_inspect_finds_what_simulate_wrote(tmp_path, layout):
    sizes = ["--users", 5, "--items", 30, "--impressions", 80, "--candidates", 2]
    assert "simulated" in run("simulate", tmp_path / "log", "--format", layout, *sizes)
    summary = json.loads(run("inspect", tmp_path / "log", "--json"))
    assert 160 <= summary["candidates"] <= 240
    assert [summary[key] for key in ("layout", "users", "items", "impressions")] == [
        layout,
        5,
        30,
        80,
    ]


def test_inspect_says_what_was_skipped(write):
    events = "uid,item,vote,[red]\x1bx\nu,a,1,\nu,a,1,\n\nv,a,-1,\n"
    folder = write({"items.csv": "item,title\na,t\n", "events.csv": events})
    mapping = ["--column", "user=uid,event=vote", "--value", "like=1,dislike=-1"]
    printed = run("inspect", folder, *mapping)
    assert "identical to another" in printed
    assert "empty rows" in printed
    assert "[red]" in printed
    assert "\x1b" not in printed


def test_flags_become_keywords():
    assert Reading().options() == {}
    assert Reading(["event=", "title=Head, line"], ["like=4,5,dislike=1", "like=up"]).options() == {
        "columns": {"event": "", "title": "Head, line"},
        "values": {"like": ["4", "5", "up"], "dislike": ["1"]},
    }
    with pytest.raises(BroadsheetError, match="item=article_id"):
        Reading(["item"]).options()
