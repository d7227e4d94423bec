"""A load generator light enough to share two cores with the server that it measures."""

import asyncio
import itertools
import json
import os
import statistics
import time
from collections import Counter
from dataclasses import dataclass, field

import uvloop

from benchmarks.measure import percentile

TASK = {"to": ["li"], "subject": "Pull this week's metrics", "body": "Followers, posts and replies. CSV is fine. " * 5}

_KEY_PREFIX = os.urandom(6).hex().encode()
_keys = itertools.count()


def request(method, path, token="", body=None):
    """A function that gives the request's bytes. A write gets a new idempotency key each time, as the client's do."""
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {token}\r\n".encode()
    if method == "GET":
        return lambda: head + b"\r\n"
    tail = b"\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(content), content)
    return lambda: b"%bIdempotency-Key: %b%d%b" % (head, _KEY_PREFIX, next(_keys), tail)


class Connection(asyncio.Protocol):
    @classmethod
    async def open(cls, port):
        return (await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port))[1]

    def connection_made(self, transport):
        self.transport, self._received, self._answer = transport, b"", None

    def connection_lost(self, error):
        if self._answer and not self._answer.done():
            self._answer.set_exception(ConnectionError("the server hung up"))

    def ask(self, raw):
        """A future of (status, body)."""
        self._answer = asyncio.get_running_loop().create_future()
        self.transport.write(raw)
        return self._answer

    def data_received(self, data):
        self._received += data
        head, blank, body = self._received.partition(b"\r\n\r\n")
        if blank and len(body) >= int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
            self._received = b""
            if not self._answer.cancelled():
                self._answer.set_result((int(head[9:12]), body))


@dataclass
class Load:
    seconds: float = 0
    latencies: list = field(default_factory=list)
    statuses: Counter = field(default_factory=Counter)

    @property
    def rate(self):
        return len(self.latencies) / self.seconds

    def ms(self, share):
        return percentile(self.latencies, share) * 1000


async def drive(port, requests, seconds, allowed=(200, 201), pause=0):
    """One connection per request function, each asking again as soon as it is answered."""
    load, began = Load(), time.perf_counter()

    async def repeat(make):
        connection = await Connection.open(port)
        while (asked := time.perf_counter()) < began + seconds:
            status, body = await connection.ask(make())
            assert status in allowed, body
            load.latencies.append(time.perf_counter() - asked)
            load.statuses[status] += 1
            if pause:
                await asyncio.sleep(pause)
        connection.transport.close()

    await asyncio.gather(*map(repeat, requests))
    load.seconds = time.perf_counter() - began
    return load


def hammer(port, requests, seconds, **options):
    return uvloop.run(drive(port, requests, seconds, **options))


def alternate(*loads, rounds=5):
    """Run each load in turn, several times, so that a noisy spell hits them all. Returns a list of runs for each."""
    return list(zip(*[[load() for load in loads] for _ in range(rounds)], strict=True))


def pooled(runs):
    """The runs as one, so that a rare stall, such as a checkpoint, counts in full."""
    return Load(sum(run.seconds for run in runs), [latency for run in runs for latency in run.latencies])


def median_ratio(runs, baselines, figure):
    return statistics.median(figure(run) / figure(base) for run, base in zip(runs, baselines, strict=True))


def typical(runs, figure):
    return statistics.median(map(figure, runs))


def rate(load):
    return load.rate


def p50(load):
    return load.ms(0.5)


def p99(load):
    return load.ms(0.99)
