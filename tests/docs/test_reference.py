import re
from pathlib import Path

import reference

from broadsheet import limits

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40}


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run scripts/reference.py."


def test_the_reference_names_every_variable():
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("src/**/*.py"))
    read = set(re.findall(r'environ\.get\("(BROADSHEET_\w+)"', sources))
    assert "BROADSHEET_CACHE" in read
    assert {name for name in read if f"`{name}`" not in reference.page()} == set()


def test_the_stated_limits_are_all_the_real_ones():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `(\w+)` \|", page)
    stated = {name: int(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
