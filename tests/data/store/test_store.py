import random
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import broadsheet as bs
from broadsheet import limits
from broadsheet.data.impressions import Kind
from broadsheet.data.rows import parse_events, parse_items
from broadsheet.data.store import schema
from broadsheet.data.store.backup import back_up
from broadsheet.data.store.database import StoreUnavailable
from broadsheet.data.store.records import Feed
from broadsheet.data.store.store import Store

NOON = 1_741_000_000_000_000


def events(*rows):
    return parse_events([{"user": "u", "item": "a", "time": NOON, **row} for row in rows])


def add(store, *rows):
    with store.writing() as write:
        return write.add_events(events(*rows))


def everything(store):
    return pl.concat([events()] + [changes.event_frame() for changes in store.since(0)])


def articles(store):
    return {state.item: state for changes in store.since(0) for state in changes.articles}


def test_the_migrations_give_the_schema(store):
    with store.database.reading() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_events_come_back_as_they_went_in(store):
    long = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz/é", k=4096))
    rows = [
        {"user": "007", "item": "a b?c#d", "impression": "'; DROP TABLE x; --"},
        {"user": None, "item": "grüne", "event": "shown"},
        {"user": long, "item": long, "event_id": long, "rating": 3.3},
    ]
    add(store, *rows)
    assert everything(store).equals(events(*rows))


def test_a_retried_event_counts_once(store, location):
    assert add(store, {"event_id": "1"}, {"event_id": "1", "item": "b"}, {}, {}) == 3
    with Store(location) as other:
        assert add(other, {"event_id": "1"}, {"event_id": "2"}) == 1
    assert everything(store)["event_id"].to_list() == ["1", None, None, "2"]


def test_a_failed_transaction_leaves_nothing(store):
    def fail_midway():
        with store.writing() as write:
            write.put_articles(parse_items([{"item": "a", "title": "A"}]))
            write.add_events(events({}, {"item": "b"}))
            write.erase("someone")
            raise KeyError

    with pytest.raises(KeyError):
        fail_midway()
    assert add(store, {"item": "c"}) == store.head() == 1
    assert (everything(store)["item"].to_list(), articles(store)) == (["c"], {})


def test_a_write_that_began_later_cannot_commit_first(store, location):
    with Store(location) as other, ThreadPoolExecutor(1) as pool:
        with store.writing() as slow:
            slow.add_events(events({"item": "first"}))
            second = pool.submit(add, other, {"item": "second"})
            with pytest.raises(TimeoutError):
                second.result(0.2)
            assert other.head() == 0
        second.result()
    assert everything(store)["item"].to_list() == ["first", "second"]


def test_a_follower_misses_nothing_among_racing_writers(location):
    ready = threading.Barrier(3)

    def write(writer):
        ready.wait()
        with Store(location, create=True) as own:
            for number in range(15):
                add(own, {"event_id": f"{writer}/{number}"}, {"event_id": f"shared/{number}"})

    seen, position = [], 0
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, writer) for writer in range(3)]
        with Store(location, create=True) as store:
            for _ in range(100_000):
                done = all(writer.done() for writer in writers)
                for changes in store.since(position):
                    seen += [row[-1] for row in changes.events]
                    position = changes.upto
                if done:
                    break
        for writer in writers:
            writer.result()
    assert sorted(seen) == sorted(f"{who}/{n}" for who in (0, 1, 2, "shared") for n in range(15))


def test_what_a_transaction_reports_is_what_others_read(store):
    with store.writing() as write:
        write.add_feeds([Feed("u", NOON, "i", ["a", "b"])])
        write.add_events(events({"impression": "i"}))
    (read,) = store.since(0)
    assert (read.upto, read.feeds) == (write.changes.upto, write.changes.feeds)
    assert read.event_frame().equals(write.changes.event_frame())
    assert read.event_frame().select("item", "action").rows() == [("a", 0), ("b", 0), ("a", 1)]


def test_an_erased_reader_leaves_no_trace(store):
    late = Feed("jo@example.com", NOON, "late", ["a"], seq=store.head())
    with store.writing() as write:
        write.add_feeds([late._replace(impression="early")])
        write.add_events(events({"user": "jo@example.com"}, {"user": "kim"}))
    with store.writing() as write:
        write.erase("jo@example.com")
    with store.writing() as write:
        write.add_feeds([late])
    assert everything(store)["user"].to_list() == ["kim"]
    assert next(store.since(0)).erased == [store.keys.reader("jo@example.com")]
    if file := store.database.file:
        assert not any(b"jo@example" in path.read_bytes() for path in file.parent.iterdir())
    with store.writing() as write:
        write.add_feeds([late._replace(seq=store.head())])
    assert everything(store)["user"].to_list() == ["kim", "jo@example.com"]


def test_an_articles_states(store):
    def put(title, syndicated=False, **rest):
        with store.writing() as write:
            rows = parse_items([{"item": "a", "title": title, **rest}])
            return write.put_articles(rows, syndicated=syndicated)

    assert put("From the feed", syndicated=True, published=NOON) == 1
    with store.writing() as write:
        write.hide_article("a", True)
    put("Edited")
    assert put("From the feed", syndicated=True) == 0
    assert articles(store)["a"] == ("a", NOON, True, False, '{"title": "Edited"}')
    assert put("Corrected in the feed", syndicated=True) == 1
    with store.writing() as write:
        write.delete_article("a")
    assert put("Corrected again", syndicated=True) == 0
    assert articles(store)["a"] == ("a", None, False, True, None)
    put("Back")
    assert articles(store)["a"] == ("a", None, False, False, '{"title": "Back"}')


def test_overlapping_edits_all_last_and_undo_no_deletion(store):
    def edit(**changed):
        """Each starts from the same stale copy."""
        with store.writing() as write:
            write.edit_article(parse_items([{"item": "a", "title": "Old", **changed}]), changed)
        return store.article("a")

    edit(title="New", published=NOON)
    assert edit(url="/a") == ("a", NOON, None, False, '{"title": "New", "url": "/a"}')
    with store.writing() as write:
        write.delete_article("a")
    assert edit(title="Late") == ("a", None, False, True, None)


def test_each_readers_newest_actions_match_a_plain_count(store, monkeypatch):
    monkeypatch.setattr(limits, "CLICKS_RECALLED", 7)
    chance = random.Random(0)
    users = chance.choices(["a", "b", "c", None], [8, 4, 0.3, 2], k=300)
    kinds = chance.choices(["click", "shown", "dislike"], k=300)
    rows = [{"user": u, "event": k, "item": at} for at, (u, k) in enumerate(zip(users, kinds))]  # noqa: B905
    add(store, *rows)
    acted = [row for row in rows[:250] if row["event"] != "shown"]
    expected = [r["item"] for user in "abc" for r in [r for r in acted if r["user"] == user][-7:]]
    found = [int(row[2]) for changes in store.newest_actions(250) for row in changes.events]
    assert found == sorted(expected)


def test_only_old_expired_articles_are_left_behind(store, monkeypatch):
    monkeypatch.setattr(limits, "ARTICLES_RECALLED", 2)
    old = {"title": "x", "published": NOON - 1}
    rows = [{"item": name, **old} for name in ("expired", "hidden", "deleted")]
    rows += [{"item": "young", "title": "x", "published": NOON}, {"item": "undated", "title": "x"}]
    with store.writing() as write:
        write.put_articles(parse_items(rows))
        write.hide_article("hidden", True)
        write.delete_article("deleted")
        write.put_articles(parse_items([{"item": name, **old} for name in ("new", "newer")]))
    kept = {state.item for state in store.lasting(store.head(), NOON).articles}
    assert kept == set(articles(store)) - {"expired"}
    assert len(store.lasting(store.head(), None).articles) == 7


def test_a_store_reads_as_a_log_beside_files(store, location, tmp_path, monkeypatch):
    monkeypatch.setattr("broadsheet.data.reading.note", (notes := []).append)
    with store.writing() as write:
        write.put_articles(parse_items([{"item": "posted", "title": "P", "entities": ["Q1"]}]))
        write.add_feeds([Feed("u", NOON, "feed", ["a", "posted", "b"])])
        write.add_events(events({"item": "b", "impression": "feed", "time": NOON + 5_000_000}))
        write.add_events(events({"user": "v", "event_id": "in both"}))
    (folder := tmp_path / "data").mkdir()
    (folder / "items.csv").write_text("item,title\na,A\nb,B\n")
    (folder / "events.csv").write_text("user,item,time,event_id\nv,a,2025-03-01,in both\n")
    assert len(bs.read(location).impressions) == 2
    log = bs.read(folder, location)
    assert ["no text for 2 of" in message for message in notes] == [True]
    assert log.catalog.listed.all()
    assert list(log.catalog.articles[log.catalog.ids.row("posted")].entities) == ["Q1"]
    assert sorted(log.impressions.kind) == [Kind.LIST, Kind.CLICK]
    feed = log.impressions[log.impressions.kind == Kind.LIST]
    assert [log.catalog.ids.names[row] for row in feed.item] == ["a", "posted", "b"]
    assert feed.label.tolist() == [0, 0, 1]


def test_a_backup_is_a_store_and_can_be_copied_back(store, location, tmp_path, postgres):
    with store.writing() as write:
        write.put_articles(parse_items([{"item": "a", "title": "A"}]))
        write.add_feeds([Feed("u", NOON, "feed", ["a"])])
        write.add_events(events({"event_id": "1"}))
        write.erase("gone")
    file, restored = str(tmp_path / "backup.db"), postgres.new_database()
    counts = back_up(location, file)
    assert counts == {"articles": 1, "erasures": 1, "events": 1, "feeds": 1, "plans": 0}
    assert back_up(file, restored) == counts
    with Store(restored) as copy:
        assert list(copy.since(0)) == list(store.since(0))
        assert add(copy, {"event_id": "1"}) == 0
    for target, cause in [(file, "exists"), (restored, "holds data already")]:
        with pytest.raises(bs.BroadsheetError, match=cause):
            back_up(location, target)


def test_a_newer_store_is_refused(store, location):
    with store.database.writing() as connection:
        connection.execute(sa.text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '0099'"))
    with pytest.raises(bs.BroadsheetError, match="Upgrade Broadsheet"):
        Store(location, create=True)


def test_other_files_are_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as theirs:
        theirs.execute("CREATE TABLE posts (id)")
    (tmp_path / "notes.txt").write_text("Some notes. " * 20)
    for name, cause in [("theirs.db", "not a Broadsheet store"), ("notes.txt", "not a database")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(bs.BroadsheetError, match=cause):
            Store(tmp_path / name, create=True)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(bs.BroadsheetError, match="There is no store"):
        Store(tmp_path / "missing.db")


def test_no_message_holds_a_password(postgres):
    place = f"127.0.0.1:{postgres.port}/missing"
    for url, kind in [
        (f"postgresql://postgres:hunter2@{place}", StoreUnavailable),
        (f"postgresql://postgres@{place}?password=hunter2", StoreUnavailable),
        (f"mysql://postgres:hunter2@{place}", bs.BroadsheetError),
    ]:
        with pytest.raises(kind) as caught:
            bs.read(url)
        assert "hunter2" not in str(caught.value)


def test_a_missing_extra_names_its_command(store, location, monkeypatch):
    monkeypatch.delitem(sys.modules, "broadsheet.data.store.source", raising=False)
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(bs.BroadsheetError, match=r"`serve` extra.*pip install alembic"):
        bs.read(location)
