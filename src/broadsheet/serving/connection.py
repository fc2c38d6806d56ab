"""Limits on what a client sends before the application sees a request."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from broadsheet import limits


class Connection(HttpToolsProtocol):
    """uvicorn's parser keeps headers of any length, and waits for them for ever."""

    _head_bytes = 0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > limits.HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {limits.HEADER_BYTES:,} bytes.")
        elif self.cycle is None or self.cycle.response_complete:
            self._expect_request()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self._stop_waiting()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def _expect_request(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
