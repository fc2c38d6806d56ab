import random
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

from broadsheet.data.formats.table import Table
from broadsheet.data.formats.times import times
from broadsheet.data.rows import parse_time
from broadsheet.errors import BroadsheetError

SECONDS = 1743429900  # 2025-03-31 14:05 UTC


def column(values, day_order=None):
    return times(Table("t", {"time": pl.Series(values)}), "time", day_order).to_list()


@pytest.mark.parametrize(
    "value",
    [
        "2025-03-31T14:05:00Z",
        "2025-03-31 16:05:00+02:00",
        "2025-03-31T09:05:00.000-0500",
        "2025-03-31 14:05:00 UTC",
        "2025-03-31 16:05 GMT+2",
        "2025-03-31 16:05 CEST",
        "2025-03-31 16:05 Europe/Berlin",
        "2025/3/31 14:05",
        "31.03.2025 14:05:00",
        "3/31/2025 2:05:00 PM",
        "31/03/25 14:05",
        "Mon, 31 Mar 2025 14:05:00 GMT",
        "March 31, 2025 2:05 pm",
        "20250331140500",
        *(SECONDS, str(SECONDS), float(SECONDS), SECONDS * 10**3, SECONDS * 10**6, SECONDS * 10**9),
        datetime(2025, 3, 31, 14, 5),
        datetime(2025, 3, 31, 15, 5, tzinfo=timezone(timedelta(hours=1))),
    ],
    ids=str,
)
def test_one_moment_in_many_spellings(value):
    assert parse_time(value) == SECONDS * 10**6
    assert column([value, None] * 40) == [SECONDS * 10**6, None] * 40


@pytest.mark.parametrize(
    "value", ["2025-03-31", 20250331, date(2025, 3, 31), np.datetime64("2025-03-31")]
)
def test_a_day_starts_at_midnight(value):
    assert parse_time(value) == (SECONDS - 14 * 3600 - 300) * 10**6


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2025", "--day-order"),
        ("14:05", "lacks a year"),
        ("March 2025", "lacks a year"),
        ("2025-02-30", "is not a time"),
        ("2025-13-01", "is not a time"),
        ("2025/13/01", "is not a time"),
        ("2025-03-31 14:05 CST", "ambiguous zone"),
        ("2025-03-31 14:05 Mars/Olympus", "zone"),
        ("0001-01-01T00:00:00", "outside the years"),
        (float("inf"), "is not a time"),
        (True, "is not a time"),
        ("", "empty"),
    ],
)
def test_an_unclear_time_is_refused(value, cause):
    with pytest.raises(BroadsheetError, match=cause):
        parse_time(value)


@pytest.mark.parametrize("repeats", [1, 70])
def test_the_day_order_comes_from_the_column_or_the_option(repeats):
    february, january = parse_time("2025-02-01"), parse_time("2025-01-02")
    assert column(["01/02/2025"] * repeats + ["13/02/2025"])[0] == february
    assert column(["01/02/2025"] * repeats + ["02/13/2025"])[0] == january
    assert column(["01/02/2025"] * repeats, "dmy")[0] == february
    with pytest.raises(BroadsheetError, match=r"row 1: .*--day-order"):
        column(["01/02/2025"] * repeats)
    with pytest.raises(BroadsheetError, match="different orders"):
        column(["13/02/2025"] * repeats + ["02/13/2025"])
    with pytest.raises(BroadsheetError, match="does not fit the day order"):
        column(["13/02/2025"] * repeats, "mdy")


def test_a_column_of_mixed_spellings():
    draw = random.Random(0)
    layouts = ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d/%m/%y %I:%M:%S %p", "%d %b %Y %X %z"]
    layouts += ["%d/%m/%y %H:%M:%S", "%Y-%m-%d %H:%M:%S%z"]
    for first in layouts:
        seconds = [draw.randrange(10**9, 2 * 10**9) for _ in range(80)]
        chosen = [first, *draw.choices(layouts, k=79)]
        spelt = map(datetime.strftime, (datetime.fromtimestamp(s, UTC) for s in seconds), chosen)
        assert column(list(spelt)) == [second * 10**6 for second in seconds]


@pytest.mark.parametrize("repeats", [1, 70])
@pytest.mark.parametrize(
    ("value", "utc"),
    [
        ("2025-07-01 12:00:00", "2025-07-01T10:00"),
        ("13.01.2025 12:00", "2025-01-13T11:00"),
        ("2025-10-26 02:30:00", "2025-10-26T00:30"),  # the clocks pass it twice
        ("2025-03-30 02:30:00", "2025-03-30T01:30"),  # and skip this
        ("2225-07-01 12:00:00", "2225-07-01T10:00"),
        (datetime(2025, 7, 1, 12), "2025-07-01T10:00"),
        (date(2025, 7, 1), "2025-06-30T22:00"),
        ("2025-07-01T12:00:00Z", "2025-07-01T12:00"),
        ("2025-07-01 12:00:00 UTC", "2025-07-01T12:00"),
        ("2025-07-01T12:00:00+01:00", "2025-07-01T11:00"),
        (SECONDS, "2025-03-31T14:05"),
    ],
    ids=str,
)
def test_a_time_zone_holds_only_for_times_that_name_none(value, utc, repeats):
    table = Table("t", {"time": pl.Series([value] * repeats)})
    assert set(times(table, "time", zone="Europe/Berlin")) == {parse_time(utc)}
