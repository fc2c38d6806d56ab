import pytest

import broadsheet as bs


@pytest.fixture(scope="session")
def site():
    return bs.simulate(users=60, items=1500, impressions=1500, days=3)


@pytest.fixture(scope="session")
def trained(site):
    return bs.train(site.log(), "similar-text", encoder="words")


@pytest.fixture
def rec(trained):
    return trained.copy()
