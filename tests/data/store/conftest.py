import pytest

from broadsheet.data.store.store import Store


@pytest.fixture
def store(location):
    with Store(location, create=True) as opened:
        yield opened
