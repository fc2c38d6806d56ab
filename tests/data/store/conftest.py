import pytest
from serving_tools import Postgres

from broadsheet.data.store.store import Store


@pytest.fixture(scope="session")
def postgres():
    with Postgres(fsync=False) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "my store?#1.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(location):
    with Store(location, create=True) as opened:
        yield opened
