import pytest
from typer.testing import CliRunner

import broadsheet as bs
from broadsheet.cli.app import app


@pytest.fixture(scope="session")
def logs():
    return bs.simulate(40, 80, 600).log().split(0.3)


@pytest.fixture(scope="session")
def command():
    def run(*words):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run
