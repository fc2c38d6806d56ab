import re
from pathlib import Path

from broadsheet import limits

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")


def test_the_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "1\n"


def test_the_stated_limits_are_the_real_ones():
    for stated in (
        f"{limits.ID_CHARACTERS:,} characters",
        f"{limits.FIELD_CHARACTERS:,} characters",
        f"{limits.ROW_BYTES // 2**20} MB",
        f"{limits.SHEET_CELLS:,} cells",
        f"{limits.ARCHIVE_FILES:,} files, {limits.ARCHIVE_BYTES // 2**30} GB",
    ):
        assert stated in PAGE
