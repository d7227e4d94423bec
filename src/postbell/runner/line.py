"""The runner's connections to the hub."""

import socket
import threading
from contextlib import suppress
from weakref import WeakSet

from postbell.client import nouns
from postbell.client.connection import Connection
from postbell.client.transport import Transport
from postbell.wire.errors import Unreachable


class Line(Transport):
    """A transport whose calls another thread can abort, so that no long poll outlives its runner and takes an order.

    It never retries: each of the runner's loops has its own idea of how long to keep trying.
    """

    def __init__(self, url: str, token: str, timeout: float = 10) -> None:
        super().__init__(url, token, timeout=timeout, retries=0)
        self.hub = nouns.Runner(self)
        self._aborted = False
        self._connections: WeakSet[Connection] = WeakSet()
        self._lock = threading.Lock()

    def abort_all_calls(self) -> None:
        """Those that any thread is making now, and all later ones."""
        with self._lock:
            self._aborted = True
            for connection in self._connections:
                with suppress(OSError):
                    connection.socket.shutdown(socket.SHUT_RDWR)

    def _connect(self) -> Connection:
        connection = super()._connect()
        with self._lock:
            if self._aborted:
                connection.close()
                raise Unreachable("The runner has closed this connection to the hub.")
            self._connections.add(connection)
        return connection
