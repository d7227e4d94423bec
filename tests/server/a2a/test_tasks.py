"""A task's life, as the official client sees it."""

import functools
import json
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from a2a.client import A2AClientError
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Part,
    Role,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import (
    InternalError,
    InvalidParamsError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from google.protobuf.json_format import ParseDict

from postbell.server.a2a.views import INLINE_BYTES
from postbell.store.tables.reviews import ReviewersRow
from tests.harness import eventually


def state(task):
    return TaskState.Name(task.status.state).removeprefix("TASK_STATE_")


def said(task):
    return task.status.message.parts[0].text


def get(pair, task, sdk=None, **options):
    return pair.run((sdk or pair.sdk()).get_task(GetTaskRequest(id=task.id, **options)))


def listed(pair, sdk=None, **filters):
    return pair.run((sdk or pair.sdk()).list_tasks(ListTasksRequest(**filters)))


def finish(pair, task_id, summary="Counted.", **files):
    ids = [pair.agent.attach(f"{name}.csv", content).id for name, content in files.items()]
    pair.agent.done(task_id, summary, attachments=ids)


def test_a_message_becomes_the_callers_audited_task_and_its_results_are_artifacts(pair):
    task = pair.send("Count the stock\nAll of it.")
    message = pair.agent.show(task.id)
    assert (state(task), message.sender, message.subject) == ("SUBMITTED", pair.caller_name, "Count the stock")
    assert task.context_id and task.id != pair.send().id
    assert [event.session for event in pair.hub.events(action="send", message=task.id)] == [pair.caller.session_id]
    pair.agent.progress(task.id, "Half way")
    assert (state(working := get(pair, task)), said(working)) == ("WORKING", "Half way")
    finish(pair, task.id, stock=b"a,1\n")
    summary, file = (artifact.parts[0] for artifact in get(pair, task).artifacts)
    assert (summary.text, file.filename, file.media_type, file.raw) == ("Counted.", "stock.csv", "text/csv", b"a,1\n")
    assert pair.hub.owner.audit.verify().ok


def test_text_data_and_files_come_in_and_a_url_stays_words(pair):
    data = ParseDict({"data": {"shelf_id": "B"}}, Part())
    parts = [Part(raw=b"\xff\x00", filename="scan.bin"), Part(raw=b"png", media_type="image/png")]
    link = f"{pair.hub.url}/healthz"
    message = pair.agent.show(pair.send("Count", data, *parts, Part(url=link)).id)
    assert '```json\n{"shelf_id":"B"}\n```' in message.body and link in message.body
    assert [(file.name, file.size) for file in message.attachments] == [("scan.bin", 2), ("part-4.png", 3)]


def test_a_large_file_goes_in_whole_and_comes_out_as_a_link_that_needs_the_token(pair):
    content = b"x" * (INLINE_BYTES + 1)
    task = pair.send(Part(raw=content[:3_000_000], filename="in.csv"))
    assert pair.agent.download(pair.agent.show(task.id).attachments[0].id) == content[:3_000_000]
    finish(pair, task.id, out=content)
    path = get(pair, task).artifacts[1].parts[0].url.removeprefix(pair.hub.url)
    assert pair.hub.http("GET", path, token=pair.caller.token).body == content
    assert pair.hub.http("GET", path, token="").status == 401


def test_a_blocking_send_returns_at_a_question_and_the_next_message_answers_it(pair):
    with ThreadPoolExecutor() as threads:
        threads.submit(lambda: pair.agent.block(pair.arrival(), "Which shelf?"))
        task = pair.send(wait=True, message_id="first", context_id="stocktake")
        assert (state(task), task.context_id) == ("INPUT_REQUIRED", "stocktake") and "Which shelf?" in said(task)

        def carry_on():
            eventually(lambda: pair.hub.delivery(task.id).state == "pending")
            pair.agent.claim(task.id)
            finish(pair, task.id)

        threads.submit(carry_on)
        done = pair.send("Shelf B", wait=True, message_id="second", task_id=task.id)
    assert (state(done), done.id, done.context_id) == ("COMPLETED", task.id, "stocktake")
    assert [turn.role for turn in done.history] == [Role.ROLE_USER, Role.ROLE_AGENT, Role.ROLE_USER]
    assert done.history[0].message_id == "first"
    assert [turn.parts[0].text for turn in get(pair, task, history_length=1).history] == ["Shelf B"]
    assert not get(pair, task, history_length=0).history
    assert not pair.caller.inbox().items


def test_work_in_review_is_working_and_shows_no_results_and_a_reviewer_may_ask(pair):
    reviewer, task = pair.hub.agent(name := f"{pair.name}-reviewer"), pair.send()

    def require_review(act):
        seq = act.tx.value("SELECT seq FROM messages WHERE id = :id", id=task.id)
        act.tx.insert(ReviewersRow, seq=seq, names=f'["{name}"]')

    pair.hub.do(require_review)
    finish(pair, task.id, stock=b"1")
    assert (state(now := get(pair, task)), said(now), [*now.artifacts]) == ("WORKING", "The work is in review.", [])
    reviewer.block(review := reviewer.inbox().items[0].id, "Do returns count?")
    assert state(now := get(pair, task)) == "INPUT_REQUIRED" and "Do returns count?" in said(now)
    assert state(pair.send("No", task_id=task.id)) == "WORKING"
    reviewer.claim(review)
    reviewer.done(review, "Right", verdict="accept")
    assert (state(now := get(pair, task)), len(now.artifacts)) == ("COMPLETED", 2)


def test_a_pools_task_is_followed_to_the_agent_that_takes_it(pair):
    pair.hub.owner.members.add(pool := f"{pair.name}-pool", "pool", members=[pair.name])
    task = pair.send(sdk=(sdk := pair.sdk(to=pool)))
    assert pair.agent.wait(5).messages == [task.id]
    assert state(get(pair, task, sdk)) == "SUBMITTED"
    pair.agent.fail(task.id, "No access")
    assert [(state(one), said(one)) for one in listed(pair, sdk).tasks] == [("FAILED", "No access")]


def test_a_repeated_message_makes_one_task(pair):
    file = Part(raw=b"1", filename="a.csv")
    task = pair.send("Count", file, message_id="once")
    for _ in range(2):
        pair.send("Also the cellar", message_id="more", task_id=task.id)
    assert len(get(pair, task).history) == 2
    pair.agent.claim(task.id)
    finish(pair, task.id)
    assert (state(again := pair.send("Count", file, message_id="once", wait=True)), again.id) == ("COMPLETED", task.id)
    assert listed(pair).total_size == 1


def test_other_content_under_a_used_message_id_is_another_message_up_to_a_limit(pair, monkeypatch):
    monkeypatch.setattr("postbell.hub.work.delegation.MAX_KEY_USES", 6)
    send = functools.partial(pair.send, sdk=pair.sdk(), message_id="1 1")

    def four():
        file = Part(raw=b"1", filename="a.csv")
        return [task.id for task in (send("Count"), send("Sweep"), send("Count", file), send("Count", context_id="c"))]

    ids = four()
    assert len({*ids}) == 4 and four() == ids
    for task_id in ids[:2] * 2:
        history = send("Count", task_id=task_id).history
        assert [(turn.message_id, turn.task_id) for turn in history] == [("1 1", task_id)] * 2
    with pytest.raises(InvalidParamsError, match="already used for 6"):
        send("Mop")


def test_a_message_for_another_context_a_missing_task_or_an_ended_one_is_refused(pair):
    task, sdk = pair.send(), pair.sdk()
    with pytest.raises(InvalidParamsError, match="context"):
        pair.send(task_id=task.id, context_id="another")
    with pytest.raises(TaskNotFoundError):
        pair.send(task_id="missing")
    assert state(pair.run(sdk.cancel_task(CancelTaskRequest(id=task.id)))) == "CANCELED"
    assert pair.hub.delivery(task.id).state == "cancelled"
    with pytest.raises(UnsupportedOperationError):
        pair.send(task_id=task.id)
    with pytest.raises(UnsupportedOperationError):
        pair.rest(pair.sdk(streaming=True).subscribe(SubscribeToTaskRequest(id=task.id)))
    with pytest.raises(TaskNotCancelableError):
        pair.run(sdk.cancel_task(CancelTaskRequest(id=task.id)))


def test_every_stream_starts_with_the_task_has_the_same_events_and_ends_with_it(pair):
    sdk = pair.sdk(streaming=True)
    sending = sdk.send_message(pair.request())
    task = pair.run(anext(sending)).task
    watching, leaving = (sdk.subscribe(SubscribeToTaskRequest(id=task.id)) for _ in range(2))
    assert [pair.run(anext(events)).task.id for events in (watching, leaving)] == [task.id, task.id]
    pair.run(leaving.aclose())
    pair.agent.progress(task.id, "Half way")
    assert [said(pair.run(anext(events)).status_update) for events in (sending, watching)] == ["Half way"] * 2
    finish(pair, task.id, stock=b"1")
    *artifacts, last = events = pair.rest(sending)
    assert [event.artifact_update.artifact.name for event in artifacts] == ["summary", "stock.csv"]
    assert (state(last.status_update), last.status_update.context_id) == ("COMPLETED", task.context_id)
    assert pair.rest(watching) == events


def test_streams_that_read_at_different_moments_still_get_the_same_events(pair):
    task, sdk = pair.send(), pair.sdk(streaming=True)
    pair.agent.claim(task.id)
    first = sdk.subscribe(SubscribeToTaskRequest(id=task.id))
    pair.run(anext(first))
    [listener] = eventually(lambda: pair.hub.hub.signals._listeners.get(f"@{pair.caller_name}"))
    second = sdk.subscribe(SubscribeToTaskRequest(id=task.id))
    pair.run(anext(second))
    listener.nudge = lambda: None
    for step in ("One", "Two"):
        pair.agent.progress(task.id, step)
        assert said(pair.run(anext(second)).status_update) == step
    del listener.nudge
    finish(pair, task.id)
    one, two, *rest = pair.rest(first)
    assert (said(one.status_update), said(two.status_update), rest) == ("One", "Two", pair.rest(second))


def test_a_subscription_outlasts_a_question_and_never_goes_back_to_submitted(pair):
    task = pair.send()
    pair.agent.block(task.id, "Which shelf?")
    events = pair.sdk(streaming=True).subscribe(SubscribeToTaskRequest(id=task.id))
    assert state(pair.run(anext(events)).task) == "INPUT_REQUIRED"
    assert pair.send("Shelf B", task_id=task.id).context_id == task.context_id
    assert state(pair.run(anext(events)).status_update) == "WORKING"
    pair.run(pair.sdk().cancel_task(CancelTaskRequest(id=task.id)))
    assert [state(event.status_update) for event in pair.rest(events)] == ["CANCELED"]


def test_a_stream_ends_with_its_token_while_another_goes_on(pair):
    task, other = pair.send(), pair.hub.session(pair.caller_name)
    revoked, living = (
        pair.sdk(token, streaming=True).subscribe(SubscribeToTaskRequest(id=task.id)) for token in (None, other.token)
    )
    assert [pair.run(anext(events)).task.id for events in (revoked, living)] == [task.id] * 2
    pair.hub.owner.sessions.revoke(pair.caller.session_id)
    pair.agent.fail(task.id, "No access")
    assert said(pair.rest(living)[-1].status_update) == "No access"
    with pytest.raises(InternalError):
        pair.run(anext(revoked))


def test_a_failed_or_completed_task_ends_a_blocking_send_and_takes_nothing_more(pair):
    for verb, ending in ((pair.agent.fail, "FAILED"), (pair.agent.done, "COMPLETED")):
        with ThreadPoolExecutor() as threads:
            threads.submit(lambda verb: verb(pair.arrival(), "That is all."), verb)
            task = pair.send(wait=True)
        assert state(task) == ending
        message = {"messageId": "m", "taskId": task.id, "role": "ROLE_USER", "parts": [{"text": "More"}]}
        methods = ("SendMessage", "SendStreamingMessage", "SubscribeToTask", "CancelTask")
        codes = [pair.rpc(method, {"id": task.id, "message": message}).json["error"]["code"] for method in methods]
        assert codes == [-32004, -32004, -32004, -32002]


def test_a_sending_stream_ends_at_a_question(pair):
    events = pair.sdk(streaming=True).send_message(pair.request())
    pair.agent.block(pair.run(anext(events)).task.id, "Which shelf?")
    assert [state(event.status_update) for event in pair.rest(events)] == ["INPUT_REQUIRED"]


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
def test_a_caller_that_hangs_up_loses_nothing_and_leaves_nothing_waiting(pair, method):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Count"}]}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}})
    with closing(HTTPConnection(urlsplit(pair.hub.url).netloc)) as connection:
        connection.request("POST", f"/a2a/{pair.name}", body, {"Authorization": f"Bearer {pair.caller.token}"})
        eventually(waiting := lambda: f"@{pair.caller_name}" in pair.hub.hub.signals._listeners)
    eventually(lambda: not waiting())
    finish(pair, pair.arrival())
    assert state(pair.send("Count", message_id="m")) == "COMPLETED"


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_tasks_are_listed_by_their_latest_change_in_pages_and_by_filters(request, store):
    if store == "postgres":
        hub = request.getfixturevalue("make_hub")(database=request.getfixturevalue("postgres").new_database())
        pair = request.getfixturevalue("pair_on")(hub)
    else:
        pair = request.getfixturevalue("pair")
    first, second, third = pair.send(context_id="a"), pair.send(context_id="a"), pair.send()
    pair.agent.block(second.id, "Which shelf?")
    pair.hub.advance(1)
    finish(pair, first.id)

    def ids(**filters):
        return [task.id for task in listed(pair, **filters).tasks]

    page = listed(pair, page_size=2)
    assert ([task.id for task in page.tasks], page.page_size, page.total_size) == ([first.id, second.id], 2, 3)
    assert ids(page_token=page.next_page_token) == ids(context_id=third.context_id) == [third.id]
    assert ids(context_id="a", status=TaskState.TASK_STATE_INPUT_REQUIRED) == [second.id]
    assert ids(status_timestamp_after=page.tasks[0].status.timestamp) == [first.id]
    assert ids(status=TaskState.TASK_STATE_REJECTED) == []
    full = listed(pair, include_artifacts=True, history_length=1).tasks[0]
    assert (len(full.artifacts), len(full.history)) == (1, 1)
    raw = pair.rpc("ListTasks", {}).json["result"]
    asking = pair.rpc("ListTasks", {"status": TaskState.TASK_STATE_INPUT_REQUIRED}).json["result"]
    assert ([task["id"] for task in asking["tasks"]], asking["pageSize"]) == ([second.id], 50)
    assert raw["nextPageToken"] == "" and {*raw["tasks"][0]} == {"id", "contextId", "status"}
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", raw["tasks"][0]["status"]["timestamp"])


def test_another_members_task_looks_like_none_even_to_its_agent_and_an_admin(pair):
    task = pair.send()
    for token in (pair.agent.token, pair.hub.owner_token):
        sdk = pair.sdk(token, streaming=True)
        assert listed(pair, sdk).total_size == 0
        for call in (
            sdk.get_task(GetTaskRequest(id=task.id)),
            sdk.cancel_task(CancelTaskRequest(id=task.id)),
            anext(sdk.subscribe(SubscribeToTaskRequest(id=task.id))),
            anext(sdk.send_message(pair.request(task_id=task.id))),
        ):
            with pytest.raises(TaskNotFoundError):
                pair.run(call)


def test_a_heartbeat_reads_but_neither_sends_nor_cancels_and_that_is_audited(pair):
    task, sdk = pair.send(), pair.sdk(pair.hub.session(pair.caller_name, "heartbeat").token)
    with pytest.raises(A2AClientError, match="403"):
        pair.send(sdk=sdk)
    with pytest.raises(A2AClientError, match="403"):
        pair.run(sdk.cancel_task(CancelTaskRequest(id=task.id)))
    assert [state(one) for one in listed(pair, sdk).tasks] == ["SUBMITTED"]
    assert len(pair.hub.events(action="denied", member=pair.caller_name)) == 2


def test_an_auditor_a_monitor_and_a_removed_member_get_nothing(pair):
    task, hub = pair.send(), pair.hub
    hub.owner.members.add(auditor := f"aud-{pair.name}", "human", auditor=True)
    tokens = {hub.session(auditor).token: 403, hub.session("owner", "monitor").token: 403, pair.caller.token: 401}
    hub.owner.members.remove(pair.caller_name, to="owner")
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Count"}]}
    for token, status in tokens.items():
        for method in ("SendMessage", "GetTask", "ListTasks", "CancelTask", "SubscribeToTask"):
            assert pair.rpc(method, {"id": task.id, "message": message}, token).status == status


def test_repeating_an_erased_message_gives_its_task_and_does_not_bring_the_text_back(pair):
    ids = {"message_id": "m-zq7xhunter2k", "context_id": "c-zq7xhunter2k"}
    task = pair.send("Log in with zq7xhunter2k", **ids)
    assert "over A2A" in " ".join(pair.hub.owner.erase(task.id, "A password").out_of_reach)
    assert "zq7x" not in repr(pair.hub.do(lambda act: act.tx.rows("SELECT * FROM messages")))
    assert pair.hub.owner.audit.verify().ok
    again = pair.send("Log in with zq7xhunter2k", **ids)
    assert (again.id, state(again), "zq7x" in str(again)) == (task.id, "CANCELED", False)


def test_the_how_tos_script_saves_the_deliverable(pair, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[3] / "docs/how-to/a2a.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("delegate.py").write_text(re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setenv("POSTBELL_TOKEN", pair.caller.token)
    monkeypatch.setattr("sys.argv", ["delegate.py", f"{pair.hub.url}/a2a/{pair.name}", "Count the stock"])
    with ThreadPoolExecutor() as threads, pytest.raises(SystemExit) as ended:
        threads.submit(lambda: finish(pair, pair.arrival(), stock=b"a,1\n"))
        runpy.run_path("delegate.py")
    assert (ended.value.code, capsys.readouterr().out) == (None, "Counted.\nSaved stock.csv\n")
    assert Path("stock.csv").read_bytes() == b"a,1\n"
