"""English function words. In a small corpus their counts do not set them apart from subjects."""

from collections.abc import Sequence

from broadsheet.text.words import split_words

_ENGLISH = """
    a about above after again against all also am an and any are aren't as at be because been
    before being below between both but by can can't cannot could couldn't did didn't do does
    doesn't doing don't down during each either even ever every few for from had has hasn't have
    haven't having he he's her here hers herself him himself his how however i i'd i'll i'm i've
    if in into is isn't it it's its itself just many me might more most much must my myself
    neither no nor not of off on once only onto or other others our ours ourselves out over own
    rather same shall she she's should shouldn't since so some such than that that's the their
    theirs them themselves then there there's these they they're this those though through to too
    under until up upon very was wasn't we we're we've were weren't what when where whether which
    while who whom whose why will with within without won't would wouldn't yet you you're your
"""
# They are about 40% of English prose. Danish and Dutch share a few, which reach about 10%.
_SHARE_IN_ENGLISH = 0.2


def function_words(texts: Sequence[str]) -> set[str]:
    """The words to keep out of topics: none, unless the texts are in English.

    >>> "but" in function_words(["It is not a goal, but it counts"])
    True
    >>> function_words(["Un but refusé au dernier moment"])
    set()
    """
    english = set(_ENGLISH.split())
    words = [word for text in texts[:: len(texts) // 200 + 1] for word in split_words(text[:2000])]
    share = sum(word in english for word in words) / max(len(words), 1)
    return english if share >= _SHARE_IN_ENGLISH else set()
