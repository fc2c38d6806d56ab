"""Fuzz the readers of files with atheris.

    python tests/fuzz/readers.py delimited -max_total_time=60 -max_len=600

Input must be read, or refused with a `BroadsheetError`. Where a reader has a quick and a careful
way, or reads in blocks, the results must also agree. Each kind of finding is printed once, with its
input, and the run goes on.
"""

import contextlib
import io
import logging
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path
from unittest.mock import patch

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(
        include=["broadsheet"],
        exclude=["broadsheet.data.formats.lexicon", "broadsheet.data.formats.mind_lists"],  # Numba
    )
else:
    instrumented = contextlib.nullcontext()

import polars as pl
import xlsxwriter

with instrumented:
    from broadsheet.data.formats import delimited, mind, sheets, text  # noqa: F401
    from broadsheet.data.formats.table import Table
    from broadsheet.data.formats.times import times
    from broadsheet.data.log import Log
    from broadsheet.data.reading import read
    from broadsheet.data.rows import parse_events, parse_items, parse_users
    from broadsheet.data.urls import canonical_url
    from broadsheet.errors import BroadsheetError

ITEMS = b"item,title\na,t\nb,u\n"
NEWS = b'a\tc\ts\t"t\tx\tu\t[{"WikidataId": "Q1", "Type": "P"}]\t[]\nb-1\tc\ts\tt\n'
BEHAVIORS = b"1\tU\t11/9/2019 1:02:03 PM\ta b-1\ta-0 b-1-1\n2\tV\t11/13/2019 1:02:03 AM\t\ta-1\n"
FRAME = pl.DataFrame({"item": ["a", "b"], "title": ["t", None], "entities": [["x"], []]})


def outcome(job, *arguments):
    """A result that can be compared, or None for a refusal."""
    try:
        result = job(*arguments)
    except BroadsheetError as error:
        str(error).encode()
        return None
    if not isinstance(result, Log):
        return repr(result.to_list() if isinstance(result, pl.Series) else result.rows())
    rows, names = result.impressions, result.catalog.ids.names
    histories = zip(rows.history_start, rows.history_stop, strict=True)
    return repr(
        (
            result.summary()["clicks"],
            sorted(result.catalog.to_frame().drop("category", "subcategory").rows(), key=repr),
            (result.readers.ids.names, rows.id.to_list(), rows.user.tolist(), rows.time.tolist()),
            ([names[item] for item in rows.item], rows.label.tolist(), rows.rating.tolist()),
            [[names[item] for item in rows.supplied["item"][a:b]] for a, b in histories],
        )
    )


def read_files(files, *other_ways, inside=""):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "data")).mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        first = outcome(read, folder / inside)
        for way in other_ways:
            with way:
                other = outcome(read, folder / inside)
            assert None in (first, other) or first == other, f"{first}\n{other}"


def in_blocks():
    return patch.object(text, "BLOCK_BYTES", 40)


def fuzz_delimited(data):
    # Without tabs, since a tidy block of them may be read as unquoted.
    careful = patch.object(delimited._Dialect, "quickly", lambda *_: None)
    ways = [] if b"\t" in data else [in_blocks() if len(data) % 2 else careful]
    read_files({"items.csv": ITEMS, "events.csv": data}, *ways)


def fuzz_json_lines(data):
    careful = patch.object(sheets, "_flat_objects", lambda *_: None)
    read_files({"items.csv": ITEMS, "events.jsonl": data}, careful)


def fuzz_behaviors(data):
    read_files({"news.tsv": NEWS, "behaviors.tsv": data})


def fuzz_news(data):
    read_files({"news.tsv": data})


def fuzz_side_files(data):
    name = "triples.tsv" if data.startswith(b"T") else "entity_embedding.vec"
    read_files({"items.csv": ITEMS, name: data})


def fuzz_parquet(data):
    read_files({"items.parquet": data})


def fuzz_zip(data):
    read_files({"log.zip": data}, inside="log.zip")


def fuzz_xlsx(data):
    read_files({"items.xlsx": zipped(WORKBOOK | {SHEET: data})})


def fuzz_times(data):
    cells = data.decode(errors="replace").split("\n")[:8]
    for zone in (None, "Europe/Berlin"):
        one_by_one = outcome(times, Table("t", {"time": cells * 65}), "time", "dmy", zone)
        at_once = outcome(times, Table("t", {"time": pl.Series(cells * 65)}), "time", "dmy", zone)
        assert at_once is None or one_by_one in (at_once, None), f"{at_once:.99}\n{one_by_one:.99}"


def fuzz_urls(data):
    url = data.decode(errors="replace")
    canonical_url(url).encode()
    outcome(Log, [{"item": "a", "title": "t", "url": url}], [{"user": "u", "item": url}])


def fuzz_rows(data):
    """Cells with bars between them: those of an item, entities included, an event and a user."""
    cells = data.decode(errors="surrogateescape").split("|")
    for parse, fields in [
        (parse_items, ("item", "title", "category", "entities", "entity_types")),
        (parse_events, ("item", "user", "session", "event_id", "impression", "rating", "event")),
        (parse_users, ("user", "a", "b", "c", "d", "e")),
    ]:
        rows = [dict(zip(fields, cells, strict=False))] * 65
        if (one_by_one := outcome(parse, rows)) is not None:
            with contextlib.suppress(UnicodeEncodeError):
                frame = pl.DataFrame(rows)
                assert outcome(parse, frame) == one_by_one


def zipped(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in parts.items():
            packed.writestr(zipfile.ZipInfo(name), content)
    return data.getvalue()


def workbook_parts():
    with xlsxwriter.Workbook(data := io.BytesIO(), {"in_memory": True}) as book:
        book.add_worksheet().write_row(0, 0, ["item", "title"])
    with zipfile.ZipFile(data) as packed:
        return {name: packed.read(name) for name in packed.namelist() if "theme" not in name}


def parquet_seed():
    FRAME.write_parquet(data := io.BytesIO(), compression="uncompressed", statistics=False)
    return data.getvalue()


SHEET, WORKBOOK = "xl/worksheets/sheet1.xml", workbook_parts()
SEEDS = {
    fuzz_delimited: [
        b'Title\nuser,item,event,time\nu,a,shown,1\n"u","a",,2\n\n"v\n""w",b,like,\n',
        b"user;item;rating;session;impression\n1.0;a;4,5;;7\r\n;b;;s;NA\r\n2.0;a;;;\r\n",
        b'user\titem\n"u\ta\n',
        "user,item\né,a\n".encode("utf-16"),
    ],
    fuzz_json_lines: [
        b'{"user":1,"item":"a","rating":4.5}\n{"user":2.0,"item":"b","time":null}\n',
        b'{"user":"\\u00e9","item":"a","time":1e9}\n{"user":true,"item":"a","x":"["}\n',
    ],
    fuzz_behaviors: [BEHAVIORS, b"1\t U\t\ta\ta  b-1\t\n\n"],
    fuzz_news: [NEWS, b'a\tc\ts\t"""t"\tx\tu\t"[{""WikidataId"": ""Q""}]"\t[null]\n'],
    fuzz_side_files: [b"Q1\t0.5\t-1e3\t\nQ2\t1\t2\n", b"Q1 1 2\n", b"T\tP\tQ\n"],
    fuzz_parquet: [parquet_seed()],
    fuzz_zip: [zipped({"d/items.csv": ITEMS})],
    fuzz_xlsx: [
        b'<worksheet><sheetData><row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="s"><v>1</v></c>'
        b'</row><row r="2"><c r="A2"><v>7</v></c><c t="inlineStr"><is><t>x</t></is></c></row>'
        b"</sheetData></worksheet>"
    ],
    fuzz_times: [
        b"2025-03-30T02:30:00.5+02:00\n2025-10-26T02:30:00Z",
        b"2025-03-30 02:30:00\n2025-10-26 02:30:00\n2025-1-2 3:4:5",
        b"31/03/2025 2:05:00 PM\n01/02/2025 12:00:00 AM\n1/2/25",
        b"Mon, 31 Mar 2025 14:05:00 GMT+2 (CEST)\n2025/3/31 14:05 Europe/Berlin",
        b"1743429900\n20250331\n1743429900123",
    ],
    fuzz_urls: [b"https://www.x.example:443/a%20b/?utm_source=x&b=1#c", b"//[::1]/7.0"],
    fuzz_rows: [
        b'a| t |C.|[{"id": "Q", "type": "P"}, "x"]|["P", ""]|4,5|like',
        b"7|1.5|true|['a', 'b']|a;b||",
    ],
}


def main():
    target, found = globals()[f"fuzz_{sys.argv[1]}"], set()

    def run(data):
        try:
            target(data)
        except (Exception, pl.exceptions.PanicException) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "broadsheet" in frame.filename] or frames
            if (kind := (type(error), ours[-1].filename, ours[-1].lineno)) not in found:
                found.add(kind)
                print(f"FINDING {kind}: {str(error)[:900]}\n{data!r}", flush=True)

    logging.disable()
    with tempfile.TemporaryDirectory() as corpus:
        for at, seed in enumerate(SEEDS[target]):
            Path(corpus, str(at)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
