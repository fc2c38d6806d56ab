"""Refusing a request."""

import json

from starlette.responses import Response

from broadsheet.errors import BroadsheetError


class Refused(BroadsheetError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def overloaded() -> Refused:
    return Refused(503, "The server is overloaded. Try again in a second.")


def problem(status: int, message: str) -> Response:
    headers = {"retry-after": "1"} if status in (429, 503) else {}
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    return Response(json.dumps({"detail": message}), status, headers, "application/json")
