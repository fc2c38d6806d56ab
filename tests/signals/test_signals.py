import numpy as np
import pytest

import broadsheet as bs
from broadsheet.data.clock import DAY, END_OF_TIME, HOUR, MINUTE, NO_TIME
from broadsheet.data.impressions import Events
from broadsheet.models.blend.features import replay_signals
from broadsheet.models.examples import Protocol
from broadsheet.signals.activity import Activity
from broadsheet.signals.counter import SPANS, Counter
from broadsheet.signals.current import CurrentItems
from broadsheet.signals.oracle import plain_signals
from broadsheet.signals.reader import within_lists


@pytest.fixture(scope="module")
def log():
    return bs.simulate(users=12, items=80, impressions=150, days=1, candidates=6).log()


def signals_of(log, activity, delay=MINUTE):
    vectors = np.random.default_rng(0).normal(size=(len(log.catalog), 8)).astype(np.float32)
    examples = Protocol(delay).queries(log.impressions, activity)
    table = np.hstack(replay_signals(log.catalog, vectors, examples.batch)[0])
    return table[np.argsort(examples.source)], vectors


def absorbed(*impressions):
    activity = Activity()
    for part in impressions:
        activity.absorb(part, MINUTE)
    return activity


@pytest.mark.parametrize("delay", [0, MINUTE, 2 * HOUR])
def test_signals_equal_a_plain_loop(log, delay):
    table, vectors = signals_of(log, absorbed(log.impressions), delay)
    bounds = log.impressions.offsets
    for at, expected in plain_signals(log.catalog, log.impressions, vectors, delay):
        np.testing.assert_allclose(table[bounds[at] : bounds[at + 1]], expected, 1e-4, 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_bulk_equals_event_by_event_in_any_order_with_repeats(log, seed):
    views, (actions, _) = log.impressions.views(), log.impressions.actions()
    events = Events(
        *map(np.concatenate, zip(vars(views).values(), vars(actions).values(), strict=True))
    )
    random = np.random.default_rng(seed)
    order = random.permutation(
        np.append(np.arange(len(events)), random.integers(len(events), size=50))
    )
    live = Activity()
    for part in np.array_split(order, len(order) // (1, 5, 300)[seed]):
        live.observe(events[part])
    expected = signals_of(log, absorbed(log.impressions))[0]
    np.testing.assert_allclose(signals_of(log, live)[0], expected, 1e-4, 1e-4)


def test_overlapping_logs_count_once(log):
    rows = np.arange(len(log.impressions))
    pieces = absorbed(log.impressions[rows[60:]], log.impressions[rows[:100]], log.impressions)
    whole = absorbed(log.impressions)
    assert len(pieces) == len(whole)
    np.testing.assert_allclose(signals_of(log, pieces)[0], signals_of(log, whole)[0], 1e-4, 1e-4)


def test_a_counter_equals_its_definition_also_after_thinning():
    random = np.random.default_rng(0)
    keys, times = random.integers(5, size=400), random.integers(0, 48, 400) * HOUR
    counter = Counter()
    counter.add(keys[:300], times[:300])
    counter.thin(DAY)
    assert counter.timelines.length.sum() < 200
    counter.add(keys[300:], times[300:])
    for until in (DAY, 30 * HOUR, 3 * DAY):
        found = counter.levels(np.arange(7), until, until)
        for name, span in SPANS.items():
            weights = np.exp(-np.maximum(until - times, 0) / span) * (times < until)
            np.testing.assert_allclose(found[name], np.bincount(keys, weights, 7), 1e-4, 1e-6)


def test_negatives_are_current_unread_and_distinct():
    log = bs.simulate(users=30, items=400, impressions=600, kind="clicks", days=14).log()
    clicks, catalog = log.impressions, log.catalog
    current = CurrentItems(catalog, absorbed(clicks))
    drawn = current.sample(clicks.user, clicks.time, clicks.item, 5, seed=0)
    for user, time, row in zip(clicks.user[100:], clicks.time[100:], drawn[100:], strict=True):
        window = (clicks.time < time) & (clicks.time >= time - 2 * DAY)
        published = (catalog.published < time) & (catalog.published >= time - 2 * DAY)
        allowed = {*clicks.item[window], *np.flatnonzero(published)}
        allowed -= set(clicks.item[(clicks.user == user) & (clicks.time <= time)])
        assert len(set(row)) == 5
        assert set(row) <= allowed


def test_the_latest_vote_wins_and_the_newest_are_kept():
    actions = [(0, 2), (1, -1), (0, -1), (1, 2), (2, -1), (2, 1), *((n, 1) for n in range(3, 63))]
    item, action = np.array(actions).T
    zeros = np.zeros(len(item), np.int32)
    activity = Activity()
    activity.observe(
        Events(
            zeros,
            item.astype(np.int32),
            np.full(len(item), NO_TIME),
            action.astype(np.int8),
            np.full(len(item), np.nan, np.float32),
            zeros.astype(np.uint32),
        )
    )
    history = activity.history(zeros[:1], np.array([END_OF_TIME]))
    assert history.latest()[0][["item", "sign"]][:3].tolist() == [(0, -1), (1, 2), (2, -1)]
    assert history.padded(50).tolist() == [list(range(13, 63))]
    assert history.padded(100).tolist() == [[1, *range(3, 63)]]


def test_ranks_within_a_list_share_ties():
    values = np.array([[3], [1], [1], [7], [5]], np.float32)
    found = within_lists(values, np.array([0, 4, 5]))
    assert found.tolist() == [[0.625, 0], [0.25, -2], [0.25, -2], [0.875, 4], [0.5, 0]]
