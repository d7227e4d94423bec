import json
import os
import shutil
import sys

import psutil
import pytest

from postbell.client.credentials import WORKSPACE_MARKER
from postbell.runner.ledger import Ledger, Slot
from postbell.runner.machine import Machine
from postbell.runner.process import identify
from postbell.runner.turn import Ending, Supervision
from postbell.wire.runs import MAX_OUTPUT_CHARS
from postbell.workspace.config import load_agent
from postbell.workspace.prompts import startup_prompt
from tests.harness import eventually
from tests.runner.bench import TOKEN, agent, lines, order, process_in, shell
from tests.runner.receiver import receiving, status


def test_a_run_starts_in_a_ready_workspace_with_its_prompt(turn, agents):
    ending = turn(shell("cat > prompt; cp CURRENT.md seen; echo $POSTBELL_AGENT $POSTBELL_RUN"))
    workspace = agents / "li" / "workspace"
    assert (ending.outcome, ending.exit_code, ending.last_text) == ("succeeded", 0, "li r1")
    assert (workspace / "prompt").read_text() == startup_prompt(load_agent(agents / "li"), "main", order().resume)
    assert (workspace / "seen").read_text() == (workspace / "CURRENT.md").read_text()
    assert (workspace / WORKSPACE_MARKER).read_text() == "li\n"


def test_a_run_whose_program_is_missing_leaves_no_keeper_waiting(turn):
    before = set(psutil.Process().children())
    assert "not on the runner's PATH" in turn('[main]\ncommand = ["no-such-program"]').note
    assert set(psutil.Process().children()) <= before


def test_postbell_is_on_the_path_and_python3_is_still_the_users(turn, agents, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    ending = turn(shell("echo 'raise SystemExit(9)' > click.py; postbell --help >/dev/null && command -v python3; :"))
    assert ending.output.strip() == (shutil.which("python3") or "")
    assert turn(shell("postbell --help")).exit_code == 0


def test_no_secret_of_the_hub_or_the_runner_reaches_a_run(agents, tmp_path, closed_url, monkeypatch):
    inherited = {"POSTBELL_TOKEN": "runner-hush", "POSTBELL_DATABASE": "hush", "COPY": "Bearer runner-hush"}
    for name, value in (inherited | {"BOBS_HOOK": "hush", "KEPT": "yes"}).items():
        monkeypatch.setenv(name, value)
    config = agent(agents, shell("env > env") + "[env]\nRETRIES = 3")
    machine = Machine(closed_url, tmp_path, Ledger(tmp_path, agents), "runner-hush")
    Supervision(machine, order()).run(config, [agent(agents, '[llm]\nmodel = "m"\napi_key_env = "BOBS_HOOK"', "bob")])
    seen = (config.workspace / "env").read_text()
    assert "hush" not in seen
    assert {"KEPT=yes", "RETRIES=3", f"POSTBELL_TOKEN={TOKEN}", f"POSTBELL_URL={closed_url}"} <= set(seen.split("\n"))


def test_a_printed_token_is_not_captured(turn):
    ending = turn(shell("echo $POSTBELL_TOKEN >&2; echo my$POSTBELL_TOKEN"))
    assert sorted(ending.output.split()) == ["[redacted]", "my[redacted]"]
    assert ending.last_text == "my[redacted]"


def test_a_flood_of_output_keeps_its_head_and_tail(turn):
    ending = turn(shell("echo first; head -c 20000000 /dev/zero; echo; echo last"))
    assert ending.output.startswith("first\n") and ending.output.endswith("\nlast\n")
    assert len(ending.output) <= MAX_OUTPUT_CHARS
    assert "\0" not in ending.output


def test_a_run_past_its_limit_is_stopped_and_may_say_goodbye(turn, agents):
    ending = turn(shell("trap 'head -c 300000 /dev/zero; echo bye; exit' TERM; sleep 600 & wait"), max_run_secs=3)
    assert ending.outcome == "timed_out"
    assert "max_run_secs" in ending.note
    assert ending.output.endswith("bye\n")


def test_what_a_run_leaves_in_its_group_is_stopped(turn):
    ending = turn(shell("sleep 600 & echo $!"))
    assert ending.outcome == "succeeded"
    assert identify(int(ending.last_text)) is None


@pytest.mark.parametrize(
    ("confine", "last", "outcome"), [("none", "exit()", "succeeded"), ("postbell", "time.sleep(600)", "stopped")]
)
def test_a_daemon_that_ignores_term_ends_with_its_run(agents, tmp_path, closed_url, confine, last, outcome):
    daemon = "trap '' TERM; (sh -c 'echo $$ > pid; exec sleep 600' &); until [ -s pid ]; do sleep 0.02; done"
    script = f"import subprocess, time; subprocess.run({daemon!r}, shell=True, start_new_session=True); {last}"
    config = agent(agents, f'confine = "{confine}"\n[main]\ncommand = {json.dumps([sys.executable, "-c", script])}')
    pid = config.workspace / "pid"
    verdict = lambda: Ending("stopped") if outcome == "stopped" and lines(pid) else None  # noqa: E731
    machine = Machine(closed_url, tmp_path / "home", Ledger(tmp_path / "home", agents))
    assert Supervision(machine, order(), verdict=verdict).run(config).outcome == outcome
    assert identify(int(pid.read_text())) is None


@pytest.mark.parametrize(
    ("command", "note"),
    [
        (["sh", "-c", "exit 3"], "It exited with status 3."),
        (["sh", "-c", "echo Trying >&2; echo No such table >&2; exit 2"], "It exited with status 2: No such table"),
        (["sh", "-c", "kill -9 $$"], "It was killed by SIGKILL."),
        (["no-such-program"], "'no-such-program' is not on the runner's PATH"),
        (["./worker.py"], "There is no program"),
        (["./CURRENT.md"], "chmod +x"),
        (["CURRENT.md"], "write ./CURRENT.md"),
    ],
)
def test_a_failure_says_why(turn, command, note):
    ending = turn(f"[main]\ncommand = {json.dumps(command)}")
    assert ending.outcome == "failed"
    assert note in ending.note


def test_words_of_a_command_are_never_read_by_a_shell(turn):
    assert turn('[main]\ncommand = ["printf", "%s|", "$HOME; `id`", "", "*"]').output == "$HOME; `id`||*|"


def test_a_program_that_cannot_be_recorded_never_runs(turn, agents, monkeypatch):
    def disk_full(*record):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Slot, "record", disk_full)
    assert "No space left" in turn(shell("touch ran")).note
    assert not (agents / "li" / "workspace" / "ran").exists()


def test_a_runner_killed_before_it_records_a_program_leaves_none(spawn, tmp_path):
    script = """
import os, pathlib
from postbell.runner.child import Child
child = Child(["sh", "-c", "touch ran; sleep 600"], pathlib.Path.cwd(), os.environ, None, None)
print(child.identity.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    with (tmp_path / "pid").open("w") as file:
        spawn(sys.executable, "-c", script, cwd=tmp_path, stdout=file).wait()
    eventually(lambda: process_in(tmp_path / "pid") is None)
    assert not (tmp_path / "ran").exists()


def test_a_heartbeat_command_runs_in_its_workdir_and_keeps_its_state(turn, agents):
    text = shell("echo main") + shell("grep -c 'Watch CI' > goal; echo Assessment: calm", "heartbeat")
    for _ in range(2):
        ending = turn(text + 'workdir = "ops"\ngoal = "Watch CI"', kind="heartbeat")
    state = json.loads(ending.state)
    assert (state["cycle"], state["last_assessment"]) == (2, "calm")
    assert (agents / "li" / "workspace" / "ops" / "goal").read_text() == "1\n"


def test_a_goal_with_an_llm_table_runs_the_built_in_loop_and_its_spending_counts(turn):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Assessment: calm"}}
    answer = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 70, "completion_tokens": 3}}).encode()
    with receiving(status(200, answer, **{"content-type": "application/json"})) as model:
        llm = f'[llm]\nmodel = "m"\nbase_url = "http://127.0.0.1:{model.server_port}"'
        ending = turn(f'[heartbeat]\ngoal = "Watch CI"\n{llm}', kind="heartbeat")
    assert (ending.outcome, ending.usage.input_tokens) == ("succeeded", 70)
    assert json.loads(ending.state)["last_assessment"] == "calm"


def test_nothing_is_started_for_an_agent_that_listens(turn, agents):
    assert turn('[main]\nruntime = "listen"').exit_code is None
    assert not (agents / "li" / "workspace").exists()
