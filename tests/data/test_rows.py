from decimal import Decimal

import polars as pl
import pytest

from broadsheet import limits
from broadsheet.data.catalog import ITEM_SCHEMA
from broadsheet.data.impressions import CLICK, DISLIKE, LIKE, SHOWN
from broadsheet.data.options import ReadOptions
from broadsheet.data.rows import parse_events, parse_items, parse_users
from broadsheet.errors import BroadsheetError


def test_events_keep_their_order_and_are_not_grouped():
    rows = [
        {"User": 7, "item": "a", "time": 2, "event": "Shown", "impression": 1},
        {"session": "s", "item": "a", "time": 1, "event_id": "e"},
        {"user": "", "item": "a", "rating": "3,5"},
        {"user": 7, "item": "a", "rating": 4},
    ]
    assert parse_events(rows).rows() == [
        ("7", "a", 2_000_000, SHOWN, None, "1", None),
        ("s", "a", 1_000_000, CLICK, None, None, "e"),
        (None, "a", None, DISLIKE, 3.5, None, None),
        ("7", "a", None, LIKE, 4.0, None, None),
    ]


def test_no_rows_give_the_usual_columns():
    assert parse_items([]).schema == ITEM_SCHEMA == parse_items([{"item": 1, "body": "x"}]).schema
    assert parse_events([]).schema == parse_events([{"item": "a"}]).schema
    assert parse_users([]).columns == ["user"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({}, "item is empty"),
        ({"item": "a", "event": "clik"}, "event 'clik' is not click"),
        ({"item": "a", "time": "soon"}, "time 'soon' is not a time"),
        ({"item": "a", "rating": "inf"}, "rating 'inf' is not a number"),
        ({"item": "a", "rating": "1,000"}, "decimal comma or a thousands mark"),
        ({"item": "a", "rating": 9}, "--like-from"),
        ({"item": ["a"]}, "is a list"),
        ({"item": "\ud800"}, "surrogate"),
        ({"item": 2.0**60}, "lost digits"),
        ({"item": "1.23457E+17"}, "lost digits"),
        ({"item": "a" * (limits.ID_CHARACTERS + 1)}, "longer than"),
        ("a", "no named fields"),
    ],
)
def test_a_bad_event_is_named_by_row_and_cause(row, cause):
    with pytest.raises(BroadsheetError, match=f"events, row 2: .*{cause}"):
        parse_events([{"item": "a"}, row])


def test_a_long_frame_names_its_first_bad_row():
    events = pl.DataFrame({"item": "a", "event": ["click"] * 90 + ["x", "click", "x", "y"]})
    with pytest.raises(BroadsheetError, match="row 91: event 'x'"):
        parse_events(events)


def test_long_and_short_tables_follow_the_same_rules():
    cells = [" a ", "", None, "a\r\nb", "gru\u0308ne", "x\0", "007", "NA", "\u00a0b"]
    rows = [
        {"item": f" {at}", "title": c, "category": c, "entities": c} for at, c in enumerate(cells)
    ]
    assert parse_items(pl.DataFrame(rows * 20)).head(len(rows)).equals(parse_items(rows))
    assert parse_items(rows)["title"].to_list()[:5] == ["a", None, None, "a\nb", "grüne"]


@pytest.mark.parametrize(
    "cell", [["A", "B"], "A; B", "A|B", "A, B", '["A", "B"]', "['A', 'B']", [{"id": "A"}, "B"]]
)
def test_entities_in_any_spelling(cell):
    parsed = parse_items([{"item": "a", "title": "t", "entities": cell}])
    assert parsed.select("entities", "entity_types").row(0) == (["A", "B"], ["", ""])


def test_categories_differing_in_case_are_one():
    rows = [{"item": at, "title": "t", "category": c} for at, c in enumerate(["Art", "ART", "Art"])]
    assert parse_items(rows)["category"].to_list() == ["Art"] * 3


def test_an_overlong_field_is_refused_with_a_short_message():
    with pytest.raises(BroadsheetError, match=r"row 1: body .* longer than") as caught:
        parse_items([{"item": "a", "body": "\x1b" * (limits.FIELD_CHARACTERS + 1)}])
    assert len(str(caught.value)) < 300
    assert "\x1b" not in str(caught.value)


def test_users_keep_their_attributes():
    parsed = parse_users([{"user": 1, "Age": 30, "zip": "0123"}, {"user": "b", "age": None}])
    assert parsed.rows(named=True) == [
        {"user": "1", "age": 30, "zip": "0123"},
        {"user": "b", "age": None, "zip": None},
    ]


def test_a_reader_or_vote_under_another_name_is_not_lost():
    with pytest.raises(BroadsheetError, match=r"no user or session column.*'userid'"):
        parse_events([{"userId": "u", "item": "a"}])
    with pytest.raises(BroadsheetError, match="'vote' looks like feedback"):
        parse_events([{"user": "u", "item": "a", "event": None, "vote": -1}])


@pytest.mark.parametrize(
    ("field", "cells"),
    [
        ("rating", pl.Series([4.5, float("nan"), None], dtype=pl.Float32)),
        ("rating", pl.Series([Decimal("4.50"), Decimal(2), None])),
        ("user", pl.Series([7.0, float("nan"), 0.5])),
        ("user", pl.Series([b"a", b"", None])),
        ("user", pl.Series(["a", " b", None], dtype=pl.Categorical)),
        ("user", pl.Series([None] * 3)),
        ("event", pl.Series([True, False, None])),
        ("time", pl.Series([1.7e9 + 0.25, 1.7e12, float("nan")])),
        ("time", pl.Series([1_700_000_000, 20250331, None], dtype=pl.UInt32)),
        ("time", pl.Series(["", "2025-03-31", "NULL"])),
    ],
)
def test_typed_columns_give_what_their_values_give(field, cells):
    frame = pl.DataFrame({field: cells, "item": "a"})
    options = ReadOptions.of(values={"like": True, "dislike": False})
    long = parse_events(pl.concat([frame] * 30), options=options)
    assert long.tail(3).equals(parse_events(frame.to_dicts(), options=options))


@pytest.mark.parametrize("repeats", [1, 30])
def test_width_full_stops_and_no_break_spaces_change_nothing(repeats):
    cells = {
        "item": "a",
        "title": "10\u00a0km",
        "category": ["art", "art", "art.", "ａｒｔ"] * repeats,
    }
    parsed = parse_items(pl.DataFrame(cells))
    assert parsed.select("title", "category").unique().rows() == [("10 km", "art")]
