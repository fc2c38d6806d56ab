"""Making queries look as they would with stale or missing signals."""

from dataclasses import replace

import numpy as np

from broadsheet.arrays import Array
from broadsheet.data.clock import DAY, END_OF_TIME, MINUTE, NO_TIME
from broadsheet.data.history import History
from broadsheet.models.batch import Batch

_LONGEST = 4 * DAY


def aged(batch: Batch, random: np.random.Generator) -> Batch:
    """Each query's clicks stop at a random earlier moment, and for half of them the views too.

    That is how a file without labels looks, and a quiet night or a site that sends no events.
    """
    size, timed = len(batch), batch.views_until != END_OF_TIME
    age = np.where(
        random.random(size) < 0.7,
        random.uniform(0, _LONGEST, size),
        np.exp(random.uniform(np.log(5 * MINUTE), np.log(_LONGEST), size)),
    )
    cut = np.where(random.random(size) < 0.1, NO_TIME, batch.time - age.astype(np.int64))
    cut = np.where(timed, cut, END_OF_TIME)
    views_too = random.random(size) < 0.5
    return _stopped(batch, np.where(views_too, cut, END_OF_TIME), cut)


def _stopped(batch: Batch, views_until: Array, clicks_until: Array) -> Batch:
    history, clicks_until = batch.history, np.minimum(batch.clicks_until, clicks_until)
    # A history that came with the data is there whether or not events are, and withholding the
    # counters leaves the history alone.
    stop = history.stop
    if history.entries is batch.activity.histories.entries:
        positions = np.arange(1, len(history.entries) + 1)
        supplied = np.append(0, np.maximum.accumulate(positions * ~history.entries["dated"]))
        earlier = batch.activity.history(batch.user, clicks_until).stop
        stop = np.where(clicks_until == NO_TIME, stop, np.maximum(earlier, supplied[stop]))
    return replace(
        batch,
        history=History(history.entries, history.start, np.clip(stop, history.start, history.stop)),
        views_until=np.minimum(batch.views_until, views_until),
        clicks_until=clicks_until,
    )
