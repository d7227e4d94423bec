"""The client's retries, through a real socket in front of a real hub."""

import http.client
import io
import json
import os
import threading
import time
import tracemalloc
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from postbell.cli import COMMANDS
from postbell.cli.inputs import upload
from postbell.cli.root import Root
from postbell.client import Client
from postbell.wire.errors import NotFound, PostbellError, Unreachable
from tests.harness import eventually, free_port, refused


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
        if isinstance(fault, threading.Event):
            fault.wait()
            fault = "drop"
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


@pytest.fixture
def lose(relay, monkeypatch):
    """Commands go through the relay. lose(n) lets n requests by, then loses every answer to the next."""
    monkeypatch.setenv("POSTBELL_URL", relay.url)
    monkeypatch.setattr("postbell.client.transport.time", SimpleNamespace(sleep=lambda _: None))
    return lambda passing=0: relay.faults.extend([None] * passing + [502] * 5)


def test_a_command_whose_answer_was_lost_can_be_run_again_and_then_repeated_on_purpose(cli, owner, lose):
    Path("a.txt").write_text("figures")
    words = ("send", "li", "Once", "--attach", "a.txt", "--due", "2h", "-q")
    lose(1)
    assert "may have been stored. Running the same command again" in cli(*words, code=6).err
    (stored,) = owner.sent().items
    cli("send", "li", "Something else")

    again = cli(*words)
    assert again.out.strip() == stored.id and "count as one" in again.err
    assert cli(*words).out.strip() != stored.id
    assert [item.subject for item in owner.sent().items] == ["Once", "Something else", "Once"]


def test_every_write_that_would_double_is_safe_to_run_again(cli, owner, li, lose):
    task = owner.send("li", "Work").id
    for words in (
        ["reply", task, "Soon"],
        ["schedule", "add", "li", "S", "--cron", "0 9 * * *"],
        ["done", task, "-s", "ok"],
    ):
        lose()
        cli(*words, token=li, code=6)
        events = owner.audit.verify().events
        cli(*words, token=li)
        assert owner.audit.verify().events == events


def test_an_old_answer_is_not_given_for_a_state_that_has_changed_since(cli, owner, lose):
    lose()
    cli("agent", "pause", "li", code=6)
    owner.agents.unpause("li")
    cli("agent", "pause", "li")
    assert [agent.breaker for agent in owner.agents.list().items if agent.name == "li"] == ["paused"]


def test_tomorrows_run_of_a_script_is_not_a_retry(cli, hub, owner, lose):
    lose()
    cli("send", "li", "Daily", code=6)
    (slip,) = hub.home.glob("unanswered-*/*")
    os.utime(slip, (time.time() - 23 * 3600,) * 2)
    cli("send", "li", "Daily")
    assert len(owner.sent().items) == 2 and not [*hub.home.glob("unanswered-*/*")]


def test_a_killed_command_is_retried_but_one_that_still_waits_is_repeated(cli, spawn, owner, relay, lose):
    relay.faults.append(frozen := threading.Event())
    waiting = spawn("send", "li", "Twice")
    (first,) = eventually(lambda: owner.sent().items)
    assert cli("send", "li", "Twice", "-q").out.strip() != first.id
    waiting.kill()
    waiting.wait()
    frozen.set()
    assert cli("send", "li", "Twice", "-q").out.strip() == first.id


def test_a_command_tries_a_frozen_hub_once_and_briefly(cli, owner, relay, lose, monkeypatch):
    monkeypatch.setattr("postbell.client.transport._COMMAND_WRITE_SECS", 0.2)
    relay.faults.append(frozen := threading.Event())
    try:
        assert "frozen" in cli("send", "li", "Once", code=6).err
    finally:
        frozen.set()
    assert relay.requests == 1
    monkeypatch.setattr("postbell.client.transport._COMMAND_WRITE_SECS", 10)
    cli("send", "li", "Once")
    assert len(owner.sent().items) == 1


def test_a_tool_call_whose_answer_was_lost_can_be_made_again_and_then_repeated_on_purpose(
    owner, lose, monkeypatch, capsys
):
    def send(id, **arguments):
        call = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "send", "arguments": arguments}}
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(call).encode())))
        assert Root(COMMANDS).run(["mcp"]) == 0
        return json.loads(capsys.readouterr().out)

    lose()
    assert "same arguments is safe" in send(1, to="li", subject="Once", files={"a": "b"})["error"]["message"]
    (stored,) = owner.sent().items
    assert stored.id in send(2, subject="Once", to="li", files={"a": "b"})["result"]["content"][0]["text"]
    send(3, to="li", subject="Once", files={"a": "b"})
    assert len(owner.sent().items) == 2


def test_a_request_that_never_left_is_not_said_to_be_in_doubt(cli, hub, lose, monkeypatch):
    monkeypatch.setenv("POSTBELL_URL", f"http://127.0.0.1:{free_port()}")
    assert "stored" not in cli("send", "li", "Nowhere", code=6).err
    assert not [*hub.home.glob("unanswered-*/*")]


def test_attachments_are_checked_first_and_then_held_one_at_a_time():
    sizes, files = [], [f"{number}.bin" for number in range(10)]
    client = SimpleNamespace(attach=lambda name, content, **_: sizes.append(len(content)) or SimpleNamespace(id=name))
    for file in files:
        Path(file).touch()
        os.truncate(file, 20 << 20)
    with refused("invalid", "typo.bin"):
        upload(client, [*files, "typo.bin"])
    tracemalloc.start()
    upload(client, files)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sizes == [20 << 20] * 10 and peak < 40 << 20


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
