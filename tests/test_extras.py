import shlex
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from broadsheet.errors import BroadsheetError
from broadsheet.extras import needing

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("extra", "module"),
    [
        ("serve", "starlette.routing"),
        ("serve", "prometheus_client"),
        ("serve", "psycopg"),
        ("tune", "optuna"),
        ("ray", "ray.data"),
        ("index", "usearch"),
    ],
)
def test_the_advice_installs_the_extra_into_this_python_and_nothing_else(extra, module):
    with pytest.raises(BroadsheetError) as caught, needing(extra):
        raise ModuleNotFoundError(name=module)
    python, *words = shlex.split(str(caught.value).partition("Run: ")[2])
    wanted = PROJECT["optional-dependencies"][extra]
    assert (python, words[:3]) == (sys.executable, ["-m", "pip", "install"])
    assert Counter(map(Requirement, words[3:])) == Counter(map(Requirement, wanted))


def test_another_missing_module_is_not_blamed_on_the_extra():
    with pytest.raises(ModuleNotFoundError), needing("tune"):
        raise ModuleNotFoundError(name="fastapi")
