"""Scores, feeds, similar articles and explanations."""

from typing import Any

from fastapi import FastAPI
from starlette.responses import Response

from broadsheet.serving.live import LiveModel
from broadsheet.serving.plan import Side
from broadsheet.serving.routes.common import as_json
from broadsheet.serving.schemas import (
    ExplainRequest,
    FeedAnswer,
    FeedRequest,
    RankRequest,
    Results,
    SimilarRequest,
)
from broadsheet.serving.service import Ready, Service


def add(app: FastAPI, service: Service) -> None:
    @app.post("/v1/rank", response_model=Results, tags=["feeds"])
    async def rank(body: RankRequest) -> Response:
        """Score the given articles and put the best first. Hidden ones are left out."""

        def work(model: LiveModel, _: Side) -> dict[str, Any]:
            query, notes = service.query(model, body.user, body.history, body.time)
            ranking = model.rec.answers.ranking(body.items, query, notes, reasons=body.reasons)
            return {"items": ranking.to_dicts(), "notes": ranking.notes}

        return as_json(await service.read(body.user, work))

    @app.post("/v1/recommend", response_model=FeedAnswer, tags=["feeds"])
    async def recommend(body: FeedRequest) -> Response:
        """A page of a feed from the whole catalogue. It is logged as an impression."""
        same_feed = body.user, body.history, body.time, body.k, body.categories
        key = service.store.keys.number(repr((*same_feed, body.exclude_categories, body.log)))
        asked, caveats = body, []
        if body.page > 1:
            if (earlier := await service.earlier_pages(body.user, key, body.page)) is None:
                caveats = ["What earlier pages showed is unknown, so an article may repeat."]
            else:
                asked = body.model_copy(update={"page": 1, "exclude": body.exclude + earlier})

        def work(model: LiveModel, arm: Side, feed: Ready) -> dict[str, Any]:
            if feed is None:
                query, notes = service.query(model, body.user, body.history, body.time)
                feed = model.rec.answers.feed(asked, query, notes, reasons=body.reasons)
            impression = service.log_feed(
                model, body.user, feed.columns["item"], arm, key, body.page, preview=not body.log
            )
            items, notes = feed.to_dicts(), feed.notes + caveats
            return {"items": items, "notes": notes, "impression": impression, "arm": arm}

        return as_json(await service.read_feed(asked, work))

    @app.post("/v1/similar", response_model=Results, tags=["feeds"])
    async def similar(body: SimilarRequest) -> Response:
        """The articles whose text is most like one article's, under the same rules as a feed."""

        def work(model: LiveModel, _: object) -> dict[str, Any]:
            query, _notes = service.query(model, None, None, body.time)
            ranking = model.rec.answers.neighbours(body.item, body, query)
            return {"items": ranking.to_dicts(), "notes": ranking.notes}

        return as_json(await service.read(None, work))

    @app.post("/v1/explain", tags=["feeds"])
    async def explain(body: ExplainRequest) -> dict[str, Any]:
        """The parts of one score, largest first. Their contributions add up to it."""

        def work(model: LiveModel, _: object) -> dict[str, Any]:
            query, notes = service.query(model, body.user, body.history, body.time)
            parts = model.rec.answers.shares(body.item, query)
            return {"parts": parts, "notes": notes}

        return await service.read(body.user, work)
