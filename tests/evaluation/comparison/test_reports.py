import base64
import json
import re
from xml.etree import ElementTree

import polars as pl
import pytest

import broadsheet as bs
from broadsheet.evaluation.comparison.reports import write_report
from broadsheet.evaluation.comparison.tables import Table
from broadsheet.models.plain import Random

ODD = r"=1+1<b>$\x_1$|50%"


class Broken(Random):
    def fit(self, data):
        raise ValueError("<i>first\nsecond")


@pytest.fixture(scope="module")
def result(logs, tmp_path_factory):
    models = {ODD: "random", "recent": "recent", "broken": Broken}
    return bs.compare(*logs, models, seeds=2, runs=tmp_path_factory.mktemp("runs"))


@pytest.fixture
def written(result, tmp_path):
    def write(ending):
        write_report(result, tmp_path / f"report.{ending}")
        return (tmp_path / f"report.{ending}").read_text("utf-8")

    return write


def test_json_and_csv_hold_the_figures(result, written):
    assert json.loads(written("json")) == result
    frame = pl.read_csv(written("csv").encode())
    assert frame["model"].to_list() == [f"'{ODD}", "recent", "broken"]
    assert frame["auc"].to_list() == [*(one["auc"] for one in result["models"]), None]


def test_html_is_one_file_with_plots_and_keeps_text_as_text(result, written):
    page = written("html")
    assert f"{result['models'][1]['auc']:.4f}" in page
    assert "FAILED broken (seed 0, 1)" in page
    assert not re.search("<b>|<i>|<script|href=", page)
    images = re.findall('src="([^"]*)"', page)
    assert len(images) == 3
    for image in images:
        svg = base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")
        assert b"recent" in svg


def test_latex_and_markdown_escape_names_and_mark_the_best(result, written):
    latex = written("tex")
    assert r"=1+1$<$b$>$\$\textbackslash{}x\_1\$$|$50\% &" in latex
    assert rf"recent & \textbf{{{result['models'][1]['auc']:.4f} $\pm$ 0.0000}}" in latex
    assert all(line.startswith("%") for line in latex.splitlines() if "second" in line)
    assert r"| =1+1\<b>$\\x_1$\|50% |" in written("md")


def test_a_wide_table_is_cut_between_columns():
    table = Table("", ["model", "a", "b", "c"], [["x", "1111", "2222", "3333"]])
    assert table.pieces(26) == [[table.columns, *table.rows]]
    assert table.pieces(25) == [
        [["model", "a", "b"], ["x", "1111", "2222"]],
        [["model", "c"], ["x", "3333"]],
    ]


def test_a_bad_ending_is_refused_before_the_data_is_read(command):
    with pytest.raises(bs.BroadsheetError, match="Cannot tell the format"):
        command("compare", "nowhere", "--models", "popular", "--report", "out.docx")


def test_the_speed_experiment_times_both_forms_of_caum(command, tmp_path):
    log = bs.simulate(10, 60, 60).write(tmp_path / "log")
    small = ["--set", "encoder=words", "--set", "heads=1", "--candidates", "80,2"]
    reports = ["--report", tmp_path / "t.csv", "--report", tmp_path / "t.png"]
    printed = command("experiment", "speed", log, "--models", "caum,recent", *small, *reports)
    assert "50 clicks" in printed
    times = pl.read_csv(tmp_path / "t.csv")
    assert times["model"].to_list()[::2] == ["caum", "caum, unfactorised", "recent"]
    assert times["candidates"].to_list() == [2, 80] * 3
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
