"""Refusing a request."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import Response

from broadsheet.errors import BroadsheetError


class Refused(BroadsheetError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def advising(fix: str) -> Iterator[None]:
    """Rows are checked as files are, but a caller cannot pass the options that files may need."""
    try:
        yield
    except BroadsheetError as error:
        sentences = re.split(r"(?<=\.) (?=[A-Z])", str(error))
        kept = [sentences[0], *(one for one in sentences[1:] if not re.search(r" --[a-z]", one))]
        raise (error if kept == sentences else BroadsheetError(" ".join([*kept, fix]))) from None


def overloaded() -> Refused:
    return Refused(503, "The server is overloaded. Try again in a second.")


def problem(status: int, message: str) -> Response:
    headers = {"retry-after": "1"} if status in (429, 503) else {}
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    return Response(json.dumps({"detail": message}), status, headers, "application/json")
