"""A stranger's model folder runs no code, opens nothing that it names, and fails cleanly."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import stored_fixtures

import broadsheet as bs
from broadsheet import limits, memory
from broadsheet.text import pretrained

Forgery = runpy.run_path(Path(__file__).with_name("forgery.py"))["Forgery"]
DIGEST, MOST = "0" * 40, 2**63 - 1


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.unpack_archive(stored_fixtures.present_archives()[0], folder)
    return folder


@pytest.fixture
def forged(models, tmp_path):
    def forge(model, part, path, change):
        """Replace a value, or pass it through a function. An array's path is its name."""
        forgery = Forgery(models / f"{model}-impressions")
        node, (*above, key) = (
            getattr(forgery, part),
            path.split(".") if part != "tables" else [path],
        )
        for step in above:
            node = node[step]
        node[key] = change(node[key]) if callable(change) else change
        return forgery.write(tmp_path / "model")

    return forge


def overflowing(lengths):
    return np.append(lengths, [MOST, MOST, 2])


def backwards(offsets):
    return np.where(np.arange(len(offsets)) == 1, 10**6, 0).astype(offsets.dtype)


@pytest.mark.parametrize(
    "edit",
    [
        # These would reach compiled code that checks no bounds.
        ("popular", "arrays", "/activity/histories/length", overflowing),
        ("popular", "arrays", "/activity/clicks/length", lambda n: np.append([0] * 9999, n)),
        ("popular", "state", "activity.clock", MOST),
        ("similar-text", "arrays", "/model/typical", lambda vector: np.tile(vector, 2)),
        ("item-knn", "arrays", "/model/table/2", backwards),
        ("blend", "state", "model.open_ranker", lambda t: t.replace("_feature=", "_feature=999")),
        # These would never end, or take all the memory.
        (
            "blend",
            "state",
            "model.open_ranker",
            lambda t: t.replace("left_child=", "left_child=0 "),
        ),
        ("npa", "state", "model.inputs.user_count", 10**10),
        ("nrms", "state", "model.inputs.vocabularies.word", lambda old: [old[0], 10**8]),
        ("popular", "state", "text.training_rows", 2**40),
        # These would load, and then fail in some request.
        ("popular", "arrays", "/activity/site/length", lambda lengths: lengths.astype("f8")),
        ("popular", "manifest", "facts.max_age", "old"),
        ("popular", "tables", "items.parquet", lambda table: table.with_columns(title=1)),
        ("svd", "arrays", "/model/items", lambda vectors: vectors * np.nan),
        ("svd-lda", "arrays", "/model/describer/centre", lambda row: np.tile(row, 2)),
        ("svd-lda", "arrays", "/model/describer/wording/rarity", lambda row: row[:0]),
        ("svd-lda", "state", "model.topic_vectors", "text"),
        ("svd-artm", "state", "model.item_means", 1),
        ("blend", "state", "model.choices", 2),
        ("kred", "arrays", "/model/inputs/extras/graph/relations", lambda rows: rows - 1),
        ("nrms", "state", "text.latent.counter.words", []),
        ("naml", "arrays", "/text/latent/word_vectors", lambda rows: np.tile(rows, 2)),
        # The revision becomes part of an address.
        ("popular", "state", "text.pretrained", {"name": pretrained.ENGLISH, "revision": "../x"}),
    ],
    ids=lambda edit: f"{edit[0]}:{edit[2]}",
)
def test_a_forged_model_is_refused(forged, edit):
    with pytest.raises(bs.BroadsheetError, match="is not a valid"):
        bs.load(forged(*edit))


@pytest.mark.parametrize("name", ["somebody/encoder", "folder", pretrained.ENGLISH])
def test_only_the_user_chooses_an_encoder(forged, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pretrained, "_load", None)
    Path(pretrained.ENGLISH).mkdir(parents=True)  # it would be opened in the real one's place
    folder = forged("popular", "state", "text.pretrained", {"name": name, "revision": DIGEST})
    with pytest.raises(bs.BroadsheetError, match="BROADSHEET_ENCODER"):
        bs.load(folder)
    monkeypatch.setenv("BROADSHEET_ENCODER", name)
    assert bs.load(folder).model.context.text.pretrained.name == name


def test_paths_and_devices_in_the_settings_are_not_used(forged, models, tmp_path, monkeypatch):
    absent = dict.fromkeys(["word_vectors", "entity_vectors", "encoder_model"], str(tmp_path / "x"))
    folder = forged("dkn", "manifest", "config", lambda old: old | absent | {"device": "cuda:9"})
    answers = stored_fixtures.model_answers
    assert answers(bs.load(folder)) == answers(bs.load(models / "dkn-impressions"))


def test_lightgbm_never_sees_a_saved_forest(models, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert len(bs.load(models / "blend-impressions").model.open_ranker)


@pytest.mark.parametrize("name", ["manifest.json", "items.parquet"])
def test_a_link_out_of_the_folder_is_not_followed(models, name, tmp_path):
    folder = shutil.copytree(models / "popular-impressions", tmp_path / "model")
    (tmp_path / "link").symlink_to(folder)
    bs.load(tmp_path / "link")
    (folder / name).symlink_to((folder / name).rename(tmp_path / "private"))
    with pytest.raises(bs.BroadsheetError, match="leads out of"):
        bs.load(folder)


def test_a_huge_manifest_is_not_read(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(limits.MANIFEST_BYTES + 1)
    with pytest.raises(bs.BroadsheetError, match="the limit is"):
        bs.load(tmp_path)


@pytest.mark.parametrize(
    ("text", "rows"), [("u", 3_000_000), ("u" * 10**5, 1500)], ids=["many", "long"]
)
def test_a_small_table_that_would_swell_is_refused(forged, text, rows, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10**8)
    swollen = pl.select(user=pl.repeat(text, rows))
    folder = forged("popular", "tables", "readers.parquet", swollen)
    assert (folder / "readers.parquet").stat().st_size < 10**5
    with pytest.raises(bs.BroadsheetError, match="GB of memory"):
        bs.load(folder)
