import io
import json
import socket
import subprocess

import msgspec
import pytest

from postbell.client import Client
from postbell.workspace import connection


class Desk:
    """A person's program, connected as li."""

    def __init__(self, cli, monkeypatch, folder, url):
        cli("connect", "claude", "--dir", folder, "--agent", "li")
        self.run, self.monkeypatch = cli, monkeypatch
        self.path = connection.connection_file("claude", folder.resolve())
        self.link = connection.load(self.path)
        self.li = Client(url, self.link.token)

    def hook(self, name, **fields):
        event = json.dumps({"hook_event_name": name, "session_id": "one", "cwd": "/"} | fields)
        self.monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(event.encode())))
        return json.loads(self.run("hook", self.path).out or "null")

    def context(self, name, **fields):
        answer = self.hook(name, **fields)["hookSpecificOutput"]
        assert answer["hookEventName"] == name
        return answer["additionalContext"]


@pytest.fixture
def desk(owner, cli, monkeypatch, folder):
    return Desk(cli, monkeypatch, folder, owner.url)


@pytest.fixture
def bob(hub):
    return hub.agent("bob")


def test_after_a_compaction_one_short_read_restores_claim_next_step_and_delegation(desk, owner, bob, folder):
    task = owner.send("li", "Write the report").id
    desk.li.claim(task)
    desk.li.progress(task, "Figures are in. Next: the summary")
    delegated = desk.li.send("bob", "Check the totals").id
    (group,) = json.loads((folder / ".claude/settings.local.json").read_text())["hooks"]["SessionStart"]
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "one", "source": "compact"})
    ran = subprocess.run(group["hooks"][0]["command"], shell=True, input=event, env={}, capture_output=True, text=True)
    state = json.loads(ran.stdout)["hookSpecificOutput"]["additionalContext"]
    assert all(part in state for part in (f"{task} task from owner", "Next: the summary", f"{delegated} to bob"))
    assert len(state) < 2000


@pytest.mark.parametrize(("stop", "decision"), [("Stop", "block"), ("AfterAgent", "deny")])
def test_a_delegator_learns_of_the_result_at_its_next_turn_boundary_once(desk, bob, stop, decision):
    task = desk.li.send("bob", "Check the totals").id
    assert desk.hook(stop) is None
    bob.done(task, "They add up")
    (note,) = desk.li.inbox().items
    answer = desk.hook(stop)
    assert answer["decision"] == decision
    assert f"{note.id} note from" in answer["reason"]
    assert desk.hook(stop) is desk.hook("UserPromptSubmit") is None
    assert [item.state for item in desk.li.inbox().items] == ["pending"]


def test_a_turn_that_a_hook_prolonged_may_end_and_its_mail_comes_with_the_next_prompt(desk, owner):
    task = owner.send("li", "One more").id
    assert desk.hook("Stop", stop_hook_active=True) is None
    assert task in desk.context("UserPromptSubmit")


def test_mail_is_news_again_in_another_conversation_or_when_reopened(desk, owner):
    task = owner.send("li", "Write the report").id
    assert task in desk.context("UserPromptSubmit")
    assert task in desk.context("UserPromptSubmit", session_id="two")
    desk.li.done(task, "Written")
    owner.reopen(task)
    assert task in desk.context("UserPromptSubmit")


def test_gemini_gets_its_state_with_the_first_prompt_after_a_compaction(desk, owner):
    desk.li.claim(task := owner.send("li", "Write the report").id)
    assert desk.hook("PreCompress") is None
    assert task in desk.context("BeforeAgent")
    assert desk.hook("BeforeAgent") is None


def test_with_the_hub_down_the_hooks_are_silent_and_catch_up_later(desk, owner):
    desk.li.claim(task := owner.send("li", "Write the report").id)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        down = msgspec.structs.replace(desk.link, url=f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        connection.save(desk.path, down)
        assert desk.hook("SessionStart", source="compact") is desk.hook("Stop") is None
    connection.save(desk.path, desk.link)
    assert task in desk.context("UserPromptSubmit")


def test_a_revoked_session_is_mentioned_to_the_person_at_the_start_only(desk, owner):
    owner.sessions.revoke(desk.link.session)
    assert "postbell connect claude" in desk.hook("SessionStart")["systemMessage"]
    assert desk.hook("Stop") is None


def test_inside_a_run_the_hook_uses_only_the_runs_token(desk, owner, bob, monkeypatch):
    for_li, for_bob = owner.send("li", "For li").id, owner.send("bob", "For bob").id
    monkeypatch.setenv("POSTBELL_RUN", "r1")
    monkeypatch.setenv("POSTBELL_TOKEN", owner.sessions.open("bob", "heartbeat").token)
    assert desk.hook("Stop") is desk.hook("SessionStart", source="startup") is None
    state = desk.context("SessionStart", source="compact")
    assert for_bob in state
    assert for_li not in state


@pytest.mark.parametrize("event", [b"", b"[]", b"\xff", b'{"hook_event_name": "Stop"}'])
def test_a_bad_event_or_a_missing_connection_never_stops_the_session(cli, monkeypatch, event):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(event)))
    assert cli("hook", "gone.json").out == ""
