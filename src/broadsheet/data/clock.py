"""Times are whole microseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# Both lie far enough from the ends of int64 that differences do not overflow.
NO_TIME = -(2**61)
END_OF_TIME = 2**61

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time: int) -> datetime | None:
    return None if time == NO_TIME else _EPOCH + timedelta(microseconds=int(time))


def from_datetime(moment: datetime) -> int:
    """A moment without a zone is read as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1)
