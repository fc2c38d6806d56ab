"""What every request passes through: access, limits, headers and measurement."""

import time
from functools import lru_cache
from typing import Any

from fastapi import FastAPI
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from broadsheet import limits
from broadsheet.data.store.database import StoreUnavailable
from broadsheet.errors import BroadsheetError
from broadsheet.serving.access import PUBLIC, Access
from broadsheet.serving.bodies import Bodies
from broadsheet.serving.direct import Direct
from broadsheet.serving.problems import Refused, overloaded, problem
from broadsheet.serving.service import Service
from broadsheet.serving.telemetry import REQUESTS, log, logger

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_SCORING = {"/v1/rank", "/v1/recommend", "/v1/similar", "/v1/public/recommend"}
_ALWAYS = [(b"x-content-type-options", b"nosniff")]
_PRIVATE = [*_ALWAYS, (b"cache-control", b"no-store")]
_PREFLIGHT = {
    "access-control-allow-methods": "POST",
    "access-control-allow-headers": "content-type",
    "access-control-max-age": "7200",
}


class Gate:
    def __init__(self, app: FastAPI, service: Service) -> None:
        self._app, self.service, self._access = app, service, Access(service.settings)
        self._open, self._bodies = 0, Bodies()
        self._direct = {("POST", one.route.path): one for one in map(Direct.of, app.routes) if one}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, path, headers = time.perf_counter(), scope["path"], dict(scope["headers"])
        extra, status, body = _PRIVATE if path.startswith("/v1/") else _ALWAYS, 0, bytearray()
        if origin := self._access.allowed_origin(path, headers):
            extra = [*extra, (b"access-control-allow-origin", origin), (b"vary", b"origin")]

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *extra]
            await send(message)

        async def read_body() -> Message:
            return {"type": "http.request", "body": bytes(body)}

        self._open += 1
        try:
            self._access.check(scope["method"], path, headers, (scope.get("client") or [""])[0])
            if self._open > limits.OPEN_REQUESTS:
                raise overloaded()
            if origin and scope["method"] == "OPTIONS":
                await Response(None, 204, _PREFLIGHT)(scope, receive, answer)
            elif direct := self._direct.get((scope["method"], path)):
                scope["route"] = direct.route
                await self._bodies.receive(body, path, headers, receive)
                await (await direct.answer(body))(scope, receive, answer)
            elif b"content-length" in headers or b"transfer-encoding" in headers:
                await self._bodies.receive(body, path, headers, receive)
                await self._app(scope, read_body, answer)
            else:
                await self._app(scope, receive, answer)
        except Exception as error:
            response = response_to(error, path)
            if not status:
                await response(scope, receive, answer)
        finally:
            self._open -= 1
            self._bodies.release(body)
            self._measure(scope, status, time.perf_counter() - started)

    def _measure(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, since a path may hold a reader's id.
        route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        _histogram(method, route, status).observe(seconds)
        if route in _SCORING:
            self.service.traffic.count_request(seconds)
        if self.service.settings.access_log:
            log("info", "Request", method=method, route=route, status=status, ms=seconds * 1000)


@lru_cache(maxsize=1024)
def _histogram(method: str, route: str, status: int) -> Any:
    return REQUESTS.labels(method, route, status)


def response_to(error: Exception, path: str) -> Response:
    if isinstance(error, Refused):
        return problem(error.status, str(error))
    if isinstance(error, StoreUnavailable):
        cause = "The store is unavailable." if path.startswith(PUBLIC) else str(error)
        return problem(503, f"{cause} Send the request again later.")
    if isinstance(error, BroadsheetError):
        return problem(422, str(error))
    logger.error("A request failed", exc_info=error)
    return problem(500, "The server failed. Its log has the cause.")
