import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from icu4py.breakers import WordBreaker

from broadsheet.text.words import split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t STOP, U.S. co-op 3.5%!", ["don't", "stop", "u.s", "co", "op", "3.5"]),
        ("Straße GRÜNE gru\u0308ne", ["strasse", "grüne", "grüne"]),
        ("Новости ДНЯ", ["новости", "дня"]),
        ("हिन्दी समाचार।", ["हिन्दी", "समाचार"]),
        ("ภาษาไทยทำงาน", ["ภาษา", "ไทย", "ทำงาน"]),
        ("中国经济发展", ["中国", "经济", "发展"]),
        ("news\u00adpaper ﬁnal ＡＢＣ _Heat_", ["newspaper", "final", "abc", "heat"]),
        ("half\ud83dpair", ["half", "pair"]),
        (" \n— 🙂 ...", []),
    ],
)
def test_words_in_any_script(text, words):
    assert split_words(text) == words


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("abXY09 .,'-:\nøЖ", max_size=60))
def test_equals_icu_on_the_whole_text(text):
    whole = [piece.casefold() for piece in WordBreaker(text, "") if re.search(r"\w", piece)]
    assert split_words(text) == whole
