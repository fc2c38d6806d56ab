import shutil
import zipfile

import pytest

from broadsheet import limits
from broadsheet.data.reading import read
from broadsheet.errors import BroadsheetError

ITEMS, EVENTS = "item,title\na,First\nb,Second\n", "user,item\nu,a\n"
CLICK = [(None, "u", None, "click", "a-1")]


def test_items_and_users_may_lie_in_the_parent(write, spelt, monkeypatch):
    root = write({"Items.CSV": ITEMS, "users.csv": "user,age\nu,3\n", "train/events.csv": EVENTS})
    monkeypatch.chdir(root / "train")
    for path in (root / "train", "."):
        assert spelt(read(path)) == CLICK
        assert read(path).readers.table.rows() == [("u", 3)]


def test_items_alone_are_a_log_without_impressions(write):
    log = read(write({"items.csv": ITEMS}))
    assert (len(log.catalog), len(log.impressions)) == (2, 0)


@pytest.mark.parametrize("with_top_folder", [False, True])
def test_a_zip_reads_as_its_folder(write, tmp_path, spelt, with_top_folder):
    root = write({"items.csv": ITEMS, "events.csv": EVENTS, "later/events.csv": EVENTS + "u,b\n"})
    where = (tmp_path, "data") if with_top_folder else (root, ".")
    packed = shutil.make_archive(tmp_path / "log", "zip", *where)
    assert spelt(read(packed)) == CLICK
    assert len(read(f"{packed}/later").impressions) == 2


def test_several_paths_are_one_log(write, spelt):
    root = write({"items.csv": ITEMS, "1/events.csv": EVENTS, "2/events.csv": EVENTS + "u,b\n"})
    assert [row[-1] for row in spelt(read(root / "1", root / "2"))] == ["a-1", "b-1"]


def test_side_files_are_read_for_any_layout(write):
    files = {"entity_embedding.vec": "Q1\t0.5\t-1\t\n", "triples.tsv": "Q1\tP2\tQ3\n"}
    knowledge = read(write({"items.csv": ITEMS, **files})).knowledge
    assert knowledge.entity_vectors["Q1"].tolist() == [0.5, -1]
    assert knowledge.triples == [("Q1", "P2", "Q3")]


@pytest.mark.parametrize(
    ("files", "path", "cause"),
    [
        ({"x.txt": ""}, "nowhere", "does not exist"),
        ({"x.txt": ""}, ".", "holds no data files"),
        ({"train/events.csv": EVENTS}, ".", "Give .*train"),
        ({"events.csv": EVENTS}, ".", "no items table"),
        ({"events.csv": EVENTS}, "events.csv", "Give the folder"),
        ({"items.csv": ITEMS, "items.tsv": ITEMS}, ".", "both items.csv and items.tsv"),
        ({"items.csv": ""}, ".", "items.csv is empty"),
        ({"items.parquet": "PAR1"}, ".", "items.parquet cannot be read as parquet"),
        ({"items.xlsx": ITEMS}, ".", "items.xlsx cannot be read as xlsx"),
        ({"log.zip": "PK"}, "log.zip", "cannot be unpacked"),
    ],
)
def test_a_wrong_path_names_the_cause(write, files, path, cause):
    with pytest.raises(BroadsheetError, match=cause):
        read(write(files) / path)


def test_an_archive_that_swells_is_refused_before_unpacking(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("items.csv", bytes(limits.ROW_BYTES + 1))
    with pytest.raises(BroadsheetError, match="would unpack to"):
        read(tmp_path / "log.zip")


@pytest.fixture
def exports(write):
    return write(
        {
            "old/items.csv": "item,title,url\na,First,https://x.example/a\n",
            "old/events.csv": "user,item,time\nu,a,28.12.2024\n",
            "today/events.csv": "user,item,time\nv,x.example/a?utm_source=m,03.01.2025\n",
        }
    )


@pytest.mark.parametrize("order", [("old", "today"), ("today", "old")])
def test_events_may_name_the_articles_of_another_source(exports, order):
    log = read(*(exports / name for name in order))
    assert (log.catalog.ids.names, log.summary()["clicks"]) == (["a"], 2)
    assert log.summary()["last_time"].startswith("2025-01-03")


def test_a_later_export_is_read_with_the_articles_and_day_order_of_the_first(exports, spelt):
    old = read(exports / "old")
    today = read(exports / "today", known=old.catalog, **old.options.model_dump())
    assert spelt(today) == [(None, "v", 1735862400, "click", "a-1")]


def test_tables_under_other_names_are_listed(write):
    with pytest.raises(BroadsheetError, match=r"'articles.csv', 'views.csv'.*events\.csv"):
        read(write({"articles.csv": ITEMS, "views.csv": EVENTS}))
