import sys

import numpy as np
import pytest

import broadsheet as bs
from broadsheet.retrieval import index

ANY_AGE = {"max_age": "none"}


@pytest.fixture(scope="module")
def with_index(trained):
    rec = trained.copy()
    rec.build_index()
    return rec


@pytest.fixture
def indexed(with_index, monkeypatch):
    """As if the catalogue were large enough for a walk to win."""
    monkeypatch.setattr(index, "_ROWS_PER_VISIT", 0.01)
    walks, walk = [], index._walk
    monkeypatch.setattr(index, "_walk", lambda *given: walks.append(1) or walk(*given))
    yield with_index.copy()
    assert walks


def ids(frame):
    return frame["item"].to_list()


def test_it_agrees_with_exact_search_under_filters(indexed, rec):
    category = rec.catalog.categories.names[0]
    for rules in ({}, ANY_AGE, {"exclude_categories": [category]}, {"page": 2}):
        assert indexed.similar("n900", **rules).equals(rec.similar("n900", **rules))
    assert len(set(ids(indexed.recommend(user="u1"))) & set(ids(rec.recommend(user="u1")))) >= 9
    whole = ids(indexed.similar("n900", k=5000, **ANY_AGE))
    assert len(whole) == len(set(whole)) == len(rec.similar("n900", k=5000, **ANY_AGE))


def test_changes_count_at_once_and_are_saved(indexed, tmp_path):
    article = indexed.catalog.articles[indexed.catalog.ids.row("n900")]
    hidden, removed, *others = ids(indexed.similar("n900", k=5000, **ANY_AGE))
    indexed.hide([hidden])
    indexed.remove_items([removed])
    twin = {"abstract": article.abstract, "body": article.body, "category": article.category}
    indexed.add_items(
        [
            {"item": item, "title": article.title + mark, **twin}
            for item, mark in (("added", "!"), (others[-1], "?"))
        ]
    )
    indexed.save(tmp_path / "model")
    for rec in indexed, bs.load(tmp_path / "model"):
        assert rec.model.context.nearest.index.changed.size == 2
        found = ids(rec.similar("n900", k=5, **ANY_AGE))
        assert set(found[:2]) == {"added", others[-1]}
        assert found[2:] == others[:3]


def test_a_model_with_an_index_needs_no_usearch(with_index, monkeypatch, tmp_path):
    with_index.save(tmp_path / "model")
    monkeypatch.setitem(sys.modules, "usearch.index", None)
    rec = bs.load(tmp_path / "model")
    links = with_index.model.context.nearest.index.links
    assert np.array_equal(rec.model.context.nearest.index.links, links)
    with pytest.raises(bs.BroadsheetError, match="`index` extra"):
        rec.build_index()
