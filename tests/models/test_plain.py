import broadsheet as bs
from broadsheet.conformance import Conformance


class TestRandom(Conformance):
    model = "random"
    least_auc = dict.fromkeys(Conformance.least_auc, 0.45)
    reads_text = reads_history = False


class TestPopular(Conformance):
    model = "popular"
    least_auc = {"impressions": 0.55, "clicks": 0.55, "votes": 0.5}
    reads_text = reads_history = False


class TestRecent(Conformance):
    model = "recent"
    least_auc = {"impressions": 0.52, "clicks": 0.52, "votes": 0.5}
    reads_text = reads_history = False


class TestSimilarText(Conformance):
    model = "similar-text"


def test_popular_keeps_its_order_after_a_long_silence():
    items = [{"item": name, "title": name} for name in "abc"]
    events = [
        {"user": f"u{at}", "item": item, "time": f"2025-01-01T10:00:0{at}"}
        for at, item in enumerate("bbbbcc")
    ]
    rec = bs.train(bs.Log(items=items, events=events), "popular", span="2m")
    ranked = rec.rank(["a", "c", "b"], time="2025-01-04")
    assert ranked["item"].to_list() == ["b", "c", "a"]
