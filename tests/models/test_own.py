import json

import pytest

import broadsheet as bs
from broadsheet.models import registry
from broadsheet.models.base import Config

MINE = """
from broadsheet.models.plain import Random, RandomConfig

class MineConfig(RandomConfig):
    size: int = 1

class Mine(Random):
    config_type = MineConfig
"""


@pytest.fixture
def place(tmp_path):
    def write(source, name="Mine"):
        (tmp_path / "my model.py").write_text(source)
        return f"{tmp_path / 'my model.py'}:{name}"

    return write


def test_a_file_is_run_once_and_again_when_it_changes(place):
    first = registry.model_type(place(MINE))
    assert registry.model_type(place(MINE)) is first
    assert registry.model_type(place(MINE.replace("= 1", "= 2"))).config_type().size == 2


def test_a_file_may_import_its_neighbour(place, tmp_path):
    (tmp_path / "neighbour_of_mine.py").write_text("SIZE = 7")
    source = "from neighbour_of_mine import SIZE" + MINE.replace("= 1", "= SIZE")
    assert registry.model_type(place(source)).config_type().size == 7


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (MINE, "Yours", r"no model class 'Yours'. Try .*:Mine"),
        (MINE, "MineConfig", "no model class"),
        ("x = 1\n1 / 0", "Mine", "line 2: ZeroDivisionError"),
        ("\n\ndef f(:", "Mine", "line 3: SyntaxError"),
        (MINE + "    name = 'caum'", "Mine", "like a built-in"),
        (
            "from broadsheet.models.base import Model\nclass Mine(Model): pass",
            "Mine",
            "fit and score",
        ),
    ],
)
def test_mistakes_are_named(place, source, name, message):
    with pytest.raises(bs.BroadsheetError, match=message):
        registry.model_type(place(source, name))


BARE = """
import numpy as np
from broadsheet.models.base import Model

class Mine(Model):
    def fit(self, data):
        self.counts = np.bincount(data.impressions.item, minlength=20).astype(np.float32)

    def score(self, batch):
        return self.counts[batch.items]
"""


def test_a_files_only_model_needs_no_name_and_no_config(place):
    rec = bs.train(bs.simulate(5, 20, 40).log(), place(BARE).removesuffix(":Mine"), seed=3)
    assert (rec.model.name, rec.model.config.seed) == ("Mine", 3)


def test_a_model_that_would_lose_what_it_learned_is_not_saved(place, tmp_path):
    rec = bs.train(bs.simulate(5, 20, 40).log(), place(BARE))
    with pytest.raises(bs.BroadsheetError, match=r"lose self\.counts\. Give it `dump"):
        rec.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(bs.BroadsheetError, match="does not exist"):
        registry.model_type(f"{tmp_path}/none.py:Mine")


def test_a_typed_config_finds_its_model(place):
    mine = registry.model_type(place(MINE))
    assert registry.owner_of(mine.config_type(size=3)) is mine

    class Orphan(Config):
        pass

    with pytest.raises(bs.BroadsheetError, match="Pass the model's class"):
        registry.owner_of(Orphan())


def test_it_compares_alike_by_place_and_by_config(place, tmp_path):
    logs, mine = bs.simulate(10, 30, 80).log().split(0.3), registry.model_type(place(MINE))
    models = {"place": place(MINE), "config": mine.config_type(size=2)}
    result = bs.compare(*logs, models, seeds=1, settings={"place.size": 2}, runs=tmp_path)
    by_place, by_config = result["models"]
    assert by_place["runs"] == by_config["runs"]


def test_a_saved_folder_chooses_no_code(place, tmp_path):
    bs.train(bs.simulate(5, 20, 40).log(), place(MINE)).save(tmp_path / "model")
    # It inherits the name "random", under which it would open with the wrong code.
    with pytest.raises(bs.BroadsheetError, match="'Mine', which is not built in"):
        bs.load(tmp_path / "model")
    manifest = tmp_path / "model" / "manifest.json"
    named = place(MINE + f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"model": named}))
    with pytest.raises(bs.BroadsheetError, match="not built in"):
        bs.load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()
    bs.load(tmp_path / "model", named)
    assert (tmp_path / "ran").exists()
