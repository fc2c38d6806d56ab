import json

import numpy as np
import pytest

from broadsheet.data.clock import NO_TIME
from broadsheet.data.formats import text
from broadsheet.data.impressions import CLICK
from broadsheet.data.reading import read
from broadsheet.data.simulate import simulate
from broadsheet.errors import BroadsheetError

IDS = ["007", "7", "NA", "a-b-1", "a-b"]
NEWS = "".join(f'{name}\tnews\tlocal\t"Open {name}\t\t\t[]\t[]\n' for name in IDS)
NOON = 1573302123  # 2019-11-09 12:22:03


def behaviors(*rows):
    return "".join(
        f"{at + 1}\tU{at % 2}\t11/9/2019 12:22:03 PM\t{history}\t{candidates}\n"
        for at, (history, candidates) in enumerate(rows)
    )


@pytest.fixture
def log_of(write):
    return lambda *rows: read(write({"news.tsv": NEWS, "behaviors.tsv": behaviors(*rows)}))


def test_ids_and_unbalanced_quotes_survive(log_of, spelt):
    log = log_of(("", "007-0 7-1 NA-0 a-b-1-0 a-b-1 new-1-0"))
    assert [article.title for article in log.catalog.articles[:5]] == [f'"Open {i}' for i in IDS]
    assert spelt(log) == [("1", "U0", NOON, "list", "007-0 7-1 NA-0 a-b-1-0 a-b-1 new-1-0")]
    assert log.impressions.item.tolist() == [0, 1, 2, 3, 4, 5]


def test_bare_candidates_have_no_labels(log_of):
    rows = log_of(("", "007 a-b-1 NA")).impressions
    assert (rows.item.tolist(), rows.label.tolist()) == ([0, 3, 2], [-1] * 3)


def test_each_distinct_history_is_stored_once(log_of, supplied):
    log = log_of(("7 007", "NA-1"), ("", "NA-1"), ("7 007", "NA-0"), (" gone  7", "NA-0 "))
    assert supplied(log) == [["7", "007"], [], ["7", "007"], ["gone", "7"]]
    entries = log.impressions.supplied
    assert len(entries) == 4
    assert (log.impressions.history_start >= 0).all()
    assert set(entries[["time", "sign", "dated"]].tolist()) == {(NO_TIME, CLICK, False)}
    assert np.isnan(entries["rating"]).all()


def test_entities_come_from_title_and_abstract(write):
    one, two = ({"WikidataId": q, "Type": t, "Label": "x"} for q, t in [("Q1", "P"), ("Q2", "G")])
    news = f"N1\tc\ts\tt\ta\tu\t{json.dumps([one])}\t{json.dumps([two, one])}\r\nN2\tc\ts\tt\r\n"
    first, second = read(write({"news.tsv": "\ufeff" + news})).catalog.articles
    assert (first.entities, first.entity_types, second.entities) == (("Q1", "Q2"), ("P", "G"), ())


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"behaviors.tsv": behaviors(("", "7-1 NA-0"), ("", "7"))}, "row 2: '7' does not end in"),
        ({"behaviors.tsv": behaviors(("", "7 NA"), ("", "7-1"))}, "row 2: '7-1' has a label"),
        ({"behaviors.tsv": behaviors(("", "7-1"), ("", ""))}, "row 2: there are no candidates"),
        ({"behaviors.tsv": behaviors(("", "7-1")) + "\n2\tU1\n"}, "row 3: expected 5 cells"),
        ({"behaviors.tsv": "1\tU\tnoon\t\t7-1\n"}, "row 1: time 'noon'"),
        ({"news.tsv": NEWS + "N\tc\ts\tt\t\t\t[{]\t[]\n"}, "row 6: entities"),
        ({"news.tsv": NEWS + "N\tc\ts\tt\t\t\t[]\tQ1\n"}, "row 6: entities"),
        ({"entity_embedding.vec": "Q1\t1\t2\nQ2\t1\n"}, "row 2: expected an id and 2 numbers"),
        ({"entity_embedding.vec": "Q1\t1\t2\nQ2\t1\tx\n"}, "row 2: a value is not a number"),
    ],
)
def test_a_bad_row_is_named(write, files, cause):
    with pytest.raises(BroadsheetError, match=f"{next(iter(files))}, {cause}"):
        read(write({"news.tsv": NEWS} | files))


def test_the_block_size_changes_nothing(tmp_path, monkeypatch, spelt, supplied):
    simulate(10, 50, 150).write(tmp_path / "log", "mind")
    whole = read(tmp_path / "log")
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    in_blocks = read(tmp_path / "log")
    assert (spelt(in_blocks), supplied(in_blocks)) == (spelt(whole), supplied(whole))
    assert len(in_blocks.impressions.supplied) == len(whole.impressions.supplied)


def test_overlapping_folders_and_tables_unite(write, spelt, supplied):
    rows = [("7", "NA-1 7-0"), ("007", "7-1"), ("NA", "007-1")]
    root = write(
        {
            "news.tsv": NEWS,
            "a/behaviors.tsv": behaviors(("7", "NA 7")),
            "b/behaviors.tsv": behaviors(*rows[:2]),
            "c/behaviors.tsv": behaviors(*rows),
            "d/items.csv": "item,title\nx,t\n",
            "d/events.csv": "user,item\nU1,x\n",
        }
    )
    log = read(*(root / name for name in "abcd"))
    assert [row[-1] for row in spelt(log)] == ["x-1", "NA-1 7-0", "7-1", "007-1"]
    assert supplied(log) == [[], ["7"], ["007"], ["NA"]]
    assert log.impressions.history_start[0] == -1
    assert (np.diff(log.impressions.position) > 0).all()
    assert log.summary()["adjusted"] == {"repeated_impressions": 3}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_again_by_a_spreadsheet(write, spelt, encoding):
    news = 'N1\tc\ts\t"Say ""hi"""\t\t\t"[{""WikidataId"": ""Q1""}]"\t[]\t\n\t\t\n'
    files = {
        "news.tsv": news,
        "behaviors.tsv": behaviors(("", "N1-1")),
        "triples.tsv": '"Q"\tP \tR',
    }
    log = read(write({n: one.replace("\n", "\r\n").encode(encoding) for n, one in files.items()}))
    [article] = log.catalog.articles
    assert (article.title, article.entities) == ('Say "hi"', ("Q1",))
    assert spelt(log) == [("1", "U0", NOON, "list", "N1-1")]
    assert log.knowledge.triples == [("Q", "P", "R")]


def test_rows_out_of_time_order_keep_their_order_and_articles_have_no_date(write):
    rows = "9\tU\t11/9/2019 1:02:03 PM\t\t7-1\n3\t U\t11/9/2019 1:02:03 AM\t\t7-1\n4\tX\t\t\t7-0\n"
    log = read(write({"news.tsv": NEWS, "behaviors.tsv": rows}), anonymous="X")
    assert (log.impressions.id.to_list(), log.impressions.user.tolist()) == (
        list("934"),
        [0, 0, -1],
    )
    assert log.impressions.time[0] - log.impressions.time[1] == 12 * 3600 * 10**6
    assert set(log.catalog.published) == {NO_TIME}


def test_histories_that_grow_shrink_and_change_come_back_as_written(log_of, supplied, tiny_blocks):
    random = np.random.default_rng(0)
    histories = [list(random.choice(IDS[:2], random.integers(4), p=[0.8, 0.2])) for _ in range(60)]
    tiny_blocks(500)
    assert supplied(log_of(*((" ".join(one), "7-1") for one in histories))) == histories
    growing = log_of(*((" ".join(IDS[: 1 + at // 2]), "7-1") for at in range(10)))
    assert len(growing.impressions.supplied) == 2 * len(IDS)
