"""The runner's connections to the hub."""

import http.client
import socket
import threading
from contextlib import suppress

from postbell.client import nouns
from postbell.client.transport import Transport
from postbell.wire.errors import Unreachable


class Line(Transport):
    """A transport that another thread can hang up, so that no long poll outlives its runner and takes an order.

    It never retries: each of the runner's loops has its own idea of how long to keep trying.
    """

    def __init__(self, url: str, token: str, timeout: float = 10) -> None:
        super().__init__(url, token, timeout=timeout, retries=0)
        self.hub = nouns.Runner(self)
        self._hung_up = False
        self._callers: dict[int, dict[str, http.client.HTTPConnection | None]] = {}

    def hang_up(self) -> None:
        self._hung_up = True
        for caller in list(self._callers.values()):
            if (connection := caller.get("connection")) and (open_socket := connection.sock):
                with suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)

    def _exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], wait: float
    ) -> http.client.HTTPResponse:
        self._callers[threading.get_ident()] = vars(self._local)
        try:
            if self._hung_up:
                raise Unreachable("The runner has hung up.")
            return super()._exchange(method, path, body, headers, wait)
        finally:
            del self._callers[threading.get_ident()]
