"""What a client may send, and how slowly, before the application sees a request."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest
import uvicorn
from serving_tools import PATIENCE
from starlette.requests import Request
from starlette.responses import Response

from broadsheet import limits
from broadsheet.serving.connection import Connection


async def measure(scope, receive, send):
    await Response(str(len(await Request(scope, receive).body())))(scope, receive, send)


@contextmanager
def connected(patience=PATIENCE):
    options = {"lifespan": "off", "log_config": None, "timeout_keep_alive": patience}
    server = uvicorn.Server(uvicorn.Config(measure, http=Connection, ws="none", **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            with socket.create_connection(listener.getsockname(), PATIENCE) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def test_an_endless_header_is_cut_off():
    with connected() as client:
        client.sendall(b"GET / HTTP/1.1\r\nX: ")
        with pytest.raises(ConnectionError):
            client.sendall(b"x" * (400 * limits.HEADER_BYTES))


def test_bodies_do_not_count_as_headers():
    size = 10 * limits.HEADER_BYTES
    with connected() as client, client.makefile("rb") as answers:
        for _ in range(2):
            head = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % size
            client.sendall(head + bytes(size))
            assert b"200 OK" in b"".join(iter(answers.readline, b"\r\n"))
            assert int(answers.read(len(str(size)))) == size


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.1\r\nX:"])
def test_a_request_that_never_comes_is_given_up(sent):
    with connected(patience=0.05) as client, suppress(ConnectionError):
        client.sendall(sent)
        while client.recv(1000):
            client.sendall(b"x")
        assert client.recv(1) == b""
