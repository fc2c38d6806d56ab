"""What is refused before any cluster starts."""

import os
import socket
import sys

import pytest

import broadsheet as bs
from broadsheet import executor


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "from 1 to"),
        ({"workers": 10**6}, "from 1 to"),
        ({"address": ""}, "HOST:PORT"),
        ({"address": "auto"}, "HOST:PORT"),
        ({"address": "ray://127.0.0.1:10001"}, "HOST:PORT"),
        ({"address": "127.0.0.1:99999"}, "HOST:PORT"),
    ],
)
def test_bad_options_are_refused_and_change_nothing(options, message):
    before = dict(os.environ)
    with pytest.raises(bs.BroadsheetError, match=message), bs.cluster(**options):
        pass
    assert dict(os.environ) == before
    assert not executor.current().remote


def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(bs.BroadsheetError, match=address), bs.cluster(address=address):
            pass


def test_without_ray_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(bs.BroadsheetError, match=r"pip install .*ray"), bs.cluster(2):
        pass
