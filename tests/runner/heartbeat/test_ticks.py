"""Whole ticks, as processes: by hand and on the hub's schedule."""

import json
import subprocess

from postbell.runner.process import identify
from postbell.wire.members import SessionQuery
from tests.harness import POSTBELL, eventually
from tests.runner.heartbeat.endpoint import calls, says


def test_a_goal_given_by_hand_is_pursued_and_persisted(hub, li, endpoint, write_agent):
    folder = write_agent("")
    endpoint.script = [calls(("report", {"key": "ci", "text": "Red"})), says("Assessment: red\nPlan: wait")]
    result = hub.cli("heartbeat", "Li", "--agents", folder.parent, "--goal", "Watch CI", "--once", "--json")
    assert result.returncode == 0, result.stderr
    ending = json.loads(result.stdout)
    assert ending["state"] == json.loads((folder / "workspace/heartbeat-li.json").read_text())
    assert (ending["state"]["last_plan"], ending["usage"]["input_tokens"]) == ("wait", 200)
    assert "Watch CI" in endpoint.requests[0]["messages"][1]["content"]
    assert [event.session_kind for event in hub.events(action="report")] == ["heartbeat"]


def test_a_command_run_by_the_owner_gets_a_read_only_token_that_ends_with_it(hub, li, write_agent):
    task = hub.owner.send("li", "Ship it").id
    script = f"postbell done {task} --summary Shipped; echo Assessment: exit $?; echo Plan: wait"
    folder = write_agent(f'command = ["sh", "-c", "{script}"]\nmax_ticks = 2\ntick_interval_secs = 0.01')
    result = hub.cli("heartbeat", folder, "--json", token=hub.owner_token)
    states = [json.loads(line)["state"] for line in result.stdout.splitlines()]
    assert [(it["cycle"], it["last_assessment"], it["last_plan"]) for it in states] == [
        (n, "exit 3", "wait") for n in (1, 2)
    ]
    assert hub.delivery(task).state == "pending"
    assert [session.kind for session in hub.owner.sessions.list(SessionQuery(member="li")).items] == ["main"]


def test_by_hand_a_failing_tick_is_reported_and_ticks_go_on(hub, beat, write_agent):
    folder = write_agent('command = ["false"]\ntick_interval_secs = 0.01\nmax_ticks = 4')
    assert hub.cli("heartbeat", folder, token=beat.token).returncode == 1
    (note,) = beat.inbox().items
    assert "exited with status 1" in note.subject and beat.show(note.id).report.count == 4


def test_stopping_the_command_stops_its_tick(hub, li, write_agent):
    folder = write_agent('command = ["sh", "-c", "echo $$ > new; mv new pid; exec sleep 300"]')
    with subprocess.Popen([*POSTBELL, "heartbeat", folder], env=hub.environment()) as process:
        try:
            eventually((folder / "workspace/pid").exists)
        finally:
            process.terminate()
    assert identify(int((folder / "workspace/pid").read_text())) is None


def test_a_watch_that_stays_rate_limited_is_told_to_a_person(make_hub, endpoint, write_agent):
    endpoint.script = [(429, {"error": {"message": "Slow down"}})]
    hub = make_hub(agents=write_agent('goal = "Watch"\ntick_interval_secs = 5').parent, max_idle_runs=1)
    hub.advance(5)
    (alert,) = eventually(lambda: hub.owner.alerts().items, timeout=60)
    (agent,) = hub.owner.agents.list().items
    assert "429" in alert.text and not agent.heartbeat_stopped
    assert json.loads(agent.heartbeat_state)["outcome"] == "limited"
    assert "Traceback" not in hub.owner.runs.logs(hub.owner.runs.list().items[-1].id).output
