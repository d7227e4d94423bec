"""Cards, and the requests that the official client would never make."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from a2a.types import AgentCard, SendMessageResponse, StreamResponse
from google.protobuf.json_format import ParseDict

from tests.harness import refused

REASONS = {-32001: "TASK_NOT_FOUND", -32003: "PUSH_NOTIFICATION_NOT_SUPPORTED", -32004: "UNSUPPORTED_OPERATION"}


def card(hub, name, token=""):
    return hub.http("GET", f"/a2a/{name}/.well-known/agent-card.json", token=token)


def message(**fields):
    fields = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Count"}], **fields}
    return {"message": fields, "configuration": {"returnImmediately": True}}


@pytest.mark.parametrize("kind", ["agent", "pool"])
def test_a_card_tells_a_stranger_nothing_until_it_is_made_public(pair, kind, cli, monkeypatch):
    hub, name = pair.hub, f"{pair.name}-{kind}"
    before = card(hub, name).json
    hub.owner.members.add(name, kind, description="Counts stock", members=[pair.name] if kind == "pool" else [])
    assert card(hub, name).json == before
    full = ParseDict(card(hub, name, pair.caller.token).json, AgentCard())
    assert (full.name, full.description, full.skills[0].description) == (name, "Counts stock", "Counts stock")
    assert full.security_schemes["bearer"].http_auth_security_scheme.scheme == "Bearer"
    assert "bearer" in full.security_requirements[0].schemes
    assert (full.capabilities.streaming, full.capabilities.push_notifications) == (True, False)
    with refused("not_permitted"):
        pair.caller.members.set_public(name)
    monkeypatch.setenv("POSTBELL_URL", hub.url)
    cli("member", "public", name, token=hub.owner_token)
    assert ParseDict(card(hub, name).json, AgentCard()) == full
    cli("member", "public", name, "--off", token=hub.owner_token)
    assert card(hub, name).json == before
    assert [event.recipient for event in hub.events(action="member_public")].count(name) == 2


def test_a_card_has_every_required_field_and_a_tag_that_changes_with_it(pair):
    answer, path = card(pair.hub, pair.name), f"/a2a/{pair.name}/.well-known/agent-card.json"
    required = "name description version capabilities skills defaultInputModes defaultOutputModes"
    assert all(answer.json[field] for field in required.split())
    assert all(answer.json["skills"][0][field] for field in ("id", "name", "description", "tags"))
    interface = {"url": f"{pair.hub.url}/a2a/{pair.name}", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    assert answer.json["supportedInterfaces"] == [interface] and "max-age" in answer.headers["Cache-Control"]
    known = {"If-None-Match": answer.headers["ETag"]}
    assert pair.hub.http("GET", path, token="", headers=known).status == 304
    assert pair.hub.http("GET", path, token="", headers={**known, "Host": "localhost"}).status == 200


def test_a_removed_agents_card_is_no_longer_public(pair):
    hub, name = pair.hub, f"{pair.name}-gone"
    before = card(hub, name).json
    hub.owner.members.add(name, description="Counts stock")
    hub.owner.members.set_public(name)
    hub.owner.members.remove(name)
    assert card(hub, name).json == before


def test_only_agents_and_pools_take_work(pair):
    for name in ("owner", "nobody", "a%00b"):
        assert card(pair.hub, name, pair.caller.token).status == 404
        pair.name = name
        assert pair.rpc("SendMessage", message()).json["code"] == "unknown_member"


def test_a_missing_wrong_or_revoked_token_is_challenged_even_by_a_public_agent(pair):
    pair.hub.owner.members.set_public(pair.name)
    pair.hub.owner.sessions.revoke(pair.caller.session_id)
    for token in ("", "wrong", pair.caller.token):
        answer = pair.rpc("SendMessage", message(), token)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert not pair.agent.inbox().items


def test_each_bad_request_gets_its_code_and_stores_nothing(pair):
    for body, code in (
        (b'{"jsonrpc": ', -32700),
        (b"\xff", -32700),
        ([], -32600),
        ({"jsonrpc": "2.0", "method": "GetTask"}, -32600),
        ({"jsonrpc": "2.0", "id": {}, "method": "GetTask"}, -32600),
    ):
        answer = pair.post(body)
        assert (answer.status, answer.json["id"], answer.json["error"]["code"]) == (200, None, code), body
    for body in ({"jsonrpc": "1.0", "id": "a", "method": "GetTask"}, {"jsonrpc": "2.0", "id": "a"}):
        answer = pair.post(body).json
        assert (answer["id"], answer["error"]["code"]) == ("a", -32600)
    bad_parts = [{}, {"text": " "}, {"text": "a", "url": "b"}, {"raw": "!"}, {"text": "\0"}, {"text": "x" * 1_100_000}]
    bad_parts += [{"raw": "YQ==", "filename": "../a"}, {"text": pair.caller.token}]
    bad_lists = [{"pageSize": 0}, {"pageSize": 101}, {"pageToken": "x"}, {"status": "OPEN"}, {"historyLength": -1}]
    for method, params, code in (
        ("Nothing", {}, -32601),
        *(("SendMessage", params, -32602) for params in ({}, [], "x", message(parts=[]), message(messageId=""))),
        ("SendMessage", message(role="ROLE_AGENT"), -32602),
        ("SendMessage", message(contextId="c" * 256), -32602),
        *(("SendMessage", message(parts=[part]), -32602) for part in bad_parts),
        *(("ListTasks", params, -32602) for params in (*bad_lists, {"statusTimestampAfter": "-1"})),
        *(("GetTask", params, -32602) for params in ({}, {"id": "a\0"}, {"id": "a", "historyLength": -1})),
        *((method, {"id": "missing"}, -32001) for method in ("GetTask", "CancelTask", "SubscribeToTask")),
        *((f"{verb}TaskPushNotificationConfig", {}, -32003) for verb in ("Create", "Get", "Delete")),
        ("ListTaskPushNotificationConfigs", {}, -32003),
        ("SendMessage", {**message(), "configuration": {"taskPushNotificationConfig": {"url": pair.hub.url}}}, -32003),
        ("GetExtendedAgentCard", {}, -32004),
    ):
        answer = pair.rpc(method, params).json
        assert (answer["id"], answer["error"]["code"]) == (7, code), str(params)[:200]
        [info] = answer["error"]["data"]
        assert answer["error"]["message"] and {*answer["error"]} == {"code", "message", "data"}
        assert (info["@type"], info["domain"]) == ("type.googleapis.com/google.rpc.ErrorInfo", "a2a-protocol.org")
        assert info["reason"] == REASONS.get(code, info["reason"])
    assert pair.rpc("ListTasks", {}, **{"Content-Type": "text/plain"}).json["error"]["code"] == -32005
    assert not pair.agent.inbox().items


def test_only_version_one_is_spoken(pair):
    def code(version, method="GetTask", query=""):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"id": "missing"}}
        headers = {} if version is None else {"a2a-version": version}
        return pair.hub.http("POST", f"/a2a/{pair.name}{query}", body, pair.caller.token, headers).json["error"]["code"]

    assert {code(version) for version in ("", "0.3", "1", "1.1", "2.0")} == {-32009}
    assert {code(None, "tasks/get"), code(None, query="?A2A-Version=0.3")} == {-32009}
    assert {code("1.0"), code("1.0.2"), code(None), code(None, query="?A2A-Version=1.0")} == {-32001}


def test_a_closing_slash_an_unknown_extension_and_any_media_type_are_accepted(pair):
    name, pair.name = pair.name, f"{pair.name}/"
    params = message(parts=[{"raw": "YQ==", "mediaType": "application/x-stock"}], extensions=["urn:stock"])
    answer = pair.rpc("SendMessage", params, **{"A2A-Extensions": "urn:stock,urn:shelves"})
    assert (answer.headers["Content-Type"], answer.json["jsonrpc"]) == ("application/json", "2.0")
    assert pair.agent.show(answer.json["result"]["task"]["id"]).attachments[0].size == 1
    assert "*/*" in card(pair.hub, name).json["defaultInputModes"]


def test_any_protojson_is_read_and_answers_hold_only_the_specifications_fields(pair):
    parts = [{"raw": "-_8", "filename": "a.bin", "media_type": None}]
    params = message(parts=parts, context_id="ours", taskId=None, fromTheFuture=1)
    task = ParseDict(pair.rpc("SendMessage", params).json["result"], SendMessageResponse()).task
    assert task.context_id == "ours"
    assert pair.agent.download(pair.agent.show(task.id).attachments[0].id) == b"\xfb\xff"
    pair.agent.done(task.id, "Counted.")
    stream = pair.rpc("SendStreamingMessage", params)
    assert stream.headers["Content-Type"].startswith("text/event-stream")
    event = json.loads(stream.body.removeprefix(b"data: "))
    assert (event["id"], len(ParseDict(event["result"], StreamResponse()).task.artifacts)) == (7, 1)


def test_the_hubs_rate_and_public_address_apply(make_hub, pair_on):
    pair = pair_on(make_hub(rate_limit=2, public_url="https://hub.example"))
    assert card(pair.hub, "li").json["supportedInterfaces"][0]["url"] == "https://hub.example/a2a/li"
    assert any(pair.rpc("SendMessage", message(messageId=str(number))).status == 429 for number in range(200))


IDLE_HUB = """
import sys
from tests.harness import ThreadHub

def loaded():
    print(*sorted(name for name in sys.modules if "a2a" in name or "delegation" in name or "protobuf" in name))

hub = ThreadHub(sys.argv[1]).start()
hub.agent("li").inbox()
loaded()
hub.http("POST", "/a2a/li", {})
loaded()
hub.stop()
"""


def test_a_running_hub_loads_only_the_two_routes_until_the_first_call(hub):
    hub.stop()  # It leaves a store, which the process need not build.
    command = [sys.executable, "-c", IDLE_HUB, hub.home]
    before, after = subprocess.check_output(command, cwd=Path(__file__).parents[3], text=True).splitlines()
    assert before == "postbell.server.a2a" and "postbell.hub.work.delegation" in after.split()
