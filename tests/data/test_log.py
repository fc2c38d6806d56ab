import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from broadsheet.data.log import Log
from broadsheet.data.options import ReadOptions
from broadsheet.data.simulate import simulate
from broadsheet.errors import BroadsheetError

ITEMS = [{"item": "a", "title": "First"}, {"item": "b", "title": "Second"}]


@pytest.fixture(scope="module")
def simulation():
    return simulate(30, 80, 200)


def test_polars_pandas_and_dicts_give_the_same_log(simulation, spelt):
    expected = simulation.log()
    for convert in (pl.DataFrame.to_pandas, pl.DataFrame.to_dicts):
        log = Log(*map(convert, (simulation.items, simulation.events, simulation.users)))
        assert spelt(log) == spelt(expected)
        assert log.catalog.to_frame().equals(expected.catalog.to_frame())
        assert log.readers.table.equals(expected.readers.table)


@pytest.mark.parametrize("repeats", [1, 40])
def test_pandas_floats_and_mixed_columns_are_ids(spelt, repeats):
    items = pd.DataFrame({"item": [7, "x"], "title": ["Seven", np.nan]}).set_index("item")
    events = pd.DataFrame({"user": [1, None] * repeats, "item": [7.0, 7.0] * repeats})
    rows = spelt(Log(items, events))
    assert {(row[1], row[-1]) for row in rows} == {("1", "7-1"), (None, "7-1")}


def test_a_split_is_one_global_cut(simulation):
    log = simulation.log()
    earlier, later = log.split(0.25)
    assert (len(earlier.impressions), len(later.impressions)) == (150, 50)
    assert earlier.impressions.time.max() < later.impressions.time.min()
    assert later.catalog is log.catalog
    assert len(log.impressions) == 200


def test_a_split_at_an_instant():
    days = [{"user": "u", "item": "a", "time": f"2025-01-0{day}"} for day in (3, 1, 2)]
    earlier, later = Log(ITEMS, days).split(at="2025-01-02")
    assert (earlier.impressions.position.tolist(), len(later.impressions)) == ([1], 2)
    with pytest.raises(BroadsheetError, match="no times"):
        Log(ITEMS, [{"user": "u", "item": "a"}]).split(at="2025-01-02")


def test_a_repeated_row_is_never_on_both_sides_of_a_split(spelt):
    events = simulate(30, 80, 300, kind="votes", times=False).events
    earlier, later = Log(simulate(30, 80, 0).items, pl.concat([events, events])).split(0.5)
    pairs = [{(row[1], row[4][:-2]) for row in spelt(part)} for part in (earlier, later)]
    assert all(pairs)
    assert not pairs[0] & pairs[1]


def test_select_takes_a_mask_or_an_index(simulation, spelt):
    log = simulation.log()
    rows = spelt(log)
    assert spelt(log.select([5, -1])) == [rows[5], rows[-1]]
    assert spelt(log.select(np.arange(200) % 2 == 0)) == rows[::2]
    assert spelt(log.select([])) == []


def test_concat_keeps_later_text_and_changes_neither_source():
    first = Log(ITEMS, users=[{"user": "u", "age": 30}])
    second = Log([{"item": "b", "title": "Corrected"}], users=[{"user": "u", "age": 31}])
    both = Log.concat([first, second])
    assert [article.title for article in both.catalog.articles] == ["First", "Corrected"]
    assert both.readers.table.rows() == [("u", 31)]
    assert first.catalog.articles[1].title == "Second"


def test_options_survive_json():
    log = Log(ITEMS, values={"like": 1, "dislike": [-1, 0]}, anonymous=0, like_from=7)
    assert ReadOptions.of(**json.loads(json.dumps(log.options.model_dump()))) == log.options


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"like_form": 4}, "like_form"),
        ({"columns": {"article_id": "item"}}, "article_id"),
        ({"columns": {"event.item": "page"}}, "not a table"),
        ({"values": {"1": "like"}}, "not an event"),
        ({"day_order": "ymd"}, "day_order"),
    ],
)
def test_a_misspelt_option_is_refused_by_name(options, named):
    with pytest.raises(BroadsheetError, match=named):
        Log(ITEMS, **options)


def test_reading_imports_neither_numba_nor_torch():
    code = (
        "import sys, broadsheet.data.reading, broadsheet.data.simulate as s; s.simulate().log();"
        "sys.exit('numba' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
