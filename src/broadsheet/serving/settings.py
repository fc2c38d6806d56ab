"""A server's settings, checked before anything is opened."""

import ipaddress
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from broadsheet.errors import BroadsheetError
from broadsheet.recommender.rules import FeedRules

_SHORTEST_KEY = 16
_ORIGIN = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?")


class Settings(BaseModel):
    """See `broadsheet serve --help`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: Path
    own: str | None = None
    store: str | None = Field(None, repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    api_key: str | None = Field(None, repr=False)
    allow_origin: list[str] = []
    public_rate: int = Field(120, ge=1)
    clock: Literal["wall", "log"] = "wall"
    max_age: str | None = None
    feed: list[str] = Field([], repr=False)
    feed_interval: float = Field(600, ge=1, le=1e7)
    window: int = Field(250_000, ge=10, lt=2**60)
    access_log: bool = False

    @classmethod
    def of(cls, **given: Any) -> Self:
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            option = "".join(f"--{name}: ".replace("_", "-") for name in first["loc"][:1])
            raise BroadsheetError(option + first["msg"].removeprefix("Value error, ")) from None

    @property
    def store_location(self) -> str:
        """By default a file beside the model, since saving a model replaces its whole folder."""
        return self.store or f"{self.model}.db"

    @field_validator("model")
    @classmethod
    def _absolute(cls, model: Path) -> Path:
        # A link is kept as such, so that pointing it at a new model does not change the store.
        model = model.expanduser()
        return model.resolve() if model.name in ("", "..") else model.parent.resolve() / model.name

    @field_validator("api_key")
    @classmethod
    def _strong(cls, key: str | None) -> str | None:
        if key is not None and not re.fullmatch(rf"[!-~]{{{_SHORTEST_KEY},}}", key):
            raise ValueError(
                f"use at least {_SHORTEST_KEY} ASCII characters with no spaces, such as the "
                "output of `openssl rand -hex 24`."
            )
        return key

    @field_validator("allow_origin")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        origins = [origin.strip().lower().rstrip("/") for origin in origins]
        for origin in origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(f"{origin!r} is not an origin. Write it like https://example.com")
        return [re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", one) for one in origins]

    @field_validator("max_age")
    @classmethod
    def _a_duration(cls, max_age: str | None) -> str | None:
        try:
            return FeedRules(max_age=max_age).max_age
        except ValidationError as error:
            raise ValueError(error.errors()[0]["ctx"]["error"]) from None

    @field_validator("feed")
    @classmethod
    def _on_the_web(cls, urls: list[str]) -> list[str]:
        if not all(re.match(r"(?i)https?://[^/@\[\]\s]+(/|$)", url) for url in urls):
            raise ValueError("give an http:// or https:// address, with no user or password.")
        return urls

    @model_validator(mode="after")
    def _private_or_locked(self) -> Self:
        if self.api_key is None and not is_loopback(self.host):
            raise ValueError(
                f"Other machines could reach --host {self.host!r}, so it needs an API key. "
                "Set BROADSHEET_API_KEY, or pass --api-key."
            )
        return self


def is_loopback(host: str) -> bool:
    """By its spelling alone: what a name resolves to is up to whoever owns it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
