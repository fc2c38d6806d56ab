"""The fuzzer's targets on its seeds, and what it has found."""

import runpy
from pathlib import Path

import pytest

from broadsheet.data.reading import read
from broadsheet.errors import BroadsheetError

FUZZ = runpy.run_path(str(Path(__file__).with_name("readers.py")))


@pytest.mark.parametrize("target", FUZZ["SEEDS"], ids=lambda target: target.__name__)
def test_seeds_and_their_halves_are_read_alike_or_refused(target):
    for seed in FUZZ["SEEDS"][target]:
        for data in (seed, seed[: len(seed) // 2], seed[len(seed) // 2 :], b""):
            target(data)


def test_a_zip_member_without_a_name_is_refused(tmp_path):
    packed = FUZZ["zipped"]({"xitems.csv": "item,title\n"}).replace(b"xitems", b"\0items")
    (tmp_path / "log.zip").write_bytes(packed)
    with pytest.raises(BroadsheetError, match="cannot be unpacked"):
        read(tmp_path / "log.zip")


@pytest.mark.parametrize("ending", ["", "\n"])
def test_of_a_repeated_json_key_the_first_counts(tmp_path, ending):
    (tmp_path / "items.jsonl").write_text('{"item":"a","title":"t","item":"b"}\n' + ending)
    assert read(tmp_path).catalog.ids.names == ["a"]
