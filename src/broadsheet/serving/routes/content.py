"""Articles, events and readers."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from fastapi import FastAPI, Query
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from broadsheet import limits
from broadsheet.data.catalog import Catalog
from broadsheet.data.clock import to_datetime
from broadsheet.data.formats.table import quoted
from broadsheet.data.options import TEXT_FIELDS
from broadsheet.data.store.records import article_frame
from broadsheet.data.store.transaction import Transaction
from broadsheet.errors import BroadsheetError
from broadsheet.serving.live import LiveModel
from broadsheet.serving.problems import Refused, advising
from broadsheet.serving.routes.common import as_json
from broadsheet.serving.schemas import Edit, EventsRequest, Id, ItemsRequest, Reader
from broadsheet.serving.service import Service

Words = Annotated[str, Query(max_length=200, description="Found anywhere, in any letter case.")]
Limit = Annotated[int, Query(ge=1, le=limits.FEED_LENGTH)]

_TIME = "like 2025-03-31T14:05:00Z"
_ARTICLE_FIELDS = (
    f"Send item, title, and any of abstract, body, category, url, published ({_TIME})."
)
_EVENT_FIELDS = (
    f"Send user, item, and any of time ({_TIME}), event (click, shown, like or dislike), "
    "rating (1 to 5), impression, event_id."
)


def add(app: FastAPI, service: Service) -> None:
    _add_articles(app, service)
    _add_readers(app, service)


def _add_articles(app: FastAPI, service: Service) -> None:
    async def checked(rows: list[dict[str, Any]]) -> Any:
        def work() -> Any:
            with advising(_ARTICLE_FIELDS):
                items = service.lineup.a.rec.checked_items(rows)
            service.encode(items)
            return items

        return await run_in_threadpool(work)

    async def article(item: str) -> dict[str, Any]:
        """Only the challenger may have it, or only the store, once it has long expired."""

        def loaded(*_: object) -> dict[str, Any] | None:
            for model in service.lineup.models:
                with model.rec.lock:
                    if found := _article(model.rec.catalog, item):
                        return found
            return None

        def stored() -> dict[str, Any] | None:
            if (state := service.store.article(item)) is None or not state.fields:
                return None
            catalog = Catalog()
            catalog.hide(catalog.upsert(article_frame([state])), bool(state.hidden))
            return _article(catalog, item)

        if found := await service.read(None, loaded) or await run_in_threadpool(stored):
            return found
        raise Refused(404, f"There is no article {quoted(item)}.")

    @app.post("/v1/items", tags=["articles"])
    async def add_articles(body: ItemsRequest) -> dict[str, int]:
        """Add articles, or replace those with the same id. All are stored, or none."""
        items = await checked(body.items)
        return {"stored": await service.writer.write(lambda write: write.put_articles(items))}

    @app.get("/v1/items", tags=["articles"])
    async def search_articles(q: Words = "", hidden: bool = False, limit: Limit = 20) -> Response:
        """Search titles and ids, latest arrivals first. `hidden` finds only hidden articles."""
        catalog = await service.read(None, lambda model, _: model.rec.catalog)
        found = islice(_matching(catalog, q, hidden), limit)
        return as_json({"items": await run_in_threadpool(lambda: list(found))})

    @app.get("/v1/items/{item:id}", tags=["articles"])
    async def get_article(item: Id) -> Response:
        """One article, with all its fields."""
        return as_json(await article(item))

    @app.patch("/v1/items/{item:id}", tags=["articles"])
    async def edit_article(item: Id, body: Edit) -> Response:
        """Change some of an article's fields, or hide it, or show it again."""
        row, items = await article(item), None
        if edits := body.model_dump(exclude_unset=True, exclude={"hidden"}):
            edits |= {"entity_types": None} if "entities" in edits else {}
            row |= edits
            if not any(row[field] for field in TEXT_FIELDS):
                raise BroadsheetError("An article needs a title, an abstract or a body.")
            items = await checked([row])
            if "published" in edits and items["published"].has_nulls():
                raise BroadsheetError("published can be changed, but not emptied. Give a time.")

        def change(write: Transaction) -> None:
            if items is not None:
                write.edit_article(items, edits.keys())
            if body.hidden is not None:
                write.hide_article(item, body.hidden)

        await service.writer.write(change)
        return as_json(await article(item))

    @app.delete("/v1/items/{item:id}", tags=["articles"])
    async def delete_article(item: Id) -> dict[str, str]:
        """Drop an article's text. It is never served again, unless it is posted anew."""
        await article(item)
        await service.writer.write(lambda write: write.delete_article(item))
        return {"deleted": item}


def _add_readers(app: FastAPI, service: Service) -> None:
    @app.post("/v1/events", tags=["readers"])
    async def add_events(body: EventsRequest) -> dict[str, int]:
        """Add clicks, views or votes. All are stored, or none; a known `event_id` counts once."""
        with advising(_EVENT_FIELDS):
            return await service.add_events(body.events)

    @app.get("/v1/users", tags=["readers"])
    async def search_readers(q: Words = "", limit: Limit = 20) -> Response:
        """Search readers' ids, latest arrivals first."""
        names = await service.read(None, lambda model, _: model.rec.readers.ids.names)
        wanted = q.casefold()
        found = islice(
            (name for name in reversed(names) if name and wanted in name.casefold()), limit
        )
        return as_json({"users": await run_in_threadpool(lambda: list(found))})

    @app.get("/v1/users/{user:id}", tags=["readers"])
    async def get_reader(user: Reader) -> Response:
        """What a reader has read or liked, oldest first. Empty for an unknown one."""

        def work(model: LiveModel, _: object) -> dict[str, Any]:
            rec = model.rec
            history = rec.history(user or "")
            rows = rec.answers.item_rows(history).tolist()
            titles = [rec.catalog.articles[row].headline or None for row in rows]
            return {"history": history, "titles": titles, "known": user in rec.readers.ids}

        return as_json(await service.read(user, work))

    @app.delete("/v1/users/{user:id}", tags=["readers"])
    async def erase_reader(user: Reader) -> dict[str, bool]:
        """Erase a reader from the store, and from every model that is served from it."""
        if not user:
            raise BroadsheetError("The reader's id is empty.")
        await service.writer.write(lambda write: write.erase(user))
        return {"erased": True}


def _article(catalog: Catalog, item: str) -> dict[str, Any] | None:
    if (row := catalog.ids.row(item)) < 0 or not catalog.listed[row]:
        return None
    fields = {name: value or None for name, value in catalog.articles[row]._asdict().items()}
    return _summary(catalog, row) | fields


def _summary(catalog: Catalog, row: int) -> dict[str, Any]:
    article, published = catalog.articles[row], to_datetime(catalog.published[row])
    return {
        "item": catalog.ids.names[row],
        "title": article.headline or None,
        "url": article.url or None,
        "category": article.category or None,
        "published": published and published.isoformat(),
        "hidden": bool(catalog.hidden[row]),
    }


def _matching(catalog: Catalog, text: str, only_hidden: bool) -> Iterator[dict[str, Any]]:
    """Takes no lock, which is safe since rows are only ever added."""
    words, rows = text.casefold().split(), catalog.listed.nonzero()[0]
    for row in (rows[catalog.hidden[rows]] if only_hidden else rows)[::-1].tolist():
        article = catalog.articles[row]
        title = article.title or (article.abstract or article.body)[:200]
        searched = f"{catalog.ids.names[row]} {title}".casefold()
        if all(word in searched for word in words):
            yield _summary(catalog, row)
