import tracemalloc
import zlib

import numpy as np
import polars as pl
import pytest

from broadsheet.data.compact import Growing, is_constant
from broadsheet.data.history import History
from broadsheet.data.impressions import PER_CANDIDATE, impression_tags
from broadsheet.data.log import Log
from broadsheet.data.reading import read
from broadsheet.data.repeats import repeats
from broadsheet.data.simulate import simulate


@pytest.fixture(scope="module")
def mind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mind") / "log"
    return read(simulate(300, 400, 4000, candidates=60).write(folder, "mind"))


def test_constant_columns_take_no_room_whatever_is_done_to_a_log(mind, tiny_blocks):
    some = mind.select(np.arange(40))
    tiny_blocks()
    for rows in [
        some.impressions[np.arange(40) % 3 > 0],
        some.impressions.renumbered(np.arange(400, dtype=np.int32)[::-1], np.arange(300)),
        Log.concat(some.split(0.5)).impressions,
    ]:
        assert all(map(is_constant, (rows.rating, rows.lag, rows.drift)))
        assert rows.in_input_order


def test_a_selection_needs_little_more_than_its_own_room(mind, monkeypatch):
    monkeypatch.setattr("broadsheet.data.compact.BLOCK", 4096)
    rows = mind.impressions
    assert np.shares_memory(rows[rows.time > rows.time[9]].item, rows.item)
    tracemalloc.start()
    backwards = rows[::-1]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * len(backwards.item)


@pytest.mark.parametrize("index", [slice(3, 9), slice(9, 3), slice(None, None, -3), [7, 7, -1, 0]])
def test_every_column_follows_a_selection(index):
    rows = simulate(5, 30, 40, days=0.01).log().impressions
    chosen = np.arange(len(rows))[index]
    source = [at for row in chosen for at in range(rows.offsets[row], rows.offsets[row + 1])]
    part = rows[index if isinstance(index, slice) else np.array(index)]
    for name in (*PER_CANDIDATE, "position"):
        np.testing.assert_array_equal(getattr(part, name), getattr(rows, name)[source])
    assert part.id.to_list() == [rows.id[int(row)] for row in chosen]


def test_tags_stay_as_saved_models_hold_them():
    tags = impression_tags(pl.Series(["grüne", None, "7"]))
    assert tags.tolist() == [zlib.crc32("grüne".encode()), 0, zlib.crc32(b"7")]


def test_of_sixty_clicks_the_newest_fifty_are_kept():
    assert History.of(np.arange(60)).padded(50).tolist() == [list(range(10, 60))]


@pytest.mark.parametrize("parts", [[[1], [], [1, 1]], [[1, 1], [2, 2], [2]], [[1, 2], [1]], []])
def test_a_growing_column_is_constant_only_while_its_values_are(parts):
    column, values = Growing(np.int32), [value for part in parts for value in part]
    for part in parts:
        column.add(part)
    whole = column.finish()
    assert (whole.tolist(), is_constant(whole)) == (values, len(set(values)) == 1)


@pytest.mark.parametrize("keep_last", [False, True])
def test_repeats_are_exact_even_if_hashes_collide(monkeypatch, tiny_blocks, keep_last):
    tiny_blocks()
    monkeypatch.setattr("broadsheet.data.repeats._hash", lambda row: row[0].astype(np.uint64))
    random = np.random.default_rng(0)
    columns, among = list(random.integers(9, size=(2, 200))), random.random(200) < 0.7
    rows = np.flatnonzero(among)[:: 1 if keep_last else -1]
    kept = {(columns[0][row], columns[1][row]): row for row in rows}.values()
    assert sorted(repeats(columns, among, keep_last=keep_last)) == sorted(set(rows) - set(kept))
