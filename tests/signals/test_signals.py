import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

import broadsheet as bs
from broadsheet.data.clock import DAY, END_OF_TIME, HOUR, MINUTE, NO_TIME
from broadsheet.data.history import History
from broadsheet.data.impressions import Events, clicked_entries, impression_tags
from broadsheet.models.blend.features import replay_signals
from broadsheet.models.examples import Protocol
from broadsheet.signals import logged
from broadsheet.signals.activity import Activity
from broadsheet.signals.counter import SPANS, Counter
from broadsheet.signals.current import CurrentItems
from broadsheet.signals.oracle import plain_signals
from broadsheet.signals.reader import within_lists
from broadsheet.signals.shown import ShownLists


@pytest.fixture(scope="module")
def log():
    return bs.simulate(users=12, items=80, impressions=150, days=1, candidates=6).log()


def signals_of(log, activity, delay=MINUTE):
    vectors = np.random.default_rng(0).normal(size=(len(log.catalog), 8)).astype(np.float32)
    examples = Protocol(delay).queries(log.impressions, activity)
    table = np.hstack(replay_signals(log.catalog, vectors, examples.batch)[0])
    return table[np.argsort(examples.source)], vectors


def views_of(lists):
    """One `SHOWN` event for each candidate."""
    user, time, tag = (
        np.repeat(column, np.diff(lists.offsets))
        for column in (lists.user, lists.time, impression_tags(lists.id))
    )
    shown, unrated = np.zeros(len(user), np.int8), np.full(len(user), np.nan, np.float32)
    return Events(user, lists.item, time, shown, unrated, tag)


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
    views, (actions, _) = views_of(log.impressions), log.impressions.actions()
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


def counts_of(activity, keys, until, now):
    return [counter.read(keys, until, now) for counter in (activity.views, activity.chances)]


@pytest.mark.parametrize("seed", range(4))
def test_logs_count_as_their_definition_at_any_moment(seed, monkeypatch):
    """Three logs that interleave in time, one of them saved and restored, and live views."""
    monkeypatch.setattr(logged, "_VIEWS_OF_A_LARGE_LOG", (1, 10**6)[seed % 2])
    log = bs.simulate(users=20, items=30, impressions=400, days=3, candidates=5, seed=seed).log()
    random, shown = np.random.default_rng(seed), log.impressions
    piece = random.integers(4, size=len(shown))
    activity = Activity()
    activity.restore(absorbed(shown[piece == 0]).dump(), len(log.catalog))
    activity.observe(views_of(shown[piece == 1]))
    activity.absorb(shown[piece == 2], MINUTE)
    activity = copy.deepcopy(activity)
    activity.absorb(shown[piece == 3], MINUTE)
    keys = random.integers(len(log.catalog) + 2, size=500)
    until = random.choice(np.append(shown.time, END_OF_TIME), 500) + random.integers(2, size=500)
    now = np.minimum(until, shown.time.max()) + random.choice([-DAY, 0, HOUR], 500)
    views, sizes = views_of(shown), np.diff(shown.offsets)
    counted = (views.item == keys[:, None]) & (views.time < until[:, None])
    last = np.where(counted, views.time, NO_TIME).max(axis=1)
    age = np.maximum(np.maximum(now, last)[:, None] - views.time, 0)
    readings = counts_of(activity, keys, until, now)
    for reading, weights in zip(readings, (1, np.repeat(1 / sizes, sizes)), strict=True):
        expected = [(counted * weights * np.exp(-age / span)).sum(1) for span in SPANS.values()]
        np.testing.assert_allclose(reading.levels.T, expected, 1e-4, 1e-6)
        assert (reading.last == last).all()


def test_compacting_a_log_away_keeps_later_counts(log):
    activity, keys = absorbed(log.impressions), np.arange(len(log.catalog))
    late = views_of(log.impressions[:1])
    activity.observe(replace(late, time=late.time + 20 * DAY))
    after = np.full(len(keys), activity.clock + 1)
    before = counts_of(activity, keys, after, after)
    activity.compact()
    assert not activity.logs
    assert len(activity.exposures) == len(activity.exposures.items) == len(late)
    for old, new in zip(before, counts_of(activity, keys, after, after), strict=True):
        np.testing.assert_allclose(new.levels, old.levels, 1e-6)


def test_a_copy_and_its_original_take_views_apart(log):
    first, second, third = (views_of(log.impressions[at : at + 1]) for at in range(3))
    original = absorbed(log.impressions[10:])
    original.observe(first)  # which leaves spare room behind the shared articles
    twin = copy.deepcopy(original)
    twin.observe(second)
    original.observe(third)
    for activity, own, other in ((twin, second, third), (original, third, second)):
        assert activity.exposures.known(ShownLists.of_views(own)).all()
        assert not activity.exposures.known(ShownLists.of_views(other)).any()


def test_a_forgotten_readers_lists_are_not_saved(log):
    activity, user = absorbed(log.impressions), log.impressions.user[0]
    activity.forget(user)
    others = log.impressions[log.impressions.user != user]
    assert sorted(activity.dump()["exposures"]["items"]) == sorted(others.item)


def test_a_view_of_a_log_is_stored_in_a_few_bytes():
    shown = bs.simulate(users=50, items=200, impressions=2000, candidates=40).log().impressions
    activity, empty = absorbed(shown), absorbed(shown[:1])
    assert len(pickle.dumps(activity)) - len(pickle.dumps(empty)) < 20 * len(shown.item)


def test_negatives_are_articles_that_a_log_has_shown_lately():
    simulation = bs.simulate(users=30, items=400, impressions=600, days=14, candidates=6)
    log = bs.Log(items=simulation.items.drop("published"), events=simulation.events)
    shown, views = log.impressions, views_of(log.impressions)
    late = shown[shown.time > shown.time.min() + 3 * DAY]
    current = CurrentItems(log.catalog, absorbed(shown))
    drawn = current.sample(late.user, late.time, late.item[late.offsets[:-1]], 5, seed=0)
    for time, row in zip(late.time, drawn, strict=True):
        assert set(row) <= set(views.item[(views.time < time) & (views.time > time - 49 * HOUR)])


def test_a_query_after_a_large_log_indexes_only_its_end(log, monkeypatch):
    monkeypatch.setattr(logged, "_VIEWS_OF_A_LARGE_LOG", 1)
    activity, keys = absorbed(log.impressions), np.arange(len(log.catalog))
    behind = np.full(len(keys), log.impressions.time.max())
    counts_of(activity, keys, behind, behind)
    assert ["index" in vars(part) for part in activity.logs] == [False, True]


def test_many_lists_of_one_moment_find_their_own_pieces():
    def lists(tags, items):
        nobody, moment = np.full(len(tags), -1, np.int32), np.zeros(len(tags), np.int64)
        return ShownLists(nobody, moment, tags.astype(np.uint32), np.arange(len(tags) + 1), items)

    exposures, tags = Activity().exposures, np.random.default_rng(0).permutation(200_000) + 1
    exposures.add(lists(tags, tags + 7))
    later = np.arange(100_001, 300_001)
    items, owner = exposures.pieces(lists(later, later))
    assert owner.tolist() == list(range(100_000))
    np.testing.assert_array_equal(items, later[owner] + 7)


@pytest.mark.parametrize("seed", range(5))
def test_mixed_histories_keep_only_what_their_queries_have(seed):
    random = np.random.default_rng(seed)
    own, sides = random.random(30) < 0.5, []
    for first in (0, 1000):
        start = random.integers(200, size=30)
        entries = clicked_entries(first + np.arange(220))
        sides.append(History(entries, start, start + random.integers(20, size=30)))
    mixed = sides[0].where(own, sides[1])
    expected = [sides[not mine].touched(query).tolist() for query, mine in enumerate(own)]
    assert [mixed.touched(query).tolist() for query in range(30)] == expected
    assert sorted(mixed.entries["item"]) == sorted({item for row in expected for item in row})


def test_a_row_without_a_time_keeps_its_supplied_history(log):
    first = log.impressions[:1]
    start, stop, supplied = np.array([0]), np.array([2]), clicked_entries(np.array([4, 5]))
    untimed = replace(
        first, time=np.array([NO_TIME]), history_start=start, history_stop=stop, supplied=supplied
    )
    examples = Protocol(MINUTE, live_history=True).queries(untimed, Activity())
    assert examples.batch.history.touched(0).tolist() == [4, 5]


def test_a_count_is_the_same_to_the_bit_whatever_was_asked_before_it(log):
    activity, shown = absorbed(log.impressions), views_of(log.impressions)
    for order in (np.argsort(shown.time), np.random.default_rng(0).permutation(len(shown))):
        keys, until = shown.item[order], shown.time[order]
        alone = [
            activity.chances.read(keys[at], until[at], until[at]).levels
            for at in np.arange(len(keys))[:, None]
        ]
        together = activity.chances.read(keys, until, until).levels
        np.testing.assert_array_equal(together, np.concatenate(alone))
