"""The client's retries, through a real socket in front of a real hub."""

import http.client
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from postbell.client import Client
from postbell.wire.errors import NotFound, PostbellError, Unreachable


class FaultyRelay(BaseHTTPRequestHandler):
    """Passes each request to the hub, then treats the answer as the next of `faults` says."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        relay = self.server
        fault = relay.faults.pop(0) if relay.faults else None
        relay.requests += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(http.client.HTTPConnection(relay.hub)) as hub:
            hub.request(self.command, self.path, body, dict(self.headers))
            response = hub.getresponse()
            status, answer = response.status, response.read()
        if fault in (200, 502):
            status, answer = fault, b"<html>\xff not a hub</html>"
        self.close_connection = fault in ("drop", "cut", "hang up")
        if fault != "drop":
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer[:5] if fault == "cut" else answer)

    do_GET = do_POST


@pytest.fixture
def relay(owner):
    with ThreadingHTTPServer(("127.0.0.1", 0), FaultyRelay) as server:
        server.hub, server.faults, server.requests = owner.url.removeprefix("http://"), [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_send_whose_answers_are_lost_is_stored_once(owner, relay):
    relay.faults += ["drop", "cut", 502]
    with Client(relay.url) as client:
        sent = client.send("li", "Once")
    assert relay.requests == 4
    assert [item.id for item in owner.sent().items] == [sent.id]


def test_a_reopen_whose_answer_is_lost_counts_one_attempt(owner, relay):
    task = owner.send("li", "Again").id
    owner.cancel(task)
    relay.faults += ["drop"]
    with Client(relay.url) as client:
        assert client.reopen(task).attempt == 2


def test_after_giving_up_the_callers_own_key_makes_a_repeat_safe(owner, relay):
    relay.faults += ["drop", "drop"]
    with Client(relay.url, retries=1) as client:
        with pytest.raises(Unreachable):
            client.send("li", "Once", idempotency_key="mine")
        sent = client.send("li", "Once", idempotency_key="mine")
    assert [item.id for item in owner.sent().items] == [sent.id]


def test_an_idle_connection_that_was_closed_costs_no_retry(relay):
    relay.faults += ["hang up"]
    with Client(relay.url, retries=0) as client:
        assert client.whoami().member == client.whoami().member == "owner"


def test_a_refusal_is_raised_as_its_type_and_not_retried(relay):
    with Client(relay.url) as client, pytest.raises(NotFound):
        client.show("zzzzz")
    assert relay.requests == 1


def test_an_address_that_is_not_a_hub_is_called_that(relay):
    relay.faults += [200]
    with Client(relay.url) as client, pytest.raises(PostbellError, match="POSTBELL_URL") as raised:
        client.inbox()
    assert raised.value.code == "not_a_hub"


@pytest.mark.parametrize("content", ["Café\n", "Café\n".encode(), bytearray("Café\n".encode())])
def test_an_attachment_comes_back_as_it_was_given(owner, content):
    assert owner.download(owner.attach("menu.txt", content).id) == "Café\n".encode()


def test_a_scope_of_one_name_is_that_name(owner):
    opened = owner.sessions.open("owner", "runner", scope="li")
    assert [one.scope for one in owner.sessions.list().items if one.id == opened.id] == [["li"]]


def test_a_reply_repeated_with_its_key_is_sent_once(owner):
    task = owner.send("li", "Summarise orders").id
    assert len({owner.reply(task, "By Friday", idempotency_key="mine").id for _ in range(2)}) == 1
