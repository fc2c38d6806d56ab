"""The command that gives every figure in the docs."""

import re
import shlex
from pathlib import Path

import all as everything
import pytest
import tools

DOCS = Path(__file__).parents[1] / "docs"


def test_every_script_that_the_docs_name_has_a_section():
    commands = [one for part in everything.PLAN["sections"].values() for one in part["commands"]]
    scripts = {shlex.split(command)[0] for command in commands} - {"broadsheet"}
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    assert set(re.findall(r"python benchmarks/(\w+\.py)", text)) - {"all.py"} <= scripts
    assert scripts <= {path.name for path in tools.HERE.iterdir()}
    assert set(re.findall(r"PEERS/([\w-]+)", " ".join(commands))) == set(everything.PLAN["peers"])


@pytest.fixture
def plan(tmp_path, monkeypatch):
    (tmp_path / "touch.py").write_text("import sys; open(sys.argv[1], 'w').close()")
    sections = {
        "fails": {"commands": ["touch.py WORK/no/folder", "touch.py WORK/after"]},
        "no-data": {"commands": ["touch.py WORK/never DATA/absent"]},
        "no-peer": {"commands": ["touch.py WORK/never PEERS/rival/bin/python"]},
        "no-extra": {"commands": ["touch.py WORK/never"], "needs": ["no_such_module"]},
        "works": {"commands": ["touch.py WORK/last DATA/touch.py"], "page": "other.md"},
    }
    sections = {name: {"page": "page.md", **section} for name, section in sections.items()}
    monkeypatch.setattr(everything, "PLAN", {"sections": sections})
    monkeypatch.setattr(tools, "HERE", tmp_path)
    return [str(tmp_path), "--work", str(tmp_path / "work")]


def test_it_skips_with_a_reason_and_goes_on_past_a_failure(plan, tmp_path, capsys):
    assert everything.main(plan) == 1
    assert {path.name for path in (tmp_path / "work").iterdir()} == {"after", "last"}
    assert capsys.readouterr().out.splitlines()[-5:] == [
        "| fails | docs/page.md | FAILED: 1 of 2 commands |",
        "| no-data | docs/page.md | skipped: DATA/absent is missing |",
        "| no-peer | docs/page.md | skipped: PEERS/rival/bin/python is missing; "
        "give --peers and --install |",
        "| no-extra | docs/page.md | skipped: no_such_module is not installed |",
        "| works | docs/other.md | done |",
    ]


@pytest.mark.parametrize("name", ["works", "other.md"])
def test_only_takes_a_section_or_a_page(plan, tmp_path, name):
    assert everything.main([*plan, "--only", name]) == 0
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["last"]
