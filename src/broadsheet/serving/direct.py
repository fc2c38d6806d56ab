"""A short way to the routes that take nothing but a JSON body."""

import codecs
import inspect
from typing import NamedTuple

from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.responses import Response
from starlette.routing import BaseRoute

from broadsheet import limits
from broadsheet.errors import BroadsheetError
from broadsheet.serving.routes.common import as_json
from broadsheet.serving.schemas import in_words

_ERRORS_DESCRIBED = limits.EVENTS_PER_REQUEST  # pydantic describes all or none, at 1 KB each


class Direct(NamedTuple):
    """FastAPI's routing and dependency solving take about as long as a fast model's whole feed."""

    route: APIRoute
    body_type: type[BaseModel]

    @classmethod
    def of(cls, route: BaseRoute) -> "Direct | None":
        if not isinstance(route, APIRoute):
            return None
        parameters = inspect.signature(route.endpoint).parameters
        return cls(route, parameters["body"].annotation) if list(parameters) == ["body"] else None

    async def answer(self, content: bytearray) -> Response:
        try:
            body = self.body_type.model_validate_json(content.removeprefix(codecs.BOM_UTF8))
        except ValidationError as error:
            if error.error_count() > _ERRORS_DESCRIBED:
                raise BroadsheetError(
                    f"The body has {error.error_count():,} unknown or wrong fields. See /docs."
                ) from None
            raise BroadsheetError(in_words(error.errors(include_input=False))) from None
        result = await self.route.endpoint(body)
        return result if isinstance(result, Response) else as_json(result)
