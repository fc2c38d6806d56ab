"""Text to words, in any script."""

import re
import unicodedata
from functools import lru_cache

from icu4py.breakers import WordBreaker
from icu4py.locale import Locale

# The root rules pick a dictionary by script, so Thai and Chinese need no language setting.
_ROOT = Locale("")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
# Soft hyphens, word joiners and direction marks do not change a word; nor does the apostrophe's
# shape. Half a surrogate pair is no character at all, and ICU refuses it.
_SAME_WORD = {
    **dict.fromkeys([0xAD, 0x200E, 0x200F, 0x2060, 0xFEFF]),
    **dict.fromkeys(range(0xD800, 0xE000), " "),
    0x2019: "'",
}
_LONGEST_CACHED_CHUNK = 40


def split_words(text: str) -> list[str]:
    """The case-folded words and numbers of a text, by Unicode's word-break rules.

    >>> split_words("Don't panic: the STRASSE is open 24/7.")
    ["don't", 'panic', 'the', 'strasse', 'is', 'open', '24', '7']
    """
    return [word for chunk in text.split() for word in chunk_words(chunk)]


def chunk_words(chunk: str) -> tuple[str, ...]:
    """The words of a run of characters that holds no white space."""
    if chunk.isascii() and chunk.isalnum():
        return (chunk.lower(),)
    return _cached_break(chunk) if len(chunk) <= _LONGEST_CACHED_CHUNK else _break(chunk)


def _break(chunk: str) -> tuple[str, ...]:
    # Break before normalising: NFKC splits a Thai vowel that ICU's dictionary expects whole.
    pieces = WordBreaker(unicodedata.normalize("NFC", chunk.translate(_SAME_WORD)), _ROOT)
    return tuple(_fold(piece.strip("_")) for piece in pieces if _LETTER_OR_DIGIT.search(piece))


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    # Thai and Lao keep their one-character "am", which has no case and which NFKC takes apart.
    if "\u0e33" in word or "\u0eb3" in word:
        return word
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())


_cached_break = lru_cache(maxsize=1 << 16)(_break)
