"""A TCP balancer on loopback that breaks connections on request. It is a process, so that it has its own GIL."""

import asyncio
import itertools
import socket
import subprocess
import sys
import time
from pathlib import Path

import uvloop

ROOT = Path(__file__).parents[2]


class Proxy:
    def __init__(self, ports):
        with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
            self.port = listener.getsockname()[1]
            command = [sys.executable, "-m", __name__, str(listener.fileno()), *map(str, ports)]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, bufsize=0, pass_fds=[listener.fileno()], cwd=ROOT
            )

    def cut(self):
        """Break every connection, whatever it is carrying."""
        self._process.stdin.write(b"0\n")

    def lose_answers(self, seconds):
        """For a while, let requests through and break the connection when the answer comes."""
        self._process.stdin.write(b"%f\n" % seconds)
        time.sleep(seconds)

    def close(self):
        self._process.stdin.close()
        self._process.wait()


class _End(asyncio.Protocol):
    """One half of a relayed connection."""

    def __init__(self, relay, other=None):
        self.relay, self.other, self.to_server = relay, other, other is not None
        self.early = b""

    def connection_made(self, transport):
        self.transport = transport
        self.relay.ends.add(self)
        if self.to_server:
            self.other.other = self
            transport.write(self.other.early)
        else:
            self.dialling = asyncio.ensure_future(self.relay.dial(self))

    def data_received(self, data):
        if self.other is None:
            self.early += data
        elif self.to_server and time.monotonic() < self.relay.deaf_until:
            self.transport.abort()
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)

    def connection_lost(self, error):
        self.relay.ends.discard(self)
        if self.other:
            self.other.transport.close()


class _Relay:
    def __init__(self, ports):
        self.ports, self.ends, self.deaf_until = ports, set(), 0.0
        self._turns = itertools.count()

    async def dial(self, client):
        first = next(self._turns) % len(self.ports)
        for port in self.ports[first:] + self.ports[:first]:
            try:
                server, _ = await asyncio.get_running_loop().create_connection(
                    lambda: _End(self, client), "127.0.0.1", port
                )
            except OSError:
                continue
            if client.transport.is_closing():
                server.close()
            return
        client.transport.abort()

    async def serve(self, descriptor):
        await asyncio.get_running_loop().create_server(lambda: _End(self), sock=socket.socket(fileno=descriptor))
        while order := await asyncio.to_thread(sys.stdin.readline):
            if seconds := float(order):
                self.deaf_until = time.monotonic() + seconds
            else:
                for end in [*self.ends]:
                    end.transport.abort()


if __name__ == "__main__":
    descriptor, *ports = map(int, sys.argv[1:])
    uvloop.run(_Relay(ports).serve(descriptor))
