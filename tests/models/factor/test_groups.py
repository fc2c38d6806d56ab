import json

import numpy as np
import polars as pl

from broadsheet.models.factor.groups import Groups


def test_small_clusters_merge_and_new_readers_find_theirs():
    rows = (
        [("f", "nurse")] * 40 + [("f", "pilot")] * 20 + [("f", "cook")] * 15 + [("m", "cook")] * 29
    )
    readers = pl.DataFrame(rows, ["gender", "job"], orient="row").with_row_index("number")
    readers = readers.with_columns(pl.col("number").cast(str))  # One value each: of no use.
    groups = Groups.restore(json.loads(json.dumps(Groups.fit(readers).dump())))
    assert groups.names == ["all readers", "gender f, others", "gender f, job nurse"]
    assert np.bincount(groups.of(readers, len(readers))).tolist() == [29, 35, 40]
    new = pl.DataFrame({"gender": ["F", "f", None], "job": ["Nurse", "judge", "nurse"]})
    assert groups.of(new, 3).tolist() == [2, 1, 0]


def test_numbers_are_binned_by_quartile():
    groups = Groups.fit(pl.DataFrame({"age": np.repeat(np.arange(20, 60), 4)}))
    found = groups.of(pl.DataFrame({"age": [5, 29, 29.5, 99, None]}, strict=False), 5)
    assert [groups.names[group] for group in found] == [
        "age up to 29",
        "age up to 29",
        "age over 29 up to 39",
        "age over 49",
        "all readers",
    ]
