"""Everything that readers have done, indexed by time.

Every read takes the moment up to which events count, so one structure serves training,
evaluation and live use, and events may arrive in any order.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from broadsheet.arrays import Array, grown, owners, spans
from broadsheet.data.clock import DAY, END_OF_TIME, NO_TIME, to_datetime
from broadsheet.data.history import History
from broadsheet.data.impressions import (
    CLICK,
    DISLIKE,
    ENTRY,
    SHOWN,
    Events,
    Impressions,
    Kind,
)
from broadsheet.signals import repeats
from broadsheet.signals.counter import Counter
from broadsheet.signals.exposures import Exposures
from broadsheet.signals.logged import AS_CHANCE, AS_VIEW, LoggedViews, ViewCounter
from broadsheet.signals.shown import ShownLists
from broadsheet.signals.timelines import Timelines

# Keys of the `site` counter.
VIEWS, CLICKS, LISTS = 0, 1, 2

_COUNTERS = ("views", "chances", "clicks", "site")
_DETAIL_KEPT = 14 * DAY


class Activity:
    """Per reader: `histories` and `exposures`. Per article: `views`, `chances`, `clicks`.

    A reader's key is their row plus one; key 0 holds nobody's events, only to spot repeats.
    A vote counts as a view, and a like as a click too, so that the click rate is the like rate.
    """

    def __init__(self) -> None:
        self.histories = Timelines(ENTRY)
        self.exposures = Exposures()
        self.logs: list[LoggedViews] = []
        self.views, self.clicks, self.site = ViewCounter(self.logs, AS_VIEW), Counter(), Counter()
        # A view in a list of n is 1/n of a chance: the clicks to expect if all were alike.
        self.chances = ViewCounter(self.logs, AS_CHANCE)
        # When each article first turned up in a supplied history.
        self._first_read = np.zeros(0, np.int64)
        self.clock = NO_TIME

    def __len__(self) -> int:
        """How many clicks, votes and views are held."""
        return int(self.histories.length.sum()) + len(self.exposures)

    @staticmethod
    def size_for(impressions: Impressions) -> Array:
        """About how many bytes it takes to absorb each impression, given the newer ones."""
        listed, (_, actors) = impressions.kind == Kind.LIST, impressions.acted()
        sizes = 4 * np.diff(impressions.offsets)
        sizes += 50 * (listed + np.bincount(actors, minlength=len(impressions)))
        start, stop = impressions.history_start, impressions.history_stop
        having = np.flatnonzero(stop > start)
        having = having[np.argsort(impressions.time[having], kind="stable")[::-1]]
        newest = having[np.unique(start[having], return_index=True)[1]]
        sizes[newest] += (stop - start)[newest] * ENTRY.itemsize
        return sizes

    def history(self, users: Array, until: Array) -> History:
        keys = np.where(users < 0, -1, users + 1)
        return History(self.histories.entries, *self.histories.before(keys, until))

    def shown(self, users: Array, until: Array) -> tuple[Array, Array]:
        """Each reader's slice of `exposures.lists.entries`."""
        return self.exposures.lists.before(np.where(users < 0, -1, users + 1), until)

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
        lists = ShownLists.of_log(impressions)
        lists = lists.only(~self.exposures.known(lists))
        if len(continued := np.unique(self.exposures.pieces(lists)[1])):
            self._add_views(lists[continued])
            lists = lists[np.delete(np.arange(len(lists)), continued)]
        self._add_log(lists)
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
            new &= ~self.exposures.known(ShownLists.of_views(views))
            views = views[new | (certain[order] & (views.impression == 0))]
            order = np.lexsort((views.impression, views.time, views.user))
            self._add_views(ShownLists.of_views(views[order]))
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
        self.exposures.lists.clear(user + 1)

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
            self.logs[:] = [log for log in self.logs if log.last >= before]
            self.exposures.drop(before)

    def dump(self) -> dict[str, Any]:
        return {
            **{name: part.dump() for name, part in self._parts().items()},
            "logs": [log.dump() for log in self.logs],
            "first_read": self._first_read,
            "clock": self.clock,
        }

    def restore(self, saved: dict[str, Any], items: int) -> None:
        for name, part in self._parts().items():
            part.restore(saved[name])
        self.logs[:] = map(LoggedViews.restore, saved["logs"])
        shown = (self.exposures.items, *(log.item for log in self.logs))
        for rows in (self.histories.entries["item"], *shown):
            if len(rows) and not 0 <= rows.min() <= rows.max() < items:
                raise ValueError("an event names an article outside the catalogue")
        for counter in (self.views, self.chances, self.clicks):
            if counter.timelines.length[items:].any():
                raise ValueError("a count names an article outside the catalogue")
        self._first_read, self.clock = saved["first_read"], int(saved["clock"])
        if self.clock != NO_TIME:
            to_datetime(self.clock)  # refuses what is no date

    def _parts(self) -> dict[str, Timelines | Exposures]:
        counters = {name: getattr(self, name).timelines for name in _COUNTERS}
        return {"histories": self.histories, "exposures": self.exposures, **counters}

    def _add_log(self, lists: ShownLists) -> None:
        """New lists, in time order."""
        if len(lists):
            for log in LoggedViews(lists.time, lists.offsets, lists.item).with_end_apart():
                self.logs.append(log)
                totals = log.totals()
                self.views.add_totals(*totals)
                self.chances.add_totals(*totals)
            self._add_exposures(lists, lists.time)

    def _add_views(self, lists: ShownLists) -> None:
        if not len(lists):
            return
        # A list that arrives in pieces takes chances back from the articles that came first.
        earlier, owner = self.exposures.pieces(lists)
        had, sizes = np.bincount(owner, minlength=len(lists)), lists.sizes
        self.chances.add(earlier, lists.time[owner], 1 / (had + sizes)[owner] - 1 / had[owner])
        times = np.repeat(lists.time, sizes)
        self.chances.add(lists.item, times, np.repeat(1 / (had + sizes), sizes))
        self.views.add(lists.item, times)
        self._add_exposures(lists, lists.time[had == 0])

    def _add_exposures(self, lists: ShownLists, begun: Array) -> None:
        self.exposures.add(lists)
        self._tally(VIEWS, lists.time, lists.sizes)
        self._tally(LISTS, begun)

    def _add_actions(self, actions: Events) -> None:
        self._add_entries(actions)
        for counter, key, counted in (
            (self.views, VIEWS, actions.action != CLICK),
            (self.clicks, CLICKS, actions.action != DISLIKE),
        ):
            counter.add(actions.item[counted], actions.time[counted])
            self._tally(key, actions.time[counted])

    def _add_entries(self, actions: Events) -> None:
        entries = np.zeros(len(actions), ENTRY)
        entries["time"], entries["dated"] = actions.time, actions.time != NO_TIME
        entries["item"], entries["rating"] = actions.item, actions.rating
        entries["sign"] = actions.action
        self.histories.add(actions.user + 1, entries)

    def _tally(self, key: int, times: Array, weights: Array | None = None) -> None:
        if len(times) > 1:
            # A busy site has many events in each of the seconds to which its log is rounded.
            times, instant = np.unique(times, return_inverse=True)
            weights = np.bincount(instant, weights)
        self.site.add(np.full(len(times), key, np.int32), times, 1 if weights is None else weights)
        self.clock = max(self.clock, int(times.max(initial=NO_TIME)))
