"""Tasks that real runs cannot finish, with nobody watching."""

import json
import shlex
import sys

import pytest

from tests.harness import eventually

# Far quicker to start than `postbell`.
CALL = """
import http.client, os, sys
hub = http.client.HTTPConnection(os.environ["POSTBELL_URL"].removeprefix("http://"))
headers = {"Authorization": "Bearer " + os.environ["POSTBELL_TOKEN"], "Content-Type": "application/json"}
hub.request("POST", f"/v1/messages/{os.environ['POSTBELL_TASK']}/{sys.argv[1]}", sys.argv[2], headers)
hub.getresponse()
"""
DENIAL = {"tool_name": "Bash", "tool_use_id": "t1", "tool_input": {"command": "pytest -q"}}
REFUSED = {"type": "result", "subtype": "success", "is_error": False, "result": "No", "permission_denials": [DENIAL]}
TURN_CAP = {"type": "result", "subtype": "error_max_turns", "is_error": True, "errors": ["Reached maximum turns (2)"]}


@pytest.fixture
def team(make_hub, make_team):
    return make_team(make_hub(ring_backoff_secs=0.05, sweep_secs=0.05))


def start_claude(team, script, settings=""):
    """Its program is a script, in which `call VERB JSON` acts on the lead task."""
    call = f'call() {{ {shlex.join([sys.executable, "-S", "-c", CALL])} "$@"; }}'
    team.workspace.mkdir(parents=True)
    (program := team.workspace / "claude").write_text(
        f"#!/bin/sh\n{call}\ncat > prompt; cat prompt >> prompts\n{script}\n"
    )
    program.chmod(0o755)
    team.add(f'[main]\nruntime = "claude"\nprogram = "{program}"\n{settings}')
    team.start()


def set_aside(team):
    (note,) = eventually(lambda: team.owner.inbox().items)
    return team.owner.show(note.id)


def test_a_hanging_task_is_set_aside_while_the_next_is_done(team):
    team.owner.members.add("li")
    hangs, easy = team.send("Hang"), team.send("Easy")
    script = """grep -q '^> Hang' prompt && exec sleep 60; call done '{"summary": "42"}'"""
    start_claude(team, script, "max_run_secs = 2\n")
    note = set_aside(team)
    assert note.reply_to == hangs and "max_run_secs" in note.body
    assert [run.outcome for run in team.runs() if run.lead == hangs] == ["timed_out"] * 3
    assert (team.state(hangs), team.state(easy), team.agent().breaker) == ("blocked", "done", None)
    assert (team.workspace / "prompts").read_text().count("interrupted and may have acted") == 2


def test_the_sender_hears_which_tool_was_refused_and_how_to_allow_it(team):
    start_claude(team, f"echo '{json.dumps(REFUSED)}'")
    task = team.send("Run the tests")
    note = set_aside(team)
    assert (note.subject, note.reply_to) == ("Set aside: Run the tests", task)
    assert "--allowedTools=Bash" in note.body and "pytest -q" in note.body
    assert (team.workspace / "prompts").read_text().count("without calling done") == 2


def test_runs_that_end_at_the_turn_cap_with_new_progress_go_on(team):
    script = f"""
    echo >> runs; n=$(wc -l < runs)
    [ $n -gt 5 ] && {{ call done '{{"summary": "42"}}'; exit; }}
    call progress '{{"note": "next is part '$n'"}}'; echo '{json.dumps(TURN_CAP)}'; exit 1"""
    start_claude(team, script)
    task = team.send()
    eventually(lambda: team.state(task) == "done")
    assert [run.outcome for run in team.ended(6)] == ["failed"] * 5 + ["succeeded"]
    assert 'next step: "next is part 5"' in (team.workspace / "prompt").read_text()
    assert team.owner.alerts().items == team.owner.inbox().items == []


def test_teammates_read_the_description_in_an_agents_file(team):
    team.add('description = "Counts things"\n')
    team.start()
    assert {one.name: one.description for one in team.owner.members.list().items}["li"] == "Counts things"
