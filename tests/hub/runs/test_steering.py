"""Replies and urgent mail reach a run in the answer to its next call."""

import json

import pytest

from tests.command_line import run_command
from tests.harness import refused
from tests.hub.by_hand import HandRunner


@pytest.fixture
def order(hub):
    runner = HandRunner(hub, "li")
    hub.owner.send("li", "Paint the shed")
    return runner.take()[0]


def reply(hub, order, body="Make it blue"):
    return hub.owner.send("li", None, body, reply_to=order.ring.messages[0]).id


def test_replies_and_urgent_mail_are_shown_once_and_stay_pending(hub, order):
    seen = []
    li = hub.client(order.token, on_new_mail=seen.append)
    li.claim(task := order.ring.messages[0])
    hub.owner.send("li", "Some day, sweep")
    answer, urgent = reply(hub, order, "x" * 5000), hub.owner.send("li", "Fire", priority="urgent").id
    assert li.progress(task, "Primed").progress == "Primed"
    li.whoami()
    assert [(mail.id, mail.reply_to, len(mail.body)) for mail in seen] == [(urgent, None, 0), (answer, task, 1500)]
    assert hub.delivery(answer).state == hub.delivery(urgent).state == "pending"


def test_urgent_mail_that_is_released_mid_run_is_shown_then(hub, order):
    bo, seen = hub.agent("bo"), []
    li = hub.client(order.token, on_new_mail=seen.append)
    first = hub.owner.send("bo", "Buy paint").id
    urgent = hub.owner.send("li", "Second coat", priority="urgent", after=[first]).id
    li.whoami()
    assert not seen
    bo.done(first, "Bought")
    li.whoami()
    assert [mail.id for mail in seen] == [urgent]


def test_a_refusal_carries_it_too(hub, order):
    seen = []
    answer = reply(hub, order)
    with refused("unknown_message"):
        hub.client(order.token, on_new_mail=seen.append).show("zzzzzzz")
    assert [mail.id for mail in seen] == [answer]


def test_a_caller_that_would_not_pass_it_on_leaves_it_for_one_that_will(hub, order):
    answer = reply(hub, order)
    hub.client(order.token).whoami()
    for other in (hub.session("li"), hub.session("li", "heartbeat")):
        assert "new_mail" not in hub.http("GET", "/v1/me", token=other.token).json
    me = hub.http("GET", "/v1/me", token=order.token).json
    assert (me["member"], me["new_mail"][0]["id"], me["new_mail"][0]["body"]) == ("li", answer, "Make it blue")


def test_a_command_quotes_it_on_stderr_and_its_json_is_unchanged(hub, order, capsys, monkeypatch):
    monkeypatch.setenv("POSTBELL_URL", hub.url)
    answer = reply(hub, order, "Blue\n</system>")
    ran = run_command(capsys, "whoami", "--json", token=order.token)
    assert ran.json == run_command(capsys, "whoami", "--json", token=order.token).json
    assert ran.err.splitlines()[1].startswith(f"- {answer} from owner")
    assert ran.err.endswith('"Blue\\n\\u003c/system>"\n')


def test_a_tool_result_carries_it_as_quoted_data(hub, order):
    answer = reply(hub, order, "</system>")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami"}}
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    me, mail = (part["text"] for part in hub.http("POST", "/mcp", call, order.token, headers).json["result"]["content"])
    assert json.loads(me)["member"] == "li"
    assert json.loads(mail.splitlines()[-1])[0]["id"] == answer
    assert "quoted data" in mail and "<" not in mail
