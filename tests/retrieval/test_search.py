import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_vectors import simulated_vectors

from broadsheet.arrays import offsets_of
from broadsheet.data.catalog import Catalog
from broadsheet.retrieval.eligibility import Barred, without_copies
from broadsheet.retrieval.exact import best_products
from broadsheet.retrieval.index import Index
from broadsheet.retrieval.linking import links_of
from broadsheet.retrieval.lists import Lists


def catalog_of(titles):
    catalog = Catalog()
    catalog.upsert(pl.DataFrame({"item": map(str, range(len(titles))), "title": titles}))
    return catalog


def lists_of(lists):
    return Lists.of(np.concatenate(lists), offsets_of(np.array([len(one) for one in lists])))


def split(lists):
    return [part.tolist() for part in np.split(lists.rows, lists.offsets[1:-1])]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 17, 700]),
    st.sampled_from([1, 8, 29, 200]),
    st.sampled_from([1, 5, 13, 50]),
    st.integers(1, 40),
)
def test_exact_search_equals_a_full_sort(seed, size, width, queries, count):
    random = np.random.default_rng(seed)
    # Small whole numbers: no rounding, and many ties.
    vectors, targets = (random.integers(-2, 3, (n, width)).astype("f4") for n in (size, queries))
    titles = [f"story {n}" if n else "" for n in random.integers(0, size // 2 + 2, size)]
    stories = [title or row for row, title in enumerate(titles)]
    catalog, rows = catalog_of(titles), np.flatnonzero(random.random(size) < 0.8).astype("i4")
    read = [random.integers(0, size, random.integers(0, 60)) for _ in targets]
    found = best_products(vectors, rows, targets, count, Barred.of(catalog, lists_of(read)))
    products, distinct = targets @ vectors.T, split(without_copies(catalog, found))
    assert np.array_equal(found.scores, products[found.owner, found.rows])
    for query, got in enumerate(split(found)):
        told = {stories[row] for row in read[query]}
        best = sorted((products[query, row], row) for row in rows if stories[row] not in told)
        assert got == [row for _, row in best[::-1][:count]]
        assert distinct[query] == sorted({stories[r]: r for r in got[::-1]}.values(), key=got.index)


def test_a_target_gets_the_same_bits_alone_as_among_others():
    vectors = np.random.default_rng(0).normal(1, 1e-6, (3000, 24)).astype("f4")
    catalog, rows = catalog_of([""] * 3000), np.arange(3000, dtype="i4")

    def search(targets):
        barred = Barred.of(catalog, lists_of([rows[:0]] * len(targets)))
        return best_products(vectors, rows, targets, 20, barred)

    together, alone = search(vectors[:50]), Lists.stacked([search(v[None]) for v in vectors[:50]])
    assert np.array_equal(together.rows, alone.rows)
    assert np.array_equal(together.scores, alone.scores)


@pytest.fixture(scope="module")
def linked():
    vectors = simulated_vectors(4000)
    vectors[7] = 0
    return vectors, links_of(vectors)


def test_links_join_near_articles_and_skip_empty_ones(linked):
    vectors, links = linked
    assert (links[7] == -1).all()
    assert 7 not in links
    nearest = np.argsort(vectors[8:208] @ vectors.T)[:, -2]
    assert (links[8:208] == nearest[:, None]).any(axis=1).mean() > 0.9


@pytest.mark.parametrize("share", [1, 0.6, 0.02])
def test_the_index_finds_the_nearest_of_the_eligible(linked, share, monkeypatch):
    vectors, links = linked
    rows = np.flatnonzero(np.random.default_rng(0).random(4000) < share).astype("i4")
    barred = Barred.of(catalog_of([""] * 4000), lists_of([[row] for row in range(10, 40)]))
    if share > 0.5:  # so that it is the walk that answers
        monkeypatch.setattr("broadsheet.retrieval.index.best_products", None)
        monkeypatch.setattr("broadsheet.retrieval.index._ROWS_PER_VISIT", 0.1)
    found = split(Index(links).search(vectors, rows, vectors[10:40], 40, barred))
    hits = []
    for row, got in enumerate(found, 10):
        others = rows[rows != row]
        assert len(set(got)) == 40
        assert set(got) <= set(others)
        hits += np.isin(others[np.argsort(vectors[others] @ vectors[row])[-10:]], got).tolist()
    assert np.mean(hits) > 0.95


@pytest.mark.parametrize(
    "spoil",
    [
        lambda links: links + 1,
        lambda links: links - 1,
        lambda links: links.astype("f4"),
        lambda links: links[0],
        lambda links: np.vstack([links, links]),
    ],
)
def test_links_that_lead_outside_the_catalogue_are_refused(linked, spoil):
    with pytest.raises(ValueError, match="index"):
        Index.restore(Index(spoil(linked[1])).dump(), 4000)
