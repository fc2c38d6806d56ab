"""Runs the manual's examples in this process, on simulated files with the names that it uses.

Bash expands a page's shell blocks, with no program on its path, and reports each call of
`broadsheet` and `curl`. Every such command on every page must parse. On the pages in `RUN`, the
commands and the Python blocks also run, in order, with small settings and no download.
"""

import argparse
import functools
import inspect
import re
import runpy
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pytest
import typer
from starlette.testclient import TestClient

import broadsheet as bs
from broadsheet.cli import serve
from broadsheet.cli.app import app
from broadsheet.evaluation.comparison import compare
from broadsheet.models import registry
from broadsheet.serving import memory, run
from broadsheet.serving.app import create_app

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# Each with a file that its examples leave. The other pages need large data, a GPU or a cluster.
RUN = {
    "README.md": "model.db",
    "data.md": "example/items.csv",
    "evaluation.md": "out.tex",
    "feeds.md": "feeds.parquet",
    "research.md": "table.tex",
    "server.md": "backups/today.db",
    "topic-models.md": "votes",
    "topics.md": "topics.html",
}
NEED_MIND = ("download", "experiment")
SMALL = {"encoder": "words", "max_steps": 2, "sweeps": 5, "trees": 5, "word_width": 8}
SHORTER = {"compare": ["--seeds", "1"], "tune": ["--trials", "2"]}
BLOCK = re.compile(r"(?:Save\s+this\s+as\s+`(\S+)`[^:]*:\n\n)?^```(\w*)\n(.*?)^```", re.M | re.S)
RECORDING = r"""
PATH=/dev/null
report() { printf '%s\0' "$@" $'\n' >&3; }
broadsheet() { report broadsheet "$@"; }; curl() { report curl "$@"; }
date() { echo today; }; cd() { :; }; .() { :; }; command_not_found_handle() { :; }
exec 3>&1 >&2
"""


def steps_of(page):
    """Lists of words: `broadsheet ...`, `curl ...`, or `python CODE FILE_TO_SAVE_IT_AS`."""
    blocks, script = BLOCK.findall(PAGES[page].read_text("utf-8")), RECORDING
    for at, (_, language, code) in enumerate(blocks):
        if language == "sh":
            script += re.sub(r"(?m) &( +#.*)?$", "", code)
        elif language == "python":
            script += f"report python {at}\n"
    printed = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, check=True).stdout
    for line in printed.decode().split("\0\n\0")[:-1]:
        words = line.split("\0")
        yield ["python", *blocks[int(words[1])][::-2]] if words[0] == "python" else words


@pytest.fixture(scope="module")
def parser():
    """The command line, with commands that do nothing."""
    idle = typer.Typer()
    for command in app.registered_commands:
        idle.command()(functools.wraps(command.callback)(lambda **_: None))
    return typer.main.get_command(idle)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_leads_somewhere(page, parser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for program, *words in steps_of(page):
        if program == "broadsheet":
            parser.main(words, standalone_mode=False)
        elif program == "python":
            compile(words[0], page, "exec")
    for name, anchor in re.findall(
        r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[page].read_text("utf-8")
    ):
        target = PAGES[page].parent / (name or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(name, **tables):
        (folder / name).mkdir()
        for table, frame in tables.items():
            frame.write_csv(folder / name / f"{table}.csv", datetime_format="%d.%m.%Y %H:%M")

    bs.simulate(20, 60, 300).write(folder / "clicks")
    votes = bs.simulate(40, 60, 800, kind="votes", times=False)
    votes.write(folder / "votes")
    names = {"like": "agree", "dislike": "disagree"}
    write(
        "poll",
        items=votes.items.select(comment_id="item", text="body"),
        events=votes.events.select(
            participant="user", comment_id="item", vote=pl.col("event").replace(names)
        ),
    )
    site = bs.simulate(20, 60, 400, kind="clicks", days=14)
    items = site.items.select(
        article_id="item", headline="title", publish_date="published", permalink="url"
    )
    views = site.events.join(site.items, "item", maintain_order="left").select(
        visitor_id="user", page_url=pl.col("url") + "?utm_source=mail", timestamp="time"
    )
    later = pl.duration(days=10)  # so that the dates show which of their numbers is the day
    items, views = (one.with_columns(pl.col(pl.Datetime) + later) for one in (items, views))
    write("export", items=items[:55], events=views[:350])
    write("today", items=items[55:], events=views[350:])
    shutil.copytree(folder / "clicks", folder / "TRAIN")
    bs.simulate(20, 60, 100, seed=1).write(folder / "TEST")
    for name in ("model", "models/challenger"):
        bs.train(bs.read(folder / "clicks"), "popular").save(folder / "served" / name)
    return folder


class Site:
    """Stands in for the socket between `serve` and `curl` or `swap`."""

    def __init__(self, stack):
        self._stack = stack

    def serve(self, settings):
        client = TestClient(create_app(settings), base_url="http://localhost")
        self._client = self._stack.enter_context(client)

    def ask(self, method, url, **body):
        path = urlsplit(url if "//" in url else f"//{url}").path
        response = self._client.request(method, path, **body)
        assert response.is_success, response.text
        return response.json()

    def curl(self, words):
        flags = argparse.ArgumentParser()
        for flag in ("url", "-X", "-H", "-d"):
            flags.add_argument(flag)
        given = flags.parse_args([word for word in words if word != "-s"])
        headers = dict([given.H.split(": ")] if given.H else [])
        method = given.X or ("POST" if given.d else "GET")
        self.ask(method, given.url, content=given.d, headers=headers)


@pytest.fixture
def site(monkeypatch):
    configure, compared = registry.configure, compare.compare

    def small(model, preset, settings):
        fields = model.config_type.model_fields
        return configure(model, preset, {k: v for k, v in SMALL.items() if k in fields} | settings)

    with ExitStack() as stack:
        site = Site(stack)
        monkeypatch.setattr(registry, "configure", small)
        monkeypatch.setattr(
            compare, "compare", lambda *a, **k: compared(*a, **k | {"isolate": False})
        )
        monkeypatch.setattr(memory, "settle", memory.trim)
        monkeypatch.setattr(run, "serve", site.serve)
        monkeypatch.setattr(serve, "_post", lambda url, body, _: site.ask("POST", url, json=body))
        yield site


@pytest.mark.parametrize("page", RUN)
def test_the_examples_run(page, files, site, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    if page == "server.md":
        shutil.copytree("served", ".", dirs_exist_ok=True)
    names = {}
    for program, *words in steps_of(page):
        if program == "curl":
            site.curl(words)
        elif program == "python":
            code, file = words
            Path(file).write_text(code) if file else exec(code, names)
        elif words[0] not in NEED_MIND:
            assert not app([*words, *SHORTER.get(words[0], ())], standalone_mode=False)
    assert Path(RUN[page]).exists()


def test_the_research_guides_network_passes_the_conformance_suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for program, *words in steps_of("research.md"):
        if program == "python":
            Path(words[1]).write_text(words[0])
    suite = runpy.run_path("test_my.py")["TestFading"]()
    for test in (getattr(suite, name) for name in dir(suite) if name.startswith("test_")):
        test(*[tmp_path] * len(inspect.signature(test).parameters))
