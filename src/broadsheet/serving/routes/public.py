"""The scope that pages on other sites may use: feeds and clicks, and nobody's history."""

import hmac
import json
from typing import Any

from fastapi import FastAPI
from starlette.responses import Response

from broadsheet.recommender.rules import FeedRules, rows_named
from broadsheet.serving.live import LiveModel
from broadsheet.serving.plan import Side
from broadsheet.serving.problems import Refused
from broadsheet.serving.routes.common import as_json
from broadsheet.serving.schemas import PublicClick, PublicFeedRequest
from broadsheet.serving.service import Service


def add(app: FastAPI, service: Service) -> None:
    def token(impression: str | None, item: str, visitor: str | None) -> str:
        return service.store.keys.signature(json.dumps([impression, item, visitor]))

    @app.post("/v1/public/recommend", tags=["public"], openapi_extra={"security": []})
    async def public_feed(body: PublicFeedRequest) -> Response:
        """A feed for the history in the request. No stored history is read."""
        user = _reader(body.visitor)

        def work(model: LiveModel, arm: Side) -> dict[str, Any]:
            catalog = model.rec.catalog
            # A reason quotes titles from the history, so none may be hidden or under embargo.
            rows = rows_named(catalog, body.history)
            rows = rows[rows >= 0]
            rows = rows[~catalog.hidden[rows] & (catalog.published[rows] <= service.now(model))]
            history = [catalog.ids.names[row] for row in rows.tolist()]
            feed = model.rec.answers.feed(
                FeedRules(k=body.k), *service.query(model, None, history, None)
            )
            impression = service.log_feed(model, user, feed.columns["item"], arm)
            items = [
                {name: row[name] for name in ("item", "title", "url", "category", "reason")}
                | {"token": token(impression, row["item"], body.visitor)}
                for row in feed.to_dicts()
            ]
            return {"items": items, "impression": impression, "notes": feed.notes}

        return as_json(await service.read(user, work))

    @app.post("/v1/public/click", tags=["public"], openapi_extra={"security": []})
    async def public_click(body: PublicClick) -> dict[str, int]:
        """A click on an article that a public feed showed. It counts once."""
        if not hmac.compare_digest(body.token, token(body.impression, body.item, body.visitor)):
            raise Refused(403, "The token is not that of this article in this impression.")
        click = {"user": _reader(body.visitor), "item": body.item, "impression": body.impression}
        return await service.add_events([{**click, "event_id": f"public:{body.token}"}])


def _reader(visitor: str | None) -> str | None:
    """Apart from the ids of signed-in readers, whom a page must not be able to pose as."""
    return visitor and f"visitor:{visitor}"
