import os

# Tests run one process per core, so each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# The tests that are about a GPU ask for it by name.
os.environ.setdefault("BROADSHEET_DEVICE", "cpu")

import pytest

pytest.register_assert_rewrite("broadsheet.conformance")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BROADSHEET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def postgres():
    from serving_tools import Postgres

    with Postgres(fsync=False) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Of a new store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "my store?#1.db")
    return request.getfixturevalue("postgres").new_database()
