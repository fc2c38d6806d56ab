"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from broadsheet.errors import BroadsheetError
from broadsheet.serving.gate import Gate, response_to
from broadsheet.serving.problems import problem
from broadsheet.serving.routes import content, feeds, operations, pages, public
from broadsheet.serving.schemas import Problem, in_words
from broadsheet.serving.service import Service
from broadsheet.serving.settings import Settings

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused, with the cause"},
    503: {"model": Problem, "description": "Overloaded, or the store is unavailable"},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}, {}]
        return spec


def create_app(settings: Settings) -> Gate:
    """Loads the model and replays the store, so that a mistake shows before a port is open."""
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(service.close)

    app = _Api(
        title="Broadsheet",
        version=version("broadsheet"),
        summary="Post articles and clicks, and ask for feeds.",
        lifespan=lifespan,
        responses=_PROBLEMS,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return problem(422, in_words(error.errors()))

    @app.exception_handler(BroadsheetError)
    async def refused(request: Request, error: BroadsheetError) -> Response:
        return response_to(error, request.scope["path"])

    for routes in (feeds, content, public, operations):
        routes.add(app, service)
    pages.add(app)
    return Gate(app, service)
