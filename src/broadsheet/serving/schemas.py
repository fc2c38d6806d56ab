"""The bodies of requests and answers."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from broadsheet import limits
from broadsheet.data.formats import cells
from broadsheet.recommender.rules import FeedRules


def _few_fields(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(set[str]().union(*rows)) > limits.FIELDS_PER_REQUEST:
        raise ValueError(f"there are over {limits.FIELDS_PER_REQUEST} different fields")
    return rows


Id = Annotated[str, Field(max_length=limits.ID_CHARACTERS)]
Ids = Annotated[list[Id], Field(max_length=limits.IDS_PER_LIST)]
# Trimmed as in a row of events, so that both name the same reader.
Reader = Annotated[Id, AfterValidator(cells.identifier)]
Rows = Annotated[list[dict[str, Any]], AfterValidator(_few_fields)]
Folder = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4096)]


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


class Timed(Body):
    time: str | None = Field(None, max_length=100)
    """See only what came before this moment. By default: every event so far."""


class Query(Timed):
    user: Reader | None = None
    """A reader's id. An unknown one is treated as a new reader, with a note."""
    history: Ids | None = None
    """Articles read, oldest first, in the place of a stored history."""


class Rules(FeedRules):
    k: int = Field(10, ge=1, le=limits.FEED_LENGTH)
    """Articles per page."""
    exclude: Ids = Field(default_factory=list)
    """Ids to leave out, such as those already on screen."""
    categories: Ids = Field(default_factory=list)
    """Only these categories."""
    exclude_categories: Ids = Field(default_factory=list)

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        if self.k * self.page > limits.FEED_DEPTH:
            raise ValueError(f"k times page is over {limits.FEED_DEPTH:,}")
        return self


class RankRequest(Query):
    items: Ids
    reasons: bool = False
    """Say why each article scores as it does, which takes longer."""


class FeedRequest(Query, Rules):
    reasons: bool = True
    log: bool = True
    """Log the feed as shown. Turn it off for a preview."""


class SimilarRequest(Timed, Rules):
    item: Id


class ExplainRequest(Query):
    item: Id


class ItemsRequest(Body):
    items: Rows = Field(
        max_length=limits.ARTICLES_PER_REQUEST,
        examples=[[{"item": "n7", "title": "Ferry fares rise", "url": "https://example.com/n7"}]],
    )
    """Rows with `item` and one of `title`, `abstract`, `body`, as in an items table."""


class EventsRequest(Body):
    events: Rows = Field(
        max_length=limits.EVENTS_PER_REQUEST,
        examples=[[{"user": "u1", "item": "n7", "event": "click", "event_id": "e-1"}]],
    )
    """Rows with `user` and `item`, as in an events table."""


class Edit(Body):
    """Only the given fields change, and null empties any but `published`."""

    title: str | None = None
    abstract: str | None = None
    body: str | None = None
    category: str | None = None
    subcategory: str | None = None
    entities: Ids | None = None
    url: str | None = None
    published: str | None = None
    hidden: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _not_countless(cls, fields: Any) -> Any:
        return _few_fields([fields])[0] if isinstance(fields, dict) else fields


class SwapRequest(Body):
    path: Folder
    """A model's folder, as every server that shares the store sees it."""
    arm: Literal["a", "b"] = "a"
    """`b` replaces the challenger in a running A/B test."""
    force: bool = False
    """Swap even if the model validates clearly below the one that it replaces."""


class ExperimentRequest(Body):
    path: Folder
    """The challenger's folder."""
    share: float = Field(0.5, gt=0, lt=1)
    """The share of readers who get the challenger."""
    force: bool = False


class PublicFeedRequest(Body):
    history: list[Id] = Field([], max_length=limits.PUBLIC_HISTORY)
    """Ids or URLs of the articles read, oldest first."""
    visitor: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]{16,64}$")
    """A random id that the browser made. It labels the log, and never shapes the answer."""
    k: int = Field(5, ge=1, le=limits.PUBLIC_FEED_LENGTH)


class PublicClick(Body):
    item: Id
    impression: str = Field(max_length=64)
    token: str = Field(pattern=r"^[0-9a-f]{32}$")
    """Came with the article, and proves that it was served."""
    visitor: str | None = Field(None, max_length=64)


class Result(BaseModel):
    item: str
    score: float
    title: str | None
    url: str | None
    category: str | None
    reason: str | None


class Results(BaseModel):
    items: list[Result]
    notes: list[str]


class FeedAnswer(Results):
    impression: str | None = Field(description="A click on this feed sends it back.")
    arm: Literal["a", "b"] | None = Field(description="Set while an A/B test runs.")


class Problem(BaseModel):
    detail: str = Field(description="The cause, and the fix.")


def in_words(errors: Any) -> str:
    """Pydantic's first few errors, without the input, which may be long or not even valid text."""
    causes = []
    for error in errors[:3]:
        place = ".".join(str(step)[:80] for step in error["loc"] if step not in ("body", "query"))
        message = error["msg"].removeprefix("Value error, ")
        causes.append(f"{place}: {message}" if place else message)
    return "; ".join(causes)
