import random

import numpy as np
import pytest

from broadsheet.data.clock import SECOND
from broadsheet.data.log import Log

ITEMS = [{"item": item, "title": f"Story {item}"} for item in "abcde"]
FIELDS = ("user", "item", "event", "time", "impression", "event_id")


def log_of(*events, **options):
    return Log(ITEMS, [dict(zip(FIELDS, event, strict=False)) for event in events], **options)


def test_shown_is_a_negative_unless_its_impression_has_a_click(spelt):
    log = log_of(
        ("u", "a", "shown", 10, "1"),
        ("u", "a", "shown", 50, "2"),
        ("u", "b", "shown", 11, "1"),
        ("u", "b", "shown", 50, "2"),
        ("u", "b", "click", 70, "1"),
    )
    assert spelt(log) == [("1", "u", 10, "list", "a-0 b-1"), ("2", "u", 50, "list", "a-0 b-0")]
    assert log.impressions.lag.tolist() == [0, 60 * SECOND, 0, 0]
    assert log.impressions.position.tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize(("delay", "belongs"), [(0, True), (1800, True), (1801, False)])
def test_a_click_belongs_to_the_latest_view_in_the_half_hour_before(spelt, delay, belongs):
    log = log_of(
        ("u", "a", "shown", 10),
        ("u", "a", "shown", 20),
        ("u", "b", "shown", 20),
        ("v", "a", "shown", 20),
        ("u", "a", "shown", 5000),
        ("u", "a", "click", 20 + delay),
    )
    lists = ["a-0", "a-1 b-0", "a-0", "a-0"] if belongs else ["a-0", "a-0 b-0", "a-0", "a-0", "a-1"]
    assert [row[-1] for row in spelt(log)] == lists


@pytest.mark.parametrize("impression", ["1", None])
def test_a_row_for_each_candidate_gives_one_list(spelt, impression):
    log = log_of(*(("u", i, e, 5, impression) for i, e in [("a", "click"), ("b", "shown")]))
    assert spelt(log) == [(impression, "u", 5, "list", "a-1 b-0")]


def test_two_readers_may_use_the_same_impression_id(spelt):
    log = log_of(("u", "a", "shown", 1, "1"), ("v", "a", "shown", 1, "1"), ("v", "a", None, 2, "1"))
    assert spelt(log) == [("1", "u", 1, "list", "a-0"), ("1", "v", 1, "list", "a-1")]


def test_a_click_that_lost_its_reader_still_finds_its_impression(spelt):
    log = log_of(("u", "a", "shown", 1, "1"), (None, "a", "click", 2, "1"))
    assert spelt(log) == [("1", "u", 1, "list", "a-1")]


def test_the_three_kinds_mix(spelt):
    log = log_of(("u", "a", "shown", 1), ("u", "b", None, 2), ("u", "c", "dislike", 3))
    assert [row[3:] for row in spelt(log)] == [("list", "a-0"), ("click", "b-1"), ("vote", "c-0")]


def test_views_alone_have_no_labels(spelt):
    assert spelt(log_of(("u", "a", "shown"), ("u", "b", "shown"))) == [
        (None, "u", None, "list", "a b")
    ]


def test_the_same_row_twice_counts_once_unless_it_has_no_reader(spelt):
    log = log_of(*[("u", "a", "click", 1)] * 2, *[(None, "a", "click", 1)] * 2)
    assert [row[1] for row in spelt(log)] == ["u", None, None]
    assert log.summary()["adjusted"] == {"duplicate_events": 1}
    assert log.summary()["events_without_reader"] == 2


def test_a_repeated_event_id_counts_once(spelt):
    log = log_of(("u", "a", "click", 1, None, "e"), ("u", "a", "click", 2, None, "e"))
    assert spelt(log) == [(None, "u", 1, "click", "a-1")]
    assert log.summary()["adjusted"] == {"repeated_event_ids": 1}


def test_only_the_latest_vote_is_kept_without_times(spelt):
    votes = [("u", "a", "like"), ("u", "a", "dislike"), ("u", "a", "like"), ("u", "a", "click")]
    log = log_of(*votes)
    assert [row[3:] for row in spelt(log)] == [("vote", "a-1"), ("click", "a-1")]
    assert log.summary()["adjusted"] == {"duplicate_events": 1, "replaced_votes": 1}
    assert len(log_of(*((*vote, time) for time, vote in enumerate(votes))).impressions) == 4


def random_events(seed, count=150):
    draw = random.Random(seed)
    times = sorted(draw.randrange(40) * 300 for _ in range(count))
    kinds = ["shown"] * 5 + ["click"] * 3 + ["like", "dislike"]
    return [(draw.choice("uvw"), draw.choice("abcde"), draw.choice(kinds), time) for time in times]


def slowly_grouped(events):
    lists, alone = {}, []
    events = list(dict.fromkeys(events))
    for user, item, event, time in events:
        if event == "shown":
            lists.setdefault((user, time), {})[item] = 0
    for user, item, event, time in sorted(events, key=lambda event: event[3]):
        seen = [t for (u, t), items in lists.items() if u == user and items.get(item) in (0, 1)]
        seen = [t for t in seen if time - 1800 <= t <= time]
        if event == "click" and seen:
            lists[user, max(seen)][item] = 1
        elif event == "click" and (user, time) in lists:
            lists[user, time][item] = 2
        elif event != "shown":
            kind = "click" if event == "click" else "vote"
            alone.append((user, time, kind, [f"{item}-{int(event != 'dislike')}"]))
    listed = [
        (*key, "list", sorted(f"{item}-{min(label, 1)}" for item, label in items.items()))
        for key, items in lists.items()
    ]
    return sorted(listed + alone)


def unordered(rows):
    return sorted((*row[1:4], sorted(row[4].split())) for row in rows)


@pytest.mark.parametrize("seed", range(10))
def test_grouping_agrees_with_plain_loops(spelt, tiny_blocks, seed):
    events = random_events(seed)
    if seed % 2:
        tiny_blocks()
        random.Random(seed).shuffle(events)
    log = log_of(*events)
    assert unordered(spelt(log)) == slowly_grouped(events)
    assert (log.impressions.lag >= 0).all()
    assert len(np.unique(log.impressions.position)) == len(log.impressions.item)


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_exports_give_the_whole_log(spelt, tiny_blocks, seed):
    if seed % 2:
        tiny_blocks()
    draw = random.Random(seed)
    events = []
    for visit in range(30):
        user, time = draw.choice(["u", "v", None]), visit * 2000
        name = str(visit) if user is None or draw.random() < 0.5 else None
        shown = draw.sample("abcde", 3)
        events += [(user, item, "shown", time, name) for item in shown]
        events.append((user, draw.choice(shown), "click", time + 9, name))
        events.append((user, draw.choice("abcde"), draw.choice(["like", "click"]), time + 1900))
    start, stop = sorted(draw.sample(range(1, len(events)), 2))
    both = Log.concat([log_of(*events[:stop]), log_of(*events[start:])])
    assert spelt(both) == spelt(log_of(*events))


def test_an_export_cut_between_a_view_and_its_click(spelt):
    parts = [log_of(("u", "a", "shown", 1), ("u", "b", "shown", 1)), log_of(("u", "b", "click", 9))]
    assert spelt(Log.concat(parts)) == [(None, "u", 1, "list", "a-0 b-1")]


def test_an_event_id_counts_once_across_sources(spelt):
    first = log_of(("u", "a", "shown", 1, "1", "e1"), ("u", "a", "click", 2, "1", "e2"))
    second = log_of(("u", "a", "click", 9000, None, "e2"), ("u", "b", "click", 9001, None, "e3"))
    assert [row[-1] for row in spelt(Log.concat([first, second]))] == ["a-1", "b-1"]
    assert spelt(Log.concat(second.split(0.5))) == spelt(second)


def test_a_click_hours_after_its_list_keeps_its_time():
    log = log_of(("u", "a", "shown", 1, "1"), ("u", "a", "click", 90_000, "1"))
    assert log.impressions.actions()[0].time.tolist() == [90_000 * SECOND]


def test_interleaved_lists_keep_their_input_order_through_a_merge(tiny_blocks):
    tiny_blocks()
    rows = [(f"u{at % 7}", "abcde"[at // 7], "shown", 5) for at in range(35)]
    merged = Log.concat([log_of(*rows), log_of(("v", "a", "click", 9))]).impressions
    assert not merged.in_input_order
    in_order = merged.item[np.argsort(merged.position)]
    assert in_order.tolist() == [at // 7 for at in range(35)] + [0]
