"""Receiving request bodies, within limits of size, time and shape."""

import asyncio

import numpy as np
from starlette.types import Receive

from broadsheet import limits
from broadsheet.serving.access import PUBLIC, Headers
from broadsheet.serving.problems import Refused, overloaded

_SECONDS = 30
_BYTES_HELD = 16 * limits.REQUEST_BYTES  # by all open requests together
_PLAIN = bytes(set(range(256)) - set(b'",[{'))


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    async def receive(self, body: bytearray, path: str, headers: Headers, receive: Receive) -> None:
        """Fills `body`. Release it afterwards, also if this fails."""
        most = limits.PUBLIC_REQUEST_BYTES if path.startswith(PUBLIC) else limits.REQUEST_BYTES
        declared, more = int(headers.get(b"content-length", 0)), True
        try:
            async with asyncio.timeout(_SECONDS):
                while more and max(declared, len(body)) <= most:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise Refused(400, "The connection closed before the body was complete.")
                    body += message["body"]
                    self._held += len(message["body"])
                    if (more := message.get("more_body", False)) and self._held > _BYTES_HELD:
                        raise overloaded()
        except TimeoutError:
            raise Refused(408, f"The body took over {_SECONDS} s to arrive.") from None
        if max(declared, len(body)) > most:
            raise Refused(413, f"The body is over {most:,} bytes. Send it in parts.")
        if body and not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
            raise Refused(415, "Send JSON, with the header Content-Type: application/json.")
        # Parsed, a value of two bytes takes a hundred, and a parser reads all before it checks any.
        if len(body) > limits.JSON_VALUES and count_values(body) > limits.JSON_VALUES:
            raise Refused(
                413, f"The body has over {limits.JSON_VALUES:,} values. Send it in parts."
            )

    def release(self, body: bytearray) -> None:
        self._held -= len(body)


def count_values(document: bytes | bytearray) -> int:
    """The members of all lists and objects in JSON. An empty one counts as having one."""
    unescaped = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    quotes = np.frombuffer(unescaped.translate(None, _PLAIN), np.uint8) == ord('"')
    return len(quotes) - int(np.count_nonzero(np.logical_xor.accumulate(quotes) | quotes))
