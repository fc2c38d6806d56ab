"""What the routes share."""

from typing import Any

from pydantic_core import to_json
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.responses import Response


class _AnyId(PathConvertor):
    """An id may hold slashes, and even line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("id", _AnyId())


def as_json(answer: Any) -> Response:
    """FastAPI would check every field again. The tests hold answers to their schemas instead."""
    return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")
