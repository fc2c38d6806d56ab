"""The console, the API's documentation and the snippet. None loads anything from elsewhere."""

from pathlib import Path

from fastapi import FastAPI
from starlette.responses import FileResponse

from broadsheet.serving.problems import Refused

_FILES = {path.name: path for path in (Path(__file__).parents[1] / "static").iterdir()}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def add(app: FastAPI) -> None:
    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> FileResponse:
        if name not in _FILES:
            raise Refused(404, "There is no such file.")
        return FileResponse(_FILES[name], headers=_HEADERS, media_type=_TYPES[_FILES[name].suffix])

    @app.get("/", include_in_schema=False)
    async def console() -> FileResponse:
        return await static("console.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return await static("docs.html")

    @app.get("/snippet.js", include_in_schema=False)
    async def snippet() -> FileResponse:
        response = await static("snippet.js")
        response.headers["cache-control"] = "public, max-age=3600"
        return response
