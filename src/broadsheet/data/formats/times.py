"""Times, however they are spelt."""

import math
import re
import zoneinfo
from datetime import date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from broadsheet.data.clock import SECOND, from_datetime
from broadsheet.data.formats import cells
from broadsheet.data.formats.table import FEW_ROWS, Table, quoted

_ADVICE = "Write it like 2025-03-31T14:05:00Z, or as seconds since 1970."
_EARLIEST, _LATEST = from_datetime(datetime(1000, 1, 2)), from_datetime(datetime(9999, 1, 1))
_END_OF_ZONE_RULES = from_datetime(datetime(2099, 1, 1))  # Polars knows no later summer time
_NUMBER = re.compile(r"-?\d{1,19}([.,]\d{1,20})?")
_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_YEAR_LAST = r"^(?:[A-Za-z]+,? )?(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d{2})(?:$|[^\d])"
_NAMED_ZONE = re.compile(r"[ \[]([A-Z][a-z]+/[A-Za-z_/-]+)\]?$")
# Hours from UTC. Names that stand for several zones, such as CST, IST and BST, are left out.
_ZONES = {"UTC": 0, "GMT": 0, "UT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
_ZONES |= {"EEST": 3, "JST": 9, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# Microseconds in the unit of an epoch time below each bound. Larger ones count nanoseconds.
_UNITS = ((10**11, SECOND), (10**14, 1000), (10**17, 1))
_DATES = {None: "%Y_%m_%d", "dmy": "%d_%m_%Y", "mdy": "%m_%d_%Y"}
_CLOCKS = (
    "%H:%M:%S",
    "%H:%M:%SZ",
    "%H:%M:%S%.f",
    "%H:%M:%S%.f%#z",
    "%H:%M:%S%.f UTC",
    "%H:%M",
    "%I:%M:%S %p",
    "%I:%M %p",
)


def moment(value: Any, day_order: str | None = None, zone: str | None = None) -> int | None:
    """Microseconds since 1970. A time that names no zone is in `zone`, or else in UTC."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if value is None or value != value:  # NaN and NaT
        return None
    if isinstance(value, date):
        whole = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        time = from_datetime(_placed(whole, zone))
    elif (spelt := cells.text(value)) is None or spelt.lower() in cells.MISSING:
        return None
    elif _NUMBER.fullmatch(spelt) and not _PACKED_DATE.fullmatch(spelt):
        epoch = Decimal(spelt.replace(",", "."))
        scale = next((scale for bound, scale in _UNITS if abs(epoch) < bound), Decimal("0.001"))
        time = math.floor(epoch * scale)
    else:
        time = from_datetime(_placed(_spelt_out(spelt, day_order), zone))
    if not _EARLIEST <= time <= _LATEST:
        raise ValueError("is outside the years 1000 to 9998. Correct it, or leave it empty.")
    return time


def _placed(time: datetime, zone: str | None) -> datetime:
    """An hour that the clocks repeat is taken as its first pass."""
    return time.replace(tzinfo=zoneinfo.ZoneInfo(zone)) if zone and not time.tzinfo else time


def times(
    table: Table, field: str, day_order: str | None = None, zone: str | None = None
) -> pl.Series:
    spelling: dict[str, Any] = {"day_order": day_order or proven_order(table, field), "zone": zone}
    cell, shortcut = partial(moment, **spelling), partial(_plain_times, **spelling)
    parsed = table.convert(field, cell, pl.Int64(), shortcut)
    if (
        table.untyped
        and table.opening
        and parsed.is_between(20_000 * SECOND, 70_000 * SECOND).all()
    ):
        table.refuse(
            parsed.is_not_null(),
            f"{field} looks like a spreadsheet's day number. Format the column as dates.",
        )
    # A file of books or films may give the year alone.
    from_file = isinstance(table.numbers, pl.Series)
    if field == "published" and from_file and parsed.is_between(1000 * SECOND, 2200 * SECOND).all():
        return pl.select(pl.datetime(parsed // SECOND, 1, 1).dt.epoch("us").alias(field))[field]
    return parsed


def _spelt_out(spelt: str, day_order: str | None) -> datetime:
    unreadable = ValueError(f"is not a time. {_ADVICE}")
    if len(spelt) > 100:
        raise unreadable
    if re.match(r"\d{4}-\d\d-\d\d($|[T ])", spelt):
        try:
            return datetime.fromisoformat(spelt)
        except ValueError:
            pass
    from dateutil import parser

    # dateutil would read GMT+2 as POSIX does: two hours behind.
    spelt = re.sub(r"(GMT|UTC)(?=[+-]\d)| \([A-Za-z ]+\)$", "", " ".join(spelt.split()))
    named = _NAMED_ZONE.search(spelt)
    spelt = spelt[: named.start()] if named else spelt
    if parts := re.match(_YEAR_LAST, spelt):
        first, second = int(parts[1]), int(parts[2])
        if day_order is None and first != second and max(first, second) <= 12:
            raise ValueError(
                "may have the day or the month first. "
                "Pass --day-order dmy or --day-order mdy, or write the year first."
            )
        day_first = day_order == "dmy" if day_order else first > 12
        day, month = (first, second) if day_first else (second, first)
        if month > 12:
            raise ValueError(f"does not fit the day order {day_order}. Correct it or --day-order.")
        year = int(parts[3]) if len(parts[3]) == 4 else datetime.strptime(parts[3], "%y").year
        spelt = f"{year:04}-{month:02}-{day:02} {spelt[parts.end(3) :].lstrip('T, ')}"
    try:
        # Whatever differs under two defaults was missing from the text.
        one, other = (
            parser.parse(spelt, default=default, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        if named and one.tzinfo is None and one == other:
            one = other = one.replace(tzinfo=zoneinfo.ZoneInfo(named[1]))
    except (LookupError, OSError):
        raise ValueError(
            "has an unknown or ambiguous zone. Use an offset such as +02:00."
        ) from None
    except (ValueError, ArithmeticError):
        raise unreadable from None
    if one != other:
        raise ValueError(f"lacks a year, month or day. {_ADVICE}")
    assert isinstance(one, datetime)
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    return None if name is None else timezone(timedelta(hours=_ZONES[name]))


def has_year_last(table: Table, field: str) -> bool:
    column = table.columns.get(field, [])
    if isinstance(column, list) or len(column) <= FEW_ROWS:
        return any(isinstance(cell, str) and re.match(_YEAR_LAST, cell.strip()) for cell in column)
    return column.dtype == pl.String and column.str.contains(rf"^\s*{_YEAR_LAST[1:]}").any()


def proven_order(table: Table, field: str) -> str | None:
    """The order of day and month, if some date in the column can be read in only one."""
    if not has_year_last(table, field):
        return None
    column = table.columns[field]
    if isinstance(column, list) or column.dtype != pl.String:
        texts = (
            c.encode(errors="replace").decode() if isinstance(c, str) else None for c in column
        )
        column = pl.Series(list(texts), dtype=pl.String)
    trimmed = column.str.strip_chars()
    rows = trimmed.str.contains(_YEAR_LAST).arg_true()
    parts = trimmed.gather(rows).str.extract_groups(_YEAR_LAST).struct.unnest()
    days, months = (rows.filter(parts[name].cast(pl.Int8, strict=False) > 12) for name in "12")
    if len(days) and len(months):
        earlier, later = sorted([days[0], months[0]])
        table.fail(
            later,
            f"{field} {quoted(column[later])} and the earlier {quoted(column[earlier])} "
            "put day and month in different orders. Write all dates the same way.",
        )
    return "dmy" if len(days) else "mdy" if len(months) else None


def _plain_times(column: pl.Series, day_order: str | None, zone: str | None) -> pl.Series | None:
    parsed: pl.Series | None
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        parsed = _epochs(column.cast(pl.Datetime) if column.dtype == pl.Date else column, zone)
    elif column.dtype.is_float():
        parsed = (column.cast(pl.Float64) * SECOND).round().cast(pl.Int64, strict=False)
        return _within(parsed, 10**8 * SECOND, 10**11 * SECOND - 1)
    elif column.dtype.is_integer():
        return _plain_epochs(column.cast(pl.Int64, strict=False))
    elif column.dtype != pl.String or column.null_count() == len(column):
        return None
    elif _NUMBER.fullmatch(sample := column.drop_nulls()[0]):
        return _plain_epochs(column.cast(pl.Int64, strict=False))
    else:
        parsed = None
        for layout in _layouts(sample, day_order):
            found = _strptime(column, layout, None if layout.endswith(("Z", "UTC")) else zone)
            parsed = found if parsed is None else parsed.fill_null(found)
            if parsed.null_count() <= column.null_count() + len(column) // 100:
                break
    return None if parsed is None else _within(parsed, _EARLIEST, _LATEST)


def _plain_epochs(epochs: pl.Series) -> pl.Series:
    """Those that no packed date such as 20250331 can be mistaken for."""
    seconds = _within(epochs, 10**8, 10**11 - 1) * SECOND
    milliseconds = _within(epochs, 3 * 10**11, 10**13) * 1000
    nanoseconds = _within(epochs, 10**17, 2**63 - 1) // 1000
    microseconds = _within(epochs, 10**14, 10**17 - 1)
    return seconds.fill_null(milliseconds).fill_null(microseconds).fill_null(nanoseconds)


def _within(values: pl.Series, low: int, high: int) -> pl.Series:
    kept = pl.when(pl.first().is_between(low, high)).then(pl.first())
    return values.to_frame().select(kept).to_series()


def _layouts(sample: str, day_order: str | None) -> list[str]:
    """The formats under which Polars reads the sample as `moment` does."""
    shape = re.match(r"(\d+)([-/.])\d+[-/.]\d+(T|,? |$)", sample)
    if not shape or not (len(shape[1]) == 4 or day_order):
        return []
    try:
        expected = moment(sample, day_order)
    except ValueError:
        return []
    day = _DATES[None if len(shape[1]) == 4 else day_order].replace("_", shape[2]) + shape[3]
    layouts = (day + clock for clock in (_CLOCKS if shape[3] else [""]))
    return [one for one in layouts if _strptime(pl.Series([sample]), one)[0] == expected]


def _strptime(column: pl.Series, layout: str, zone: str | None = None) -> pl.Series:
    return _epochs(column.str.to_datetime(layout, time_unit="us", strict=False), zone)


def _epochs(column: pl.Series, zone: str | None) -> pl.Series:
    """What Polars cannot place in the zone stays null, for `moment`."""
    if zone and isinstance(column.dtype, pl.Datetime) and not column.dtype.time_zone:
        column = column.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return _within(column.dt.epoch("us"), _EARLIEST, _END_OF_ZONE_RULES)
    return column.dt.epoch("us")
