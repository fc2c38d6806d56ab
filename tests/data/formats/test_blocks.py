"""A table gives the same log, or the same message, wherever its blocks end."""

import numpy as np
import polars as pl
import pytest

from broadsheet import memory
from broadsheet.data.formats import text
from broadsheet.data.formats.lexicon import Lexicon, padded, words
from broadsheet.data.reading import read
from broadsheet.data.simulate import simulate
from broadsheet.errors import BroadsheetError

ITEMS = "item,title\na,t\nb,u\n"
SAVED = {
    "csv": lambda frame: frame.write_csv(),
    "tsv": lambda frame: frame.write_csv(separator="\t", line_terminator="\r\n").encode("utf-16"),
    "jsonl": lambda frame: frame.write_ndjson(),
    "parquet": lambda frame: frame,
}


def rows(header, *stretches):
    return header + "\n" + "".join(f"{row}\n".format(at) for row in stretches for at in range(40))


@pytest.mark.parametrize("ending", SAVED)
def test_blocks_change_nothing(write, spelt, tiny_blocks, ending):
    simulation = simulate(9, 30, 30, candidates=4)
    items = simulation.items.select("item", title=pl.col("title") + ',\n"more"')
    tables = {"items": items, "events": simulation.events, "users": simulation.users}
    expected = simulation.log()
    tiny_blocks(900)
    log = read(write({f"{kind}.{ending}": SAVED[ending](one) for kind, one in tables.items()}))
    assert spelt(log) == spelt(expected)
    assert [article.title for article in log.catalog.articles] == items["title"].to_list()
    assert log.readers.table.equals(expected.readers.table)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (rows("user,item,time", "u{},a,1", "", '"v{}",b,2') + "u,a,x\n", "row 122: time 'x'"),
        (rows("user,item", "u{},a") + "u\nu,a,b\n", "row 42: 1 cells"),
        (rows("user,item,what", "u{},a,x", "u{},b,dislike"), "'what' looks like feedback"),
        (rows("user,item", "u{},a").encode() + b"\xe9,a\n", "line 42: the text is not UTF-8"),
    ],
    ids=range(4),
)
def test_a_fault_in_a_later_block_is_named(write, tiny_blocks, events, cause):
    tiny_blocks(100)
    with pytest.raises(BroadsheetError, match=cause):
        read(write({"items.csv": ITEMS, "events.csv": events}))


def test_rules_about_a_whole_column_see_all_of_it(write, tiny_blocks):
    tiny_blocks(200)
    stretches = [",{},a,01/02/2025", "{}.0,,a,01/02/2025", "{},,b,13/02/2025"]
    log = read(
        write({"items.csv": ITEMS, "events.csv": rows("user,session,item,time", *stretches)})
    )
    assert log.readers.ids.names[::40] == ["session:0", "0.0", "0"]
    assert log.summary()["first_time"].startswith("2025-02-01")


def test_a_quoted_cell_may_cross_blocks_after_a_stray_quote(write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 26)
    log = read(write({"items.csv": 'item,title\na,5" nail\nb,"one\ntwo"\nc,three\n'}))
    assert [article.title for article in log.catalog.articles] == ['5" nail', "one\ntwo", "three"]


@pytest.mark.parametrize("layout", ["tables", "mind"])
def test_a_log_that_cannot_fit_is_refused_after_one_block(
    tmp_path, monkeypatch, tiny_blocks, layout
):
    folder = simulate(9, 30, 300).write(tmp_path / "log", layout)
    with (folder / ("events.csv" if layout == "tables" else "behaviors.tsv")).open("ab") as file:
        file.write(b"never read \xff\n")
    tiny_blocks(8000)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available", lambda: 20_000)
    with pytest.raises(BroadsheetError, match=r"Reading .* needs about .* more memory"):
        read(folder)


def test_a_lexicon_numbers_words_as_a_dict_does():
    random, lexicon, numbers = np.random.default_rng(0), Lexicon(), {}
    for longest in (3, 12, 40, 9000):
        lengths = random.integers(1, longest, 200_000 // (longest + 100))
        spelt = [random.choice(np.frombuffer(b"ab\0", "u1"), n).tobytes() for n in lengths] * 2
        data = padded(line := b" ".join(spelt))
        start, stop, _ = words(data, np.array([0]), np.array([len(line)]))
        expected = [numbers.setdefault(word, len(numbers)) for word in spelt]
        assert lexicon.numbers(data, start, stop).tolist() == expected
