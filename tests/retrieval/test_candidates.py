import numpy as np

import broadsheet as bs
from broadsheet.retrieval.candidates import CANDIDATES


def test_retrieval_holds_the_trending_the_fresh_and_each_interest():
    rec = bs.train(bs.simulate(50, 7000, 500, days=3).log(), "similar-text", encoder="words")
    catalog, matrix = rec.catalog, rec.model.context.text.matrix
    rec.observe([{"user": f"new{number}", "item": catalog.ids.names[5]} for number in range(30)])
    interests = [100, int((matrix @ matrix[100]).argmin())]
    query, _ = rec.answers.query(history=[catalog.ids.names[row] for row in interests])
    eligible = np.setdiff1d(np.arange(len(catalog)), interests)
    found = rec.model.retrieve(query, eligible)
    assert 400 < len(set(found)) == len(found) <= CANDIDATES
    assert set(found) <= set(eligible)
    assert {5, catalog.published.argmax()} <= set(found)
    for row in interests:
        nearest = eligible[np.argsort(matrix[eligible] @ matrix[row])[-20:]]
        assert np.isin(nearest, found).mean() >= 0.9
