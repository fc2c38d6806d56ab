"""Keeping a feed's pages apart while its scores move."""

import threading
from collections import OrderedDict

from broadsheet.data.store.records import Feed

_ARTICLES_REMEMBERED = 100_000


class Pages:
    """What the newest feeds showed. Serving a page is itself an event, so the order shifts."""

    def __init__(self) -> None:
        self._feeds: OrderedDict[tuple[int, int], Feed] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def remember(self, feed: Feed) -> None:
        """A feed that comes back from the store may have been served again since."""
        key = feed.query, feed.page
        with self._lock:
            if (old := self._feeds.get(key)) is not None:
                if old.time >= feed.time:
                    return
                self._size -= len(self._feeds.pop(key).shown) + 1
            self._feeds[key] = feed._replace(user=None)  # so that an erasure leaves nothing here
            self._size += len(feed.shown) + 1
            while self._size > _ARTICLES_REMEMBERED:
                self._size -= len(self._feeds.popitem(last=False)[1].shown) + 1

    def before(self, query: int, page: int) -> list[str] | None:
        """The articles of all earlier pages, if each of those is known."""
        with self._lock:
            pages = [self._feeds.get((query, earlier)) for earlier in range(1, page)]
        return None if None in pages else [item for one in pages if one for item in one.shown]
