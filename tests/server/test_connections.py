"""What a client that is slow, silent or too talkative can cost the hub."""

import contextlib
import random
import socket
import tracemalloc
from urllib.parse import urlsplit

import pytest

from postbell.server import connections
from tests.harness import eventually

MIB = 1024 * 1024


@pytest.fixture
def connect(hub):
    with contextlib.ExitStack() as stack:

        def connect(sending=b""):
            client = stack.enter_context(socket.socket())
            client.settimeout(20)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", urlsplit(hub.url).port))
            client.sendall(sending)
            return client

        yield connect


def head(hub, line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", f"Authorization: Bearer {hub.owner_token}", *headers, "", ""]).encode()


def until_closed(client):
    received = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := client.recv(MIB):
            received += piece
    return bytes(received)


def test_headers_are_taken_up_to_64_kib_and_refused_past_it(hub, connect):
    spare = 64 * 1024 - len(head(hub, "GET /v1/me", "Connection: close", "X: "))
    for size, status in ((spare, b"200"), (spare + 1, b"431")):
        client = connect(head(hub, "GET /v1/me", "Connection: close", "X: " + "a" * size))
        assert until_closed(client).split()[1] == status
    for path, headers in (("/" + "a" * 70_000, {}), ("/healthz", {f"X-{n}": "a" * 99 for n in range(2000)})):
        answer = hub.http("GET", path, token="", headers=headers)
        assert (answer.status, answer.json["code"]) == (431, "headers_too_large")


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /healthz HTTP/1.1\r\nX: ", b"a"),
        (b"POST /login HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"X: a\r\n"),
        (b"", b"GET /healthz HTTP/1.1\r\n\r\n"),
    ],
    ids=["header", "trailers", "pipelined requests"],
)
def test_a_client_that_never_stops_is_cut_off(hub, connect, start, filler):
    with pytest.raises(ConnectionError):
        connect(start).sendall(filler * (32 * MIB // len(filler)))
    assert hub.owner.health().status == "ok"


def test_silent_half_sent_and_unread_requests_are_closed_but_a_long_poll_is_not(hub, connect, monkeypatch):
    monkeypatch.setattr(connections, "TICK_SECS", 1)
    monkeypatch.setattr(connections, "REQUEST_PATIENCE_SECS", 1)
    monkeypatch.setattr(connections, "ANSWER_PATIENCE_SECS", 0)
    file = hub.owner.attach("large.bin", bytes(12 * MIB))
    unread = connect(head(hub, f"GET /v1/attachments/{file.id}"))
    wait = b'{"timeout_seconds": 4}'
    polling = connect(head(hub, "POST /v1/rings/wait", "Connection: close", f"Content-Length: {len(wait)}") + wait)
    stalled = [
        connect(),
        connect(b"GET /healthz HTTP/1.1\r\nX: a"),
        connect(head(hub, "POST /v1/messages", "Content-Length: 100") + b"{"),
        connect(head(hub, "GET /v1/me") + b"GET /v1"),
    ]
    dripping = connect(b"GET /healthz HTTP/1.1\r\nX: ")
    with pytest.raises(ConnectionError):
        eventually(lambda: dripping.sendall(b"a"), timeout=20)
    assert [until_closed(client)[:12] for client in stalled] == [b"", b"", b"", b"HTTP/1.1 200"]
    assert until_closed(polling).startswith(b"HTTP/1.1 200")
    assert len(until_closed(unread)) < file.size


def test_a_stalled_download_holds_only_a_few_slices_of_its_file(hub, connect):
    content = random.Random(1).randbytes(20 * MIB + 1)
    file = hub.owner.attach("large.bin", content)
    tracemalloc.start()
    try:
        for _ in range(4):
            assert connect(head(hub, f"GET /v1/attachments/{file.id}")).recv(12) == b"HTTP/1.1 200"
        assert hub.owner.download(file.id) == content
        assert tracemalloc.get_traced_memory()[0] < file.size
    finally:
        tracemalloc.stop()
