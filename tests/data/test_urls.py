import polars as pl
import pytest

from broadsheet.data.catalog import Catalog
from broadsheet.data.log import Log
from broadsheet.data.rows import parse_items
from broadsheet.data.urls import aliases, resolve_urls

URLS = {
    "a": "https://x.example/story/",
    "b": "https://x.example/p?id=2",
    "c": "http://y.example/p?id=2",
}


def resolved(name, catalog):
    return resolve_urls(pl.DataFrame({"item": [name]}), catalog)["item"][0]


@pytest.fixture
def catalog():
    return Log([{"item": item, "title": item, "url": url} for item, url in URLS.items()]).catalog


@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("http://x.example/story", "a"),
        ("https://WWW.x.example/story/?utm_source=mail&fbclid=1#top", "a"),
        ("x.example/story", "a"),
        ("/story", "a"),
        ("https://x.example/p?gclid=9&id=2", "b"),
        ("https://x.example/p?id=3", None),
        ("https://z.example/story", None),
        ("/p?id=2", None),
        ("http://[broken", None),
    ],
)
def test_urls_find_their_article(catalog, name, item):
    assert resolved(name, catalog) == (item or name)


def test_an_article_added_later_is_found(catalog):
    assert resolved("x.example/new", catalog) == "x.example/new"
    catalog.upsert(parse_items([{"item": "d", "title": "d", "url": "https://x.example/new"}]))
    assert resolved("x.example/new", catalog) == "d"


def test_urls_follow_the_catalogue_as_it_changes():
    def put(item, url):
        catalog.upsert(pl.DataFrame({"item": [item], "url": [url]}))
        return aliases(["x.example/1", "x.example/2", "/1"], catalog)

    catalog = Catalog()
    assert put("a", "x.example/1") == {"x.example/1": "a", "/1": "a"}
    assert put("b", "y.example/1") == {"x.example/1": "a"}
    assert put("a", "x.example/2") == {"x.example/2": "a", "/1": "b"}
