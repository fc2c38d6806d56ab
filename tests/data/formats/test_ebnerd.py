import json
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest

import broadsheet as bs
from broadsheet.data.reading import read
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.predict import write_predictions


def at(second):
    return datetime.fromtimestamp(second, UTC).replace(tzinfo=None)


ARTICLES = pl.DataFrame(
    {
        "article_id": [1, 2, 3],
        "title": ["En", "To", "Tre"],
        "subtitle": "Under",
        "category": 9,
        "category_str": "sport",
        "subcategory": [[4, 5], [], None],
        "ner_clusters": [["Odense"], [], None],
        "entity_groups": [["LOC"], [], None],
        "published_time": at(1),
        "total_pageviews": 1000,
    }
)
HISTORY = pl.DataFrame(
    {
        "user_id": [7, 8],
        "article_id_fixed": [[3, 1, 2], []],
        "impression_time_fixed": [[at(30), at(10), at(20)], []],
    }
)
BEHAVIORS = pl.DataFrame(
    {
        "impression_id": [5, 0, 0, 0],
        "user_id": [7, 7, 9, 9],
        "impression_time": [at(40), at(20), at(50), at(50)],
        "article_id": 1,
        "article_ids_inview": [[1, 2, 99], [3, 1], [2, 1], [2, 1]],
        "article_ids_clicked": [[2, 2], [3, 1], [], []],
        "age": [30, 30, None, None],
        "is_subscriber": [True, False, False, False],
        "read_time": 1.0,
        "next_read_time": 1.0,
    }
)


@pytest.fixture
def log_of(write):
    def log(behaviors=BEHAVIORS, history=HISTORY):
        files = {"train/behaviors.parquet": behaviors, "train/history.parquet": history}
        return read(write({"articles.parquet": ARTICLES, **files}) / "train")

    return log


def test_rows_keep_their_order_and_labels_come_from_the_clicked_list(log_of, spelt):
    log = log_of()
    assert spelt(log) == [
        ("5", "7", 40, "list", "1-0 2-1 99-0"),
        ("0", "7", 20, "list", "3-1 1-1"),
        *[("0", "9", 50, "list", "2-0 1-0")] * 2,
    ]
    assert log.summary()["adjusted"] == {"repeated_clicks": 1}
    assert log.summary()["impressions_with_one_label"] == 3


def test_a_history_holds_only_what_came_strictly_before(log_of, supplied):
    log = log_of()
    assert supplied(log) == [["1", "2", "3"], ["1"], [], []]
    assert log.impressions.supplied["dated"].all()
    assert (log.impressions.history_start >= 0).all()


def test_the_test_split_has_no_labels(log_of):
    assert set(log_of(BEHAVIORS.drop("article_ids_clicked")).impressions.label) == {-1}


def test_articles_and_readers_hold_nothing_from_the_future(log_of):
    log = log_of()
    assert log.catalog.articles[0] == ("En", "Under", "", "sport", "4", ("Odense",), ("LOC",), "")
    assert log.catalog.published[0] == 10**6
    assert log.readers.table.rows(named=True) == [
        {"user": "7", "age": 30, "is_subscriber": False},
        {"user": "9", "age": None, "is_subscriber": False},
    ]


def test_a_missing_column_or_uneven_history_is_named(log_of):
    with pytest.raises(BroadsheetError, match=r"behaviors\.parquet has no user_id"):
        log_of(BEHAVIORS.drop("user_id"))
    with pytest.raises(BroadsheetError, match=r"history\.parquet, row 1: .* differ in length"):
        log_of(history=HISTORY.with_columns(pl.col("article_id_fixed").list.head(1)))


def test_columns_that_are_known_only_later_are_never_read(write, log_of, spelt):
    def with_future(frame):
        names = "total_inviews total_pageviews total_read_time next_read_time read_time"
        names += " next_scroll_percentage scroll_percentage"
        return frame.with_columns(pl.lit(987_654).alias(name) for name in names.split())

    plain = log_of()
    files = {"articles.parquet": ARTICLES, "train/behaviors.parquet": BEHAVIORS}
    log = read(write({name: with_future(frame) for name, frame in files.items()}) / "train")
    assert spelt(log) == spelt(plain)
    assert log.catalog.to_frame().equals(plain.catalog.to_frame())
    assert log.readers.table.equals(plain.readers.table)


def test_files_saved_again_by_pandas_and_read_in_blocks(log_of, spelt, supplied, tiny_blocks):
    def again(frame):
        return frame.to_pandas().rename(index=str).astype({"user_id": float}).to_parquet()

    behaviors = pl.concat([BEHAVIORS] * 30)
    plain = log_of(behaviors)
    tiny_blocks()
    log = log_of(again(behaviors), again(HISTORY))
    assert (spelt(log), supplied(log)) == (spelt(plain), supplied(plain))


def test_lists_saved_as_text_are_named_and_no_rows_are_no_impressions(log_of):
    with pytest.raises(BroadsheetError, match="article_ids_inview must hold lists"):
        log_of(BEHAVIORS.with_columns(article_ids_inview=pl.lit("[1 2]")))
    assert not len(log_of(BEHAVIORS.clear(), HISTORY.clear()).impressions)


def test_a_submission_has_ebnerds_name_and_every_row_in_order(log_of, tmp_path):
    rec = bs.train(log_of(), "popular")
    test = log_of(BEHAVIORS.drop("article_ids_clicked"))
    write_predictions(rec, test, tmp_path / "p.zip", frozen=False, feedback_delay=None)
    with zipfile.ZipFile(tmp_path / "p.zip") as packed:
        lines = [line.split() for line in packed.read("predictions.txt").decode().splitlines()]
    ranks = [(name, sorted(json.loads(listed))) for name, listed in lines]
    assert ranks == [("5", [1, 2, 3]), *[("0", [1, 2])] * 3]
