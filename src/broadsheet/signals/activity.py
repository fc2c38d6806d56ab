"""Everything that readers have done, indexed by time.

Every read takes the moment up to which events count, so one structure serves training,
evaluation and live use, and events may arrive in any order.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from broadsheet.arrays import Array, grown, owners, run_offsets, spans
from broadsheet.data.clock import DAY, END_OF_TIME, NO_TIME
from broadsheet.data.history import History
from broadsheet.data.impressions import (
    CLICK,
    DISLIKE,
    ENTRY,
    SHOWN,
    Events,
    Impressions,
)
from broadsheet.signals import repeats
from broadsheet.signals.counter import Counter
from broadsheet.signals.timelines import Timelines

EXPOSURE = np.dtype([("time", "i8"), ("item", "i4"), ("impression", "u4")])
# Keys of the `site` counter.
VIEWS, CLICKS, LISTS = 0, 1, 2

_COUNTERS = ("views", "chances", "clicks", "site")
_DETAIL_KEPT = 14 * DAY
_CANDIDATES_PER_PASS = 4_000_000


class Activity:
    """Per reader: `histories` and `exposures`. Per article: `views`, `chances`, `clicks`.

    A reader's key is their row plus one; key 0 holds nobody's events, only to spot repeats.
    A vote counts as a view, and a like as a click too, so that the click rate is the like rate.
    """

    def __init__(self) -> None:
        self.histories = Timelines(ENTRY)
        self.exposures = Timelines(EXPOSURE)
        self.views, self.clicks, self.site = Counter(), Counter(), Counter()
        # A view in a list of n is 1/n of a chance: the clicks to expect if all were alike.
        self.chances = Counter()
        # When each article first turned up in a supplied history.
        self._first_read = np.zeros(0, np.int64)
        self.clock = NO_TIME

    def __len__(self) -> int:
        """How many clicks, votes and views are held."""
        return int(self.histories.length.sum() + self.exposures.length.sum())

    def history(self, users: Array, until: Array) -> History:
        keys = np.where(users < 0, -1, users + 1)
        return History(self.histories.entries, *self.histories.before(keys, until))

    def shown(self, users: Array, until: Array) -> tuple[Array, Array]:
        """Each reader's slice of `exposures.entries`."""
        return self.exposures.before(np.where(users < 0, -1, users + 1), until)

    def first_read(self, items: int) -> Array:
        self._first_read = grown(self._first_read, items, END_OF_TIME)
        return self._first_read[:items]

    def touched_items(self, items: int) -> Array:
        """A mask of the articles that any event or history names."""
        return self.has_seen(np.arange(items))

    def has_seen(self, rows: Array) -> Array:
        read = self.first_read(int(rows.max(initial=0)) + 1)[rows] < END_OF_TIME
        return np.asarray(self.views.has_events(rows) | self.clicks.has_events(rows) | read)

    def active_readers(self, users: Array) -> Array:
        """A mask of the readers who have any event."""
        forever = np.full(len(users), END_OF_TIME)
        history, (low, high) = self.history(users, forever), self.shown(users, forever)
        return np.asarray((history.stop > history.start) | (high > low))

    def knows(self, impressions: Impressions) -> Array:
        """A mask of the impressions that hold a click or vote which is already here."""
        actions, owner = impressions.actions()
        known = np.zeros(len(impressions), bool)
        known[owner[repeats.known_actions(self.histories, actions.user + 1, actions)]] = True
        return known

    def absorb(self, impressions: Impressions, delay: int) -> None:
        """Take in a log. What is here already counts once."""
        self.absorb_histories(impressions, delay)
        # Passes in time order bound the memory, and mostly append. One instant is never split,
        # or its second half could be taken for a repeat of its first.
        order = np.argsort(impressions.time, kind="stable")
        times, sizes = impressions.time[order], np.cumsum(np.diff(impressions.offsets)[order])
        marks = np.arange(_CANDIDATES_PER_PASS, len(impressions.item), _CANDIDATES_PER_PASS)
        cuts = np.unique(np.searchsorted(times, times[np.searchsorted(sizes, marks)]))
        for part in np.split(order, cuts):
            views = impressions[part].views()
            self._add_views(views[~repeats.known_views(self.exposures, views.user + 1, views)])
        actions, _ = impressions.actions()
        known = repeats.known_actions(self.histories, actions.user + 1, actions)
        self._add_actions(actions[~known])

    def absorb_histories(self, impressions: Impressions, delay: int) -> None:
        """Take in the histories that came with a log, and none of its events."""
        having = np.flatnonzero((impressions.history_start >= 0) & (impressions.user >= 0))
        if not len(having):
            return
        having = having[np.lexsort((impressions.time[having], impressions.user[having]))]
        user, time = impressions.user[having], impressions.time[having]
        start, stop = impressions.history_start[having], impressions.history_stop[having]
        # A reader's next impression mostly has the same history, or a longer cut of it.
        continues = np.append(False, (user[1:] == user[:-1]) & (start[1:] == start[:-1]))
        start = np.where(continues, np.minimum(np.roll(stop, 1), stop), start)
        positions, offsets = spans(start, stop)
        entries, owner = impressions.supplied[positions], owners(offsets)
        # An undated entry is known from the impression that supplied it, and no earlier.
        known_from = np.maximum(time - delay - 1, NO_TIME)[owner]
        entries["time"] = np.where(entries["dated"], entries["time"], known_from)
        keys = user[owner] + 1
        new = ~repeats.known_reads(self.histories, keys, entries)
        self.histories.add(keys[new], entries[new])
        first_read = self.first_read(int(entries["item"].max(initial=0)) + 1)
        np.minimum.at(first_read, entries["item"], entries["time"])

    def observe(self, events: Events) -> None:
        """Take in live events. Those with no time happen now, and are never taken for repeats."""
        untimed = events.time == NO_TIME
        now = max(self.clock, int(events.time.max(initial=NO_TIME)))
        events = replace(events, time=np.where(untimed, now, events.time))
        certain = untimed | (events.user < 0)
        # A click that names an impression was shown in it, whether or not a row says so.
        implied = (events.action == CLICK) & (events.impression != 0)
        shown = events.action == SHOWN
        if shown.any() or implied.any():
            order = np.concatenate([np.flatnonzero(implied), np.flatnonzero(shown)])
            views = events[order]
            instant = np.where(views.impression == 0, views.time, 0)
            new = repeats.last_of_equals(views.user, views.item, views.impression, instant)
            new &= ~repeats.known_views(self.exposures, views.user + 1, views)
            views = views[new | (certain[order] & (views.impression == 0))]
            self._add_views(views[np.lexsort((views.impression, views.time, views.user))])
        if not shown.all():
            actions = events[~shown]
            new = repeats.last_of_equals(actions.user, actions.item, actions.action, actions.time)
            new &= ~repeats.known_actions(self.histories, actions.user + 1, actions)
            self._add_actions(actions[new | certain[~shown]])

    def extend_histories(self, events: Events) -> None:
        """Add clicks and votes to their readers' histories, and to no count."""
        actions = events[events.action != SHOWN]
        self._add_entries(
            actions[~repeats.known_actions(self.histories, actions.user + 1, actions)]
        )

    def forget(self, user: int) -> None:
        """Erase a reader. Their events stay in the articles' counts, which name nobody."""
        self.histories.clear(user + 1)
        self.exposures.clear(user + 1)

    def compact(self, most: int | None = None) -> None:
        """Drop exposures, and the detail of counts, older than two weeks or the newest `most`."""
        before = self.clock - _DETAIL_KEPT
        if most is not None:
            counted = (self.views.timelines.flat()[1], self.clicks.timelines.flat()[1])
            times = np.concatenate([entries["time"] for entries in counted])
            if len(times) > most:
                before = max(before, int(np.partition(times, -most)[-most]))
        if before > NO_TIME:
            for name in _COUNTERS:
                getattr(self, name).thin(before)
            self.exposures.keep(self.exposures.flat()[1]["time"] >= before)

    def dump(self) -> dict[str, Any]:
        lines = {name: timelines.dump() for name, timelines in self._timelines().items()}
        return {**lines, "first_read": self._first_read, "clock": self.clock}

    def restore(self, saved: dict[str, Any], items: int) -> None:
        for name, timelines in self._timelines().items():
            timelines.restore(saved[name])
        for timelines in (self.histories, self.exposures):
            if not ((timelines.entries["item"] >= 0) & (timelines.entries["item"] < items)).all():
                raise ValueError("an event names an article outside the catalogue")
        self._first_read, self.clock = saved["first_read"], saved["clock"]

    def _timelines(self) -> dict[str, Timelines]:
        counters = {name: getattr(self, name).timelines for name in _COUNTERS}
        return {"histories": self.histories, "exposures": self.exposures, **counters}

    def _add_views(self, views: Events) -> None:
        """The views of one list, which share a reader, a time and a tag, must stand together."""
        if not len(views):
            return
        lists = run_offsets(views.user, views.time, views.impression)
        heads, sizes = views[lists[:-1]], np.diff(lists)
        # A list that arrives in pieces takes chances back from the articles that came first.
        bounds = (self.exposures.before(heads.user + 1, heads.time + end)[1] for end in (0, 1))
        earlier, offsets = spans(*bounds)
        earlier, owner = self.exposures.entries[earlier], owners(offsets)
        same = earlier["impression"] == heads.impression[owner]
        earlier, owner = earlier[same], owner[same]
        had = np.bincount(owner, minlength=len(sizes))
        self.chances.add(
            earlier["item"], earlier["time"], 1 / (had + sizes)[owner] - 1 / had[owner]
        )
        self.chances.add(views.item, views.time, np.repeat(1 / (had + sizes), sizes))
        self.views.add(views.item, views.time)
        self.exposures.add(views.user + 1, _records(views, EXPOSURE))
        self._tally(VIEWS, heads.time, sizes)
        self._tally(LISTS, heads.time[had == 0])

    def _add_actions(self, actions: Events) -> None:
        self._add_entries(actions)
        for counter, key, counted in (
            (self.views, VIEWS, actions.action != CLICK),
            (self.clicks, CLICKS, actions.action != DISLIKE),
        ):
            counter.add(actions.item[counted], actions.time[counted])
            self._tally(key, actions.time[counted])

    def _add_entries(self, actions: Events) -> None:
        entries = _records(actions, ENTRY)
        entries["sign"], entries["dated"] = actions.action, actions.time != NO_TIME
        self.histories.add(actions.user + 1, entries)

    def _tally(self, key: int, times: Array, weights: Array | float = 1.0) -> None:
        self.site.add(np.full(len(times), key, np.int32), times, weights)
        self.clock = max(self.clock, int(times.max(initial=NO_TIME)))


def _records(events: Events, record: np.dtype[Any]) -> Array:
    records = np.zeros(len(events), record)
    for field in fields(events):
        if field.name in (record.names or ()):
            records[field.name] = getattr(events, field.name)
    return records
