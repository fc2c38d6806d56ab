import pytest

import broadsheet as bs
from broadsheet.data.reading import read
from broadsheet.errors import BroadsheetError

ITEMS = "item,title\na,First\nb,Second\n"


@pytest.fixture
def tables(write):
    return lambda events, items=ITEMS, **options: read(
        write({"items.csv": items, "events.csv": events}), **options
    )


def test_ids_are_returned_as_typed(tables, spelt):
    ids = ["007", "7", "NA", "a-b-1", "2024/05/story", "a b?c#d", "grüne", "7.0"]
    items = "item,title\n" + "".join(f"{name},t\n" for name in ids)
    log = tables("user,item\n" + "".join(f"{name},{name}\n" for name in ids), items)
    assert log.catalog.ids.names == ids
    assert [(row[1], row[4]) for row in spelt(log)] == [(name, f"{name}-1") for name in ids]


def test_ids_that_pandas_saved_as_floats(tables, spelt):
    log = tables("user,item\n3.0,7.0\n,8.0\n", "item,title\n7,t\n8,t\n")
    assert [(row[1], row[4]) for row in spelt(log)] == [("3", "7-1"), (None, "8-1")]


def test_columns_and_values_are_mapped(tables, spelt):
    log = tables(
        "UID,Page,item,Vote\nu,a,junk,1\nu,b,junk,-1.0\nv,a,junk,0\n",
        "Article ID,title\na,First\nb,Second\n",
        columns={"item": "article id", "events.item": "page", "user": "uid", "event": "vote"},
        values={"like": 1, "dislike": -1, "skip": 0},
    )
    assert [row[3:] for row in spelt(log)] == [("vote", "a-1"), ("vote", "b-0")]
    assert log.summary()["adjusted"] == {"skipped_events": 1}


def test_a_mapping_to_no_column_is_refused_if_it_may_be_a_typo(tables):
    with pytest.raises(BroadsheetError, match=r"no column 'tiem' .* 'stamp'"):
        tables("user,item,stamp\nu,a,5\n", columns={"time": "tiem"})
    assert len(tables("user,item\nu,a\n", columns={"time": "stamp"}).impressions) == 1
    with pytest.raises(BroadsheetError, match=r"no column 'hedline' .* 'headline'"):
        tables("user,item\nu,a\n", "item,title,headline\na,x,y\n", columns={"title": "hedline"})


@pytest.mark.parametrize(
    ("events", "items", "cause"),
    [
        ("user,page\nu,a\n", ITEMS, "events.csv has no item column.*--column events.item="),
        ("uid,item\nu,a\n", ITEMS, "events.csv has no user or session column"),
        ("user,item\nu,a\n", "item,headline\na,x\n", "items.csv has no title or abstract or body"),
        ("user,item,Item\nu,a,b\n", ITEMS, "two columns called 'item'"),
    ],
)
def test_a_missing_column_is_named(tables, events, items, cause):
    with pytest.raises(BroadsheetError, match=cause):
        tables(events, items)


def test_a_rating_is_a_like_from_four_on_a_scale_of_five(tables):
    log = tables("user,item,rating\nu,a,4\nu,b,3.5\nv,a,\n")
    assert log.impressions.label.tolist() == [1, 0, 1]
    assert (log.like_from, log.impressions.rating[1], log.summary()["clicks"]) == (4, 3.5, 1)


@pytest.mark.parametrize("ratings", [[7, 4], [0, 1], [1, 2, 3] * 40])
def test_another_scale_needs_like_from(tables, ratings):
    events = "user,item,rating\n" + "".join(f"u{at},a,{r}\n" for at, r in enumerate(ratings))
    with pytest.raises(BroadsheetError, match="--like-from"):
        tables(events)
    labels = tables(events, like_from=max(ratings)).impressions.label
    assert labels.tolist() == [rating == max(ratings) for rating in ratings]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, "1 0") for name in ("vote", "Label", "clicked", "is_click", "isLiked", "stars")),
        ("what", "like dislike"),
        ("direction", "1 -1"),
    ],
)
def test_unread_feedback_stops_the_reading(tables, name, cells):
    events = f"user,item,{name}\n" + "".join(f"u,a,{cell}\n" for cell in cells.split())
    with pytest.raises(BroadsheetError, match=f"--column event={name.lower()}"):
        tables(events)
    assert tables(events, columns={"event": ""}).summary()["clicks"] == 1


def test_other_unused_columns_are_only_reported(tables, caplog):
    log = tables("user,item,device_type,click_time\nu,a,1,2025-01-01\n")
    assert list(log.summary()["unused_columns"].values()) == [["device_type", "click_time"]]
    assert "--column time=click_time" in caplog.text


def test_the_session_stands_in_without_joining_a_reader_of_the_same_number(tables, spelt):
    log = tables("user,session,item\n1,9,a\n,9,a\n,1,a\n,,a\n")
    assert [row[1] for row in spelt(log)] == ["1", "9", "session:1", None]


def test_na_does_not_tie_events_together(tables):
    log = tables("user,item,event_id\nu,a,NA\nu,b,NA\n")
    assert len(log.impressions) == 2


@pytest.mark.parametrize(
    ("readers", "shared", "stops"),
    [(49, 101, True), (48, 101, False), (49, 100, False), (500, 101, False)],
)
def test_one_id_for_everybody(tables, readers, shared, stops):
    users = [f"u{at}" for at in range(readers)] + ["0"] * shared
    events = "user,item,time\n" + "".join(f"{user},a,{at}\n" for at, user in enumerate(users))
    if stops:
        with pytest.raises(BroadsheetError, match="--anonymous 0"):
            tables(events)
    else:
        assert tables(events).summary()["events_without_reader"] == 0
    assert tables(events, anonymous=[0]).summary()["events_without_reader"] == shared


def test_events_may_name_pages_by_url(tables, spelt):
    log = tables(
        "user,item\nu,http://x.example/a/?utm_medium=m#c\n",
        "item,title,url\na,t,https://x.example/a\n",
    )
    assert spelt(log)[0][-1] == "a-1"


def test_events_without_a_row_or_text_are_kept_and_counted(tables, caplog):
    log = tables("user,item\nu,a\nu,b\nu,gone\nv,gone\n", "item,title\na,First\nb,\n")
    summary = log.summary()
    assert (summary["events_without_item_row"], summary["events_without_item_text"]) == (2, 1)
    assert (summary["clicks"], summary["match_rate"]) == (4, 0.5)
    assert log.catalog.listed.tolist() == [True, True, False]
    assert "50% of the events" in caplog.text


def test_a_match_rate_below_a_half_stops(tables):
    with pytest.raises(BroadsheetError, match=r"Only 33\.3% .* 'x'"):
        tables("user,item\nu,a\nu,x\nu,y\n")


def test_the_body_opens_as_the_title_and_a_republished_title_is_kept(tables):
    log = tables("user,item\nu,a\n", "item,body\na,Ferry fares rise\nb,Ferry fares rise\n")
    assert [article.headline for article in log.catalog.articles] == ["Ferry fares rise"] * 2


def test_the_last_row_of_an_item_wins(tables):
    log = tables("user,item\nu,a\n", ITEMS + "a,Corrected\n")
    assert [article.title for article in log.catalog.articles] == ["Corrected", "Second"]
    assert log.summary()["adjusted"] == {"repeated_items": 1}


@pytest.mark.parametrize("columns", [{"item": "page", "event": "vote"}, {"event": ""}])
def test_options_kept_from_another_export_do_not_hide_standard_columns(tables, spelt, columns):
    log = tables("user,item,event,device\nu,a,dislike,phone\n", columns=columns)
    assert spelt(log) == [(None, "u", None, "vote", "a-0")]


def test_the_first_error_suggests_the_whole_mapping(tables, spelt):
    items = "Export\nArticle ID;Headline;Permalink\n1;First;https://x.example/a\n"
    events = "Visitor ID,Page URL,Timestamp\nu,x.example/a,1970-01-02\n"
    with pytest.raises(BroadsheetError) as caught:
        tables(events, items)
    pairs = str(caught.value).rpartition("--column ")[2].split(",")
    log = tables(events, items, columns=dict(pair.split("=") for pair in pairs))
    assert spelt(log) == [(None, "u", 86_400, "click", "1-1")]


def test_an_unread_time_stops_the_reading(tables):
    with pytest.raises(BroadsheetError, match="--column time=timestamp"):
        tables("user,item,Timestamp\nu,a,5\n")
    assert not tables("user,item,Timestamp\nu,a,5\n", columns={"time": ""}).impressions.timed.any()


@pytest.mark.parametrize("marked", ['"1,234"', "1.234", "1\u00a0234"])
def test_thousands_marks_in_one_table_are_named(write, marked):
    files = {"items.csv": ITEMS + "1234,t\n", "users.csv": f"user,age\n{marked},3\n"}
    for events in ("1234,a", f"u,a\nu,{marked}"):
        with pytest.raises(BroadsheetError, match="without thousands marks"):
            read(write(files | {"events.csv": f"user,item\n{events}\n"}))
    log = read(write(files | {"events.csv": f"user,item\n{marked},a\n"}))
    assert log.readers.ids.names == [marked.strip('"')]


def test_the_title_leads_but_topics_read_all_the_text(tables):
    [article] = tables("user,item\nu,a\n", "item,title,abstract,body\na,T,A,B\n").catalog.articles
    assert (article.headline, article.full_text.split()) == ("T", ["T", "A", "B"])


def test_an_item_without_a_row_is_scored_when_given_and_never_recommended(tables):
    pairs = [(user, item) for user in range(9) for item in ("ab"[user % 2], "gone")]
    rec = bs.train(tables("user,item\n" + "".join(f"{u},{i}\n" for u, i in pairs)), "popular")
    assert rec.rank(["a", "gone"], history=[])["item"][0] == "gone"
    assert sorted(rec.recommend(history=[])["item"]) == ["a", "b"]
