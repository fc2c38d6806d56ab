import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broadsheet.errors import BroadsheetError
from broadsheet.text.counts import WordCounter
from broadsheet.text.words import split_words


def bags(counter, counts):
    return [{counter.words[w]: n for w, n in enumerate(row) if n} for row in counts.toarray()]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("abC, -中国", max_size=30), max_size=6))
def test_counts_equal_a_plain_counter(texts):
    counter = WordCounter(min_documents=1, common_share=1)
    expected = [Counter(split_words(text)) for text in texts]
    assert bags(counter, counter.fit_transform(texts)) == expected
    assert bags(counter, counter.transform(texts)) == expected


def test_unseen_words_are_ignored_and_counted():
    counter = WordCounter().fit(["red bus", "red bus stop"])
    counts = counter.transform(["Red zebra, zebra 42", None, float("nan")])
    assert bags(counter, counts) == [{"red": 1}, {}, {}]
    assert counter.unseen == 2


def test_a_stem_is_shown_as_its_most_frequent_spelling_and_survives_saving():
    counter = WordCounter(stem="english", stop_words=["The"], min_documents=1)
    counter.fit(["the cities the cities", "the city"])
    loaded = WordCounter.from_json(json.loads(json.dumps(counter.to_json())))
    assert bags(loaded, loaded.transform(["The city's cities"])) == [{"cities": 2}]


def test_only_outstandingly_common_words_are_dropped():
    texts = [f"the w{row % 40} the w{(row + 1) % 40}" for row in range(80)]
    assert set(WordCounter().fit(texts).words) == {f"w{row}" for row in range(40)}
    assert "the" in WordCounter(common_share=1).fit(texts).words


def test_rare_words_go_unless_nothing_would_be_left():
    assert WordCounter().fit(["a b", "a c"]).words == ["a"]
    assert WordCounter().fit(["a b"]).words == ["a", "b"]
    assert WordCounter(min_documents=1, max_words=1).fit(["a a a b", "b c"]).words == ["b"]


@pytest.mark.parametrize("stem", [None, "da"])
@pytest.mark.parametrize("texts", [[], [""], [None, "?!"]])
def test_a_corpus_without_words(texts, stem):
    counter = WordCounter(stem=stem)
    assert counter.fit_transform(texts).shape == (len(texts), 0)
    assert counter.transform(["new"]).shape == (1, 0)


def test_mistakes_are_named():
    with pytest.raises(BroadsheetError, match="danish"):
        WordCounter(stem="klingon")
    with pytest.raises(BroadsheetError, match="list of texts"):
        WordCounter().fit("one text")
    with pytest.raises(BroadsheetError, match="Text 1"):
        WordCounter().fit(["a", 7])
