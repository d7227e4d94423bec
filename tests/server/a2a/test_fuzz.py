"""Whatever a caller sends, it gets an answer that the official types can read, and what it said is kept or refused."""

import base64
import itertools
import json

import pytest
from a2a.types import ListTasksResponse, SendMessageResponse, Task
from google.protobuf.json_format import ParseDict
from hypothesis import strategies as st

from postbell.wire.mail import MessageQuery
from tests.fuzzing import cuts, fuzz, spliced, swapped, swaps

PIECES = st.sampled_from([*(bytes([byte]) for byte in b'{}[]",:\\\0\xff'), b"\\ud800", b"9" * 5000, b"[" * 2000])
DAMAGE = st.just([]) | cuts(PIECES, most=2)
PARTS = [
    {"text": "Count", "mediaType": "text/plain"},
    {"raw": "YQ==", "mediaType": "image/png"},
    {"text": "a,1", "filename": "a.csv"},
    {"data": {"shelf": ["B"]}},
    {"url": "urn:stock", "filename": "stock"},
]
LISTING = {"contextId": "c", "status": "TASK_STATE_SUBMITTED", "pageSize": 2, "pageToken": "9000000000000000_9"}
_numbers = itertools.count()


@pytest.fixture
def team(make_hub, pair_on):
    pair = pair_on(make_hub(rate_limit=0))
    pair.task = pair.send(context_id="c").id
    return pair


def outcome(pair, body, kind):
    """None for a refusal."""
    answer = pair.post(body)
    assert (answer.status, answer.json.get("jsonrpc")) == (200, "2.0"), answer.body
    if error := answer.json.get("error"):
        assert error["message"] and error["code"] != -32603 and "result" not in answer.json
        return None
    return ParseDict(answer.json["result"], kind())


@fuzz(70, st.lists(st.sampled_from(PARTS), min_size=1, max_size=3), st.booleans(), swaps(most=2), DAMAGE)
def test_a_damaged_message_reaches_the_agent_whole_or_not_at_all(team, parts, is_reply, changes, damage):
    ids = {"messageId": f"m{next(_numbers):09}", "contextId": "c", "taskId": team.task if is_reply else ""}
    written = spliced(json.dumps(swapped({**ids, "role": "ROLE_USER", "parts": parts}, changes)).encode(), damage)
    # The rest stays sound, since a send that had lost its configuration would wait for the agent.
    params = b'{"message": %b, "configuration": {"returnImmediately": true, "historyLength": 0}}' % written
    [before] = team.caller.sent(MessageQuery(limit=1)).items
    answer = outcome(
        team, b'{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": %b}' % params, SendMessageResponse
    )
    [newest] = team.caller.sent(MessageQuery(limit=1)).items
    if answer is None or newest.id == before.id:
        assert newest.id == before.id and (answer is None or ids["messageId"].encode() not in written)
        return
    message = team.agent.show(newest.id)
    files = [team.agent.download(file.id) for file in message.attachments]
    for part in json.loads(written)["parts"]:
        if (raw := part.get("raw")) is not None:
            assert base64.urlsafe_b64decode(raw + "==") in files
        elif (url := part.get("url")) is not None:
            assert url.rstrip() in message.body
        else:
            data = json.dumps(part.get("data"), separators=(",", ":"), ensure_ascii=False).replace("e+", "e")
            said = data if part.get("text") is None else part["text"]
            assert said in message.body or said.encode() in files


@fuzz(90, st.sampled_from(["GetTask", "ListTasks"]), swaps(most=2), DAMAGE)
def test_a_damaged_request_gets_a_result_or_an_error(team, method, changes, damage):
    listing = LISTING | {"statusTimestampAfter": "2020-01-01T00:00:00Z", "includeArtifacts": True}
    params, kind = ({"id": team.task}, Task) if method == "GetTask" else (listing, ListTasksResponse)
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"historyLength": 1}}
    answer = outcome(team, spliced(json.dumps(swapped(request, changes)).encode(), damage), kind)
    assert answer or changes or damage
    assert answer is None or {task.id for task in getattr(answer, "tasks", [answer])} <= {team.task}
