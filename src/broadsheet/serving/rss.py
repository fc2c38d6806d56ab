"""Articles from an RSS or Atom feed that the operator names."""

import calendar
import http.client
import io
import time
import urllib.request
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urljoin, urlsplit

import feedparser
import polars as pl

from broadsheet import limits
from broadsheet.data.rows import parse_items
from broadsheet.errors import BroadsheetError

_SECONDS = 30
_BREAKING_TAGS = {"p", "br", "div", "li", "td", "h1", "h2", "h3", "h4", "blockquote", "figcaption"}


def articles_at(url: str) -> pl.DataFrame:
    """In `ITEM_SCHEMA`. An entry's id is its guid, or else its link."""
    # The rest of the address may hold a token.
    name = f"The feed at {urlsplit(url).hostname}"
    try:
        document, content_type = _fetch(url)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = "its address is not valid" if isinstance(error, http.client.InvalidURL) else error
        raise BroadsheetError(f"{name} cannot be fetched: {cause}") from None
    headers = {"content-type": content_type}
    if _expanded_size(document, headers) > limits.RSS_BYTES:
        raise BroadsheetError(f"{name} defines entities that would make it too large.")
    # Given text or bytes, feedparser would try them as an address or a file's name.
    parsed = feedparser.parse(io.BytesIO(document), response_headers=headers)
    if not parsed.get("version"):
        raise BroadsheetError(f"{name} is neither RSS nor Atom. Check --feed.")
    rows = [_row(entry, url) for entry in parsed.entries[: limits.ARTICLES_PER_REQUEST]]
    usable = [
        row
        for row in reversed(rows)
        if 0 < len(row["item"]) <= limits.ID_CHARACTERS
        and (row["title"] or row["abstract"] or row["body"])
    ]
    return parse_items(usable)


def _expanded_size(document: bytes, headers: dict[str, str]) -> int:
    """At most. feedparser drops nested entities, but expands one long one any number of times."""
    document = feedparser.encodings.convert_to_utf8(headers, document, {})
    _, _, entities = feedparser.sanitizer.replace_doctype(document)
    return max(map(len, entities.values()), default=0) * document.count(b"&")


class _SameHost(urllib.request.HTTPRedirectHandler):
    """The feed's owner must not be able to send the server to other hosts."""

    def redirect_request(self, request: urllib.request.Request, *rest: Any) -> Any:
        old, new = urlsplit(request.full_url), urlsplit(rest[-1])
        if new.netloc != old.netloc or new.scheme not in (old.scheme, "https"):
            raise OSError(f"it redirects to {new.scheme}://{new.netloc}. Give --feed that address.")
        return super().redirect_request(request, *rest)


def _fetch(url: str) -> tuple[bytes, str]:
    request = urllib.request.Request(url, headers={"User-Agent": "Broadsheet"})
    deadline, document = time.monotonic() + _SECONDS, bytearray()
    with urllib.request.build_opener(_SameHost).open(request, timeout=_SECONDS) as response:
        while part := response.read1(2**16):
            document += part
            if len(document) > limits.RSS_BYTES or time.monotonic() > deadline:
                raise OSError(f"it takes over {limits.RSS_BYTES // 2**20} MB or {_SECONDS} s.")
        return bytes(document), response.headers.get("content-type", "application/xml")


def _row(entry: Any, feed_url: str) -> dict[str, Any]:
    link = entry.get("link", "").strip()
    dates = [entry[key] for key in ("published_parsed", "updated_parsed") if dict.get(entry, key)]
    body = _text(next(iter(entry.get("content", ())), None))
    return {
        "item": entry.get("id", "").strip() or link,
        "title": _text(entry.get("title_detail")),
        "abstract": _text(entry.get("summary_detail")),
        "body": body,
        "category": next((tag["term"] for tag in entry.get("tags", ()) if tag.get("term")), None),
        "url": urljoin(feed_url, link) if link.startswith("/") else link,
        "published": min(max(calendar.timegm(dates[0]), 0), 10**10) if dates else None,
    }


def _text(detail: Any) -> str:
    if not detail:
        return ""
    if "html" not in detail["type"]:
        return " ".join(detail["value"].split())
    parser = _Words()
    parser.feed(detail["value"])
    parser.close()
    return " ".join("".join(parser.parts).split())


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_data(self, data: str) -> None:
        self.parts.append(data)

    def handle_starttag(self, tag: str, attrs: object = None) -> None:
        if tag in _BREAKING_TAGS:
            self.parts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag(tag)
