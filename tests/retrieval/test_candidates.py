import numpy as np

import broadsheet as bs
from broadsheet.retrieval.candidates import CANDIDATES, Retriever


def test_retrieval_holds_the_trending_the_fresh_and_each_interest():
    rec = bs.train(bs.simulate(50, 7000, 500, days=3).log(), "similar-text", encoder="words")
    catalog, matrix = rec.catalog, rec.model.context.text.matrix
    rec.observe([{"user": f"new{number}", "item": catalog.ids.names[5]} for number in range(30)])
    interests = [100, int((matrix @ matrix[100]).argmin())]
    query, _ = rec.answers.query(history=[catalog.ids.names[row] for row in interests])
    eligible = np.setdiff1d(np.arange(len(catalog)), interests)
    now = rec.activity.clock
    retriever = Retriever(rec.model.context.nearest, rec.activity, eligible, now, now + 1)
    found = retriever.retrieve(query.history, rec.answers.read_by(query)).rows
    assert 400 < len(set(found)) == len(found) <= CANDIDATES
    assert set(found) <= set(eligible)
    assert {5, catalog.published.argmax()} <= set(found)
    for row in interests:
        nearest = eligible[np.argsort(matrix[eligible] @ matrix[row])[-20:]]
        assert np.isin(nearest, found).mean() >= 0.9
