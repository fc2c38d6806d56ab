import csv
import io
import json
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from broadsheet import limits
from broadsheet.data.formats import delimited, text
from broadsheet.data.formats.delimited import read_delimited
from broadsheet.data.formats.folder import File
from broadsheet.data.reading import read
from broadsheet.errors import BroadsheetError

TITLES = ['A "quoted", word; here', "Two\nlines", "हिंदी ข่าว 新闻 Новости"]
TABLES = {
    "items": [["item", "title"], *zip(["007", "7", "NA"], TITLES, strict=True)],
    "events": [
        ["user", "item", "rating", "time"],
        [1, "007", 4.5, datetime(2025, 1, 2, 3, 4, 5)],
        [2, "7", 1, datetime(2025, 1, 3)],
    ],
    "users": [["user", "age", "postcode"], [1, 30, "0123"], [2, None, "4567"]],
}


def as_text(rows, **dialect):
    saved = io.StringIO()
    csv.writer(saved, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return saved.getvalue()


def as_workbook(rows, **stray):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Notes").write("A1", "Read me")
        sheet = book.add_worksheet()
        for at, row in enumerate([[], ["Monthly export"], [], *rows]):
            sheet.write_row(at, 1, row)
        for cell, value in stray.items():
            sheet.write(cell, value)
    return data.getvalue()


def as_json_lines(rows):
    return "".join(
        json.dumps(dict(zip(rows[0], row, strict=True)), default=str) + "\n" for row in rows[1:]
    )


SAVED = {
    "plain.csv": as_text,
    "semicolons.csv": lambda rows: "sep=;\n" + as_text(rows, delimiter=";").replace("4.5", "4,5"),
    "tabs.tsv": lambda rows: as_text(rows, delimiter="\t"),
    "bars.csv": lambda rows: as_text(rows, delimiter="|", quoting=csv.QUOTE_ALL),
    "windows.csv": lambda rows: as_text(rows, lineterminator="\r\n").encode("utf-8-sig"),
    "old-mac.csv": lambda rows: as_text(rows).replace("\n", "\r").rstrip(),
    "unicode-text.csv": lambda rows: as_text(rows, delimiter="\t").encode("utf-16"),
    "capitals.csv": lambda rows: as_text([[f" {name.upper()}" for name in rows[0]], *rows[1:]]),
    "titled.csv": lambda rows: as_text([["Export, March"], [], *rows]),
    "gaps.csv": lambda rows: as_text([*rows[:2], [], [""] * len(rows[0]), [" "], *rows[2:], []]),
    "joined.csv": lambda rows: as_text([*rows[:2], rows[0], *rows[2:]]),
    "indexed.csv": lambda rows: as_text([at or "", *row, ""] for at, row in enumerate(rows)),
    "book.xlsx": as_workbook,
    "lines.jsonl": as_json_lines,
    "gaps.jsonl": lambda rows: "\n" + as_json_lines(rows).replace("}\n", "}\r\n\r\n"),
    "typed.parquet": lambda rows: pl.DataFrame(rows[1:], rows[0], orient="row"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_log(write, spelt, name):
    ending = name.partition(".")[2]
    log = read(write({f"{kind}.{ending}": SAVED[name](rows) for kind, rows in TABLES.items()}))
    assert [article.title for article in log.catalog.articles] == TITLES
    assert spelt(log) == [
        (None, "1", 1735787045, "vote", "007-1"),
        (None, "2", 1735862400, "vote", "7-0"),
    ]
    assert log.impressions.rating.tolist() == [4.5, 1]
    assert log.readers.table.rows() == [("1", 30, "0123"), ("2", None, "4567")]


def test_stray_quotes_never_swallow_rows(write):
    titles = ['"Never closed', 'A 5" nail', 'Ends in one"']
    lines = "item\ttitle\n" + "".join(f"{at}\t{title}\n" for at, title in enumerate(titles))
    assert [a.title for a in read(write({"items.tsv": lines})).catalog.articles] == titles


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("events.csv", "Title\n\nuser,item,time\nu,a,1\n\nu,a,x\n", "row 6: time 'x'"),
        ("events.csv", 'user,item,time\n"u",a,1\n\n"u",a,x\n', "row 4: time 'x'"),
        ("events.xlsx", as_workbook([["user", "item", "time"], ["u", "a", "x"]]), "row 5: time"),
        ("events.jsonl", '{"user":"u","item":"a"}\n\n{"user":"u"}\n', "row 3: item is empty"),
        ("events.jsonl", '{"user":"u","item":"a"}\n{"user"\n', "row 2: not a JSON object"),
        ("events.jsonl", '{"item":' + "[" * 100_000 + "\n", "row 1: .*nested too deeply"),
        ("events.csv", "user,item,event\nu,a,dislike\nu,a", "row 3: 2 cells under a header of 3"),
        ("events.csv", "user,item\nu,a,b\n", "row 2: 3 cells under a header of 2"),
        ("events.csv", 'user,item\n"u,a\nv,a\n', "row 2: a quote is not closed"),
        ("events.csv", "user,item\nRené,a\n".encode("latin-1"), "line 2: the text is not UTF-8"),
        ("events.csv", "user,item,time\nu,a,45000.5\n", "row 2: .*spreadsheet's day number"),
    ],
    ids=range(11),
)
def test_a_bad_file_names_the_row_and_cause(write, name, content, cause):
    with pytest.raises(BroadsheetError, match=f"{name}, {cause}"):
        read(write({"items.csv": "item,title\na,t\n", name: content}))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("items.csv", lambda: "item,title\na," + "x" * limits.ROW_BYTES, "line 2: longer than"),
        ("items.csv", lambda: "item,title" + ",c" * limits.TABLE_COLUMNS, "columns"),
        ("items.xlsx", lambda: as_workbook(TABLES["items"], XFD1048576=1), "spans more than"),
    ],
)
def test_input_past_a_limit_is_refused(write, name, content, cause):
    with pytest.raises(BroadsheetError, match=cause):
        read(write({name: content()}))


def test_a_year_alone_is_a_publication_date(write):
    log = read(write({"items.csv": "item,title,published\na,t,1971\n"}))
    assert log.catalog.published.tolist() == [365 * 86_400 * 10**6]


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.text('a,;"\n\t|é', max_size=5), min_size=2, max_size=2), max_size=5),
    st.sampled_from(",;|"),
)
def test_cells_come_back_as_the_csv_module_wrote_them(tmp_path_factory, rows, separator):
    rows = [["item", "title"], *rows]
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(as_text(rows, delimiter=separator).encode())
    [(cells, _)] = read_delimited(File(path, "x"), lambda row: row.count("item"), short_rows=False)
    assert [list(row) for row in cells.fill_null("").rows()] == rows


@pytest.mark.parametrize(
    "users",
    [[7, "007", "NA"], [2**63 + 1, 1, -1], [2**70 + 1, 1], [1, 1.5], [True, 1], [2**60 + 1, "a"]],
)
def test_json_ids_of_mixed_types_keep_their_digits(write, users):
    events = as_json_lines([["user", "item"], *([user, "a"] for user in users)])
    log = read(write({"items.csv": "item,title\na,t\n", "events.jsonl": events}))
    assert log.readers.ids.names == [json.dumps(user).strip('"') for user in users]


def test_quoted_line_breaks_survive_the_ends_of_blocks(write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 7)
    monkeypatch.delattr(delimited._Dialect, "carefully")
    rows = [["item", "body"], *([str(at), 'one\n"two"\nthree'] for at in range(9))]
    log = read(write({"items.csv": as_text(rows)}))
    assert [article.body for article in log.catalog.articles] == [row[1] for row in rows[1:]]
