"""Keeping a feed's pages apart while its scores move."""

import threading
from collections import OrderedDict

from broadsheet.data.store.records import Feed

_ARTICLES_REMEMBERED = 100_000


class Pages:
    """What the newest feeds showed. Serving a page is itself an event, so the order shifts."""

    def __init__(self) -> None:
        self._shown: OrderedDict[tuple[int, int], list[str]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def remember(self, feed: Feed) -> None:
        with self._lock:
            if (old := self._shown.pop((feed.query, feed.page), None)) is not None:
                self._size -= len(old) + 1
            self._shown[feed.query, feed.page] = feed.shown
            self._size += len(feed.shown) + 1
            while self._size > _ARTICLES_REMEMBERED:
                self._size -= len(self._shown.popitem(last=False)[1]) + 1

    def before(self, query: int, page: int) -> list[str] | None:
        """The articles of all earlier pages, if each of those is known."""
        with self._lock:
            pages = [self._shown.get((query, earlier)) for earlier in range(1, page)]
        return None if None in pages else [item for shown in pages for item in shown or ()]
