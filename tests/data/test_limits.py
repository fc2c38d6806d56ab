"""Input past each limit is refused by a process whose CPU time and memory are capped."""

import io
import json
import subprocess
import sys
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from broadsheet import limits

ITEMS, NEWS = b"item,title\na,t\n", b"a\tc\ts\tt\n"
# It is stopped at 120 s of CPU for all cases together, and as soon as it holds 1.2 GB.
READER = """
import json, os, resource, sys, threading, time
import psutil
from broadsheet.data.reading import read
from broadsheet.errors import BroadsheetError

def watch():
    while psutil.Process().memory_info().rss < 1.2e9:
        time.sleep(0.01)
    os._exit(3)

resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
threading.Thread(target=watch, daemon=True).start()
for path in sys.argv[1:]:
    try:
        read(path)
        print('"It was read."', flush=True)
    except BroadsheetError as error:
        print(json.dumps(str(error)), flush=True)
"""


def zipped(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in parts.items():
            packed.writestr(name, content)
    return data.getvalue()


def workbook(rows, shared="t"):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"in_memory": True}) as book:
        book.add_worksheet().write("A1", "t")
    with zipfile.ZipFile(data) as packed:
        parts = {name: packed.read(name) for name in packed.namelist()}
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    parts["xl/sharedStrings.xml"] = f"<sst><si><t>{shared}</t></si></sst>"
    return {"items.xlsx": zipped(parts)}


def parquet(rows, title, groups=1):
    """One title in every row, stored once."""
    titles = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), rows), [title])
    table = pa.table({"item": titles, "title": titles})
    with pq.ParquetWriter(
        data := io.BytesIO(), table.schema, compression="zstd", store_schema=False
    ) as writer:
        for _ in range(groups):
            writer.write_table(table)
    return {"items.parquet": data.getvalue()}


def one_reader():
    times = pl.int_range(10**9, 10**9 + limits.HISTORY_ENTRIES + 1, eager=True)
    events = pl.DataFrame({"time": times, "user": "bot", "item": "a"})
    return {"items.csv": ITEMS, "events.csv": events.write_csv().encode()}


LONG = b"x" * (limits.ROW_BYTES + 1)
WIDE = b"item,title" + b"".join(b",c%d" % at for at in range(limits.TABLE_COLUMNS - 2))
ONE = "<c><v>1</v></c>"
CASES = {
    "id": (lambda: {"items.csv": ITEMS + b"x" * 4097 + b",t\n"}, "longer than 4,096"),
    "field": (lambda: {"items.csv": ITEMS + b"b," + LONG[: 6 * 10**6]}, "longer than 5,000,000"),
    "row": (lambda: {"items.csv": ITEMS + LONG}, "line 3: longer than 32 MB"),
    "JSON row": (lambda: {"items.jsonl": LONG}, "line 1: longer than 32 MB"),
    "MIND row": (lambda: {"news.tsv": NEWS + LONG}, "line 2: longer than 32 MB"),
    "open quote": (lambda: {"items.csv": ITEMS + b'b,"' + (LONG[:99] + b"\n") * 10**5}, "quote"),
    "columns": (lambda: {"items.csv": WIDE + b",more\n"}, "more than 2,000 columns"),
    "short rows": (lambda: {"items.csv": WIDE + b"\na" * 10**6}, "mostly empty"),
    "JSON keys": (
        lambda: {"items.jsonl": b"".join(b'{"%d":1}\n' % (at % 1999) for at in range(10**5))},
        "mostly empty",
    ),
    "late header": (lambda: {"items.csv": b"Notes\n" * 51 + ITEMS}, "under a header of 1"),
    "entities": (lambda: {"news.tsv": NEWS[:-1] + b"\t\t\t" + b"[" * 10**6}, "entities must be"),
    "history": (
        lambda: {"news.tsv": NEWS, "behaviors.tsv": b"1\tu\t\t" + b"a " * (10**6 + 1) + b"\ta-1"},
        "history has more than 1,000,000",
    ),
    "one reader": (one_reader, "more than 1,000,000 clicks and votes"),
    "zip size": (lambda: {"log.zip": zipped({"items.csv": LONG})}, "would unpack to"),
    "zip files": (lambda: {"log.zip": zipped(dict.fromkeys(map(str, range(10_001)), ""))}, "files"),
    "far cell": (
        lambda: workbook(f'<row>{ONE}</row><row><c r="XFD1048576"><v>1</v></c></row>'),
        "spans more than",
    ),
    "far row": (
        lambda: workbook(f'<row>{ONE * 999}</row><row r="1048576">{ONE}</row>'),
        "spans more than",
    ),
    "shared text": (
        lambda: workbook('<row><c t="s"><v>0</v></c></row>' * 10**4, "x" * 10**6),
        "would decode to",
    ),
    "Parquet rows": (lambda: parquet(10**6, "t", groups=20), "would decode to"),
    "Parquet text": (lambda: parquet(10**4, "x" * 500_000), "would decode to"),
}


@pytest.mark.skipif(sys.platform == "win32", reason="It needs the resource module.")
def test_input_past_each_limit_is_refused_under_a_cap(tmp_path):
    paths = []
    for name, (files, _) in CASES.items():
        (folder := tmp_path / name).mkdir()
        for file, content in files().items():
            (folder / file).write_bytes(content)
        paths.append(folder / file if file.endswith(".zip") else folder)
    done = subprocess.run([sys.executable, "-c", READER, *paths], capture_output=True, check=False)
    messages = dict(zip(CASES, map(json.loads, done.stdout.splitlines()), strict=False))
    assert done.returncode == 0, (list(CASES)[len(messages) :][:1], done.stderr[-500:])
    assert {name: said for name, said in messages.items() if CASES[name][1] not in said} == {}
