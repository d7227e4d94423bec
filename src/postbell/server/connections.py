"""What one connection may cost, whoever is at its other end. uvicorn bounds only the pause between requests."""

import asyncio
from typing import cast

import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from postbell.server.problems import MEDIA_TYPE
from postbell.wire.errors import Problem

MAX_HEAD_BYTES = 64 * 1024
REQUEST_PATIENCE_SECS = 20
ANSWER_PATIENCE_SECS = 60
"""Longer, because the kernel takes an answer in lumps of a megabyte or more."""
TICK_SECS = 4
"""Visiting a thousand idle connections every second would be a fifth of an idle hub's work."""

_LEAST_BYTES_PER_SEC = 1024
_MAX_PIPELINED = 32
_MAX_DISCARDED_BYTES = 16 * MAX_HEAD_BYTES

_TOO_LARGE = Problem(
    "Request Header Fields Too Large",
    431,
    "The request's address and headers are over 64 KiB. Send less; in a browser, clear this site's cookies.",
    "headers_too_large",
)


class _WholeAnswer:
    """uvicorn writes an answer's head and body apart, which costs two packets and wakes the client twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self._begun = False
        self.close, self.is_closing = transport.close, transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.write(self._head + data)
            self._head = b""
        elif not self._begun and b"\r\ncontent-type: application/json\r\ncontent-length: " in data:
            self._head = data
        else:
            self._transport.write(data)
        self._begun = True


class Connection(HttpToolsProtocol):
    """The server calls `tick` regularly. Counting ticks blames no client for a time when the hub stood still."""

    _expecting = True
    _refused = False
    _head_bytes = 0
    """Received since the last piece of a body, so that a chunked body's trailers count too."""
    _received = 0
    _request_lag = 0.0
    _unsent = 0
    _answer_lag = 0

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        self._expecting = True
        while data and not self._refused and not self.transport.is_closing():
            if not (room := MAX_HEAD_BYTES - self._head_bytes):
                self._refuse()
                break
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)
        if self._refused:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_DISCARDED_BYTES:
                self.transport.abort()

    def on_message_begin(self) -> None:
        self._expecting = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= _MAX_PIPELINED:
            raise OverflowError  # uvicorn answers 400 to whatever the parser's callbacks raise.
        self._head_bytes = 0
        super().on_headers_complete()
        if self.cycle and self.scope["method"] != "HEAD":
            self.cycle.transport = cast(asyncio.Transport, _WholeAnswer(self.transport))

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._expecting, self._head_bytes, self._request_lag = False, 0, 0
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._answer_lag = 0
        super().resume_writing()

    def tick(self) -> None:
        if self._expecting and not self.flow.read_paused:
            self._request_lag = max(0, self._request_lag + TICK_SECS - self._received / _LEAST_BYTES_PER_SEC)
        unsent = self.transport.get_write_buffer_size()
        self._answer_lag = self._answer_lag + TICK_SECS if 0 < self._unsent <= unsent else 0
        self._received, self._unsent = 0, unsent
        if self._request_lag > REQUEST_PATIENCE_SECS or self._answer_lag > ANSWER_PATIENCE_SECS:
            self.transport.abort()

    def _refuse(self) -> None:
        """Closing with input unread would reset the connection, and the client might never see why."""
        self._refused = True
        if self.cycle and not self.cycle.response_complete:
            self.transport.abort()
            return
        body = msgspec.json.encode(_TOO_LARGE)
        headers = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[_TOO_LARGE.status] + headers.encode() + body)
        self.transport.write_eof()
