"""Matching events to items when they name them in another way."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from broadsheet.data.catalog import Article, Catalog

_TRACKING = re.compile(
    r"(utm|mc|pk|mtm|hsa|at|ns|wt)[_.].*|.*clid|[gw]braid|igshid|mkt_tok|_ga|_gl|_hs(enc|mi)"
    r"|ref|ref_src|referrer|cmp|cmpid|ocid|smid|xtor|ito",
    re.IGNORECASE,
)
_AMBIGUOUS = -1


def canonical_url(url: str) -> str:
    """Without scheme, www, fragment, tracking parameters and trailing slash."""
    try:
        parts = urlsplit(url if re.match(r"(?i)[a-z][a-z0-9+.-]*://|/", url) else f"//{url}")
        pairs = parse_qsl(parts.query, keep_blank_values=True)
    except ValueError:
        return url
    host = re.sub(r"^www\.|:(80|443)$", "", parts.netloc.lower())
    query = urlencode(sorted(pair for pair in pairs if not _TRACKING.fullmatch(pair[0])))
    return host + unquote(parts.path).rstrip("/") + (f"?{query}" if query else "")


class _Pages:
    """The catalogue's rows by URL, kept up to date without parsing any URL twice."""

    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self._revision = -1
        self._articles: list[Article] = []
        self._listed = np.zeros(0, bool)
        self._canonical: dict[str, str] = {}

    def refresh(self, catalog: Catalog) -> None:
        if self._revision == catalog.revision:
            return
        first, parsed = len(self._articles), self._canonical
        if (
            catalog.articles[:first] != self._articles
            or (catalog.listed[:first] != self._listed).any()
        ):
            first, self.rows, self._canonical = 0, {}, {}
        for row in (np.flatnonzero(catalog.listed[first:]) + first).tolist():
            name = catalog.ids.names[row]
            if url := catalog.articles[row].url or ("://" in name and name):
                page = self._canonical[url] = parsed.get(url) or canonical_url(url)
                self.rows[page] = row
                # Analytics tools often keep only the path, which will do if one article has it.
                if (slash := page.find("/")) > 0:
                    self.rows[page[slash:]] = _AMBIGUOUS if page[slash:] in self.rows else row
        self._articles, self._listed = list(catalog.articles), catalog.listed.copy()
        self._revision = catalog.revision


_pages: WeakKeyDictionary[Catalog, _Pages] = WeakKeyDictionary()


def aliases(names: Iterable[str], *catalogs: Catalog) -> dict[str, str]:
    """The listed article behind each name that is its URL, or its number with or without .0.

    Of several catalogues that have the URL, the first decides.
    """

    def is_listed(name: str) -> bool:
        return any(name in one.ids and one.listed[one.ids.row(name)] for one in catalogs)

    found = {}
    for name in names:
        if is_listed(name):
            continue
        if number := re.fullmatch(r"(\d+)(\.0)?", name):
            if is_listed(other := number[1] if number[2] else f"{name}.0"):
                found[name] = other
        elif "/" in name or "." in name:
            page = canonical_url(name)
            for catalog in catalogs:
                pages = _pages.setdefault(catalog, _Pages())
                pages.refresh(catalog)
                if page in pages.rows:
                    if pages.rows[page] != _AMBIGUOUS:
                        found[name] = catalog.ids.names[pages.rows[page]]
                    break
    return found


def resolve_urls(events: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """The events, with each `item` that is the URL of an article replaced by the article's id."""
    names = events["item"].unique() if len(events) > 1 else events["item"]
    found = aliases(names.to_list(), catalog)
    return events.with_columns(events["item"].replace(found)) if found else events
