"""What users have saved must keep opening. If this fails, fix the code and keep the archives."""

import json
import shutil
import zipfile

import pytest
import stored_fixtures
from stored_fixtures import STORED

import broadsheet as bs


def expected_of(archive):
    return json.loads(zipfile.Path(archive, "expected.json").read_bytes())


def test_the_present_formats_have_archives():
    assert all(archive.exists() for archive in stored_fixtures.present_archives())


@pytest.mark.parametrize(
    ("archive", "label"),
    [(one.name, label) for one in sorted(STORED.glob("models-*")) for label in expected_of(one)],
)
def test_a_saved_model_gives_its_scores(archive, label, tmp_path):
    with zipfile.ZipFile(STORED / archive) as packed:
        packed.extractall(tmp_path, [one for one in packed.namelist() if one.startswith(label)])
    found = stored_fixtures.model_answers(bs.load(tmp_path / label))
    for query, scores in expected_of(STORED / archive)[label].items():
        assert found[query] == pytest.approx(scores, rel=1e-3, abs=1e-3), query


@pytest.mark.parametrize("archive", sorted(one.name for one in STORED.glob("store-*")))
def test_a_store_gives_what_was_posted(archive, tmp_path):
    shutil.unpack_archive(STORED / archive, tmp_path)
    found, expected = stored_fixtures.store_answers(tmp_path), expected_of(STORED / archive)
    assert found.pop("scores") == pytest.approx(expected.pop("scores"), abs=1e-3)
    assert found == expected
    assert (found["histories"]["u2"], found["histories"]["ü/3"]) == ([], ["fares"])
    assert (set(found["titles"]), found["repeated"]) == ({"n1", "fares"}, 1)
