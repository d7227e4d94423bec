"""Scripted CLIs, a real runner and a real hub, and nobody touches anything. Only the hub's clock is moved."""

import json
from datetime import UTC, datetime

import pytest

from tests.harness import eventually
from tests.runner.bench import shell
from tests.runner.runtimes import shapes
from tests.runner.runtimes.shapes import answered, opened, prints, script

HOUR = 3600
DONE = 'postbell done "$POSTBELL_TASK" --summary "There are 12." >&2; '
COUNTED = "echo >> runs; run=$(wc -l < runs); "


@pytest.fixture
def hub(make_hub):
    return make_hub()


@pytest.fixture
def team(make_team, hub):
    return make_team(hub)


def claude(program):
    return f'model = "opus"\n[main]\nruntime = "claude"\nprogram = "{program}"\n'


def wait_out(hub, team):
    until = eventually(lambda: team.agent().resting_until)
    hub.advance(until.timestamp() - hub.now() + 0.01)


def test_an_agent_without_a_fallback_says_why_it_rests_and_finishes_after_the_reset(hub, team, tmp_path):
    reset = int(hub.now()) + 20
    limited = prints(opened("c1"), shapes.limit(reset), shapes.LIMITED)
    works = prints(opened("c1"), shapes.limit(reset, "allowed", overageStatus="rejected"), answered())
    team.add(claude(script(tmp_path / "claude", f"{COUNTED} [ $run = 1 ] && {{ {limited} exit 1; }}; {DONE}{works}")))
    team.start()
    task = team.send()
    team.ended()
    status = hub.cli("status", TZ="UTC").stdout
    assert f"resting until {datetime.fromtimestamp(reset, UTC):%H:%M}" in status
    assert "hit your 5-hour limit" in status
    wait_out(hub, team)
    assert [run.outcome for run in team.ended(2)] == ["limited", "succeeded"]
    assert (team.state(task), team.agent().condition, hub.events(action="alert")) == ("done", "idle", [])


def test_a_fallback_carries_the_task_on_and_main_takes_the_next_after_the_reset(hub, team, tmp_path):
    limited = prints(opened("c1"), shapes.limit(int(hub.now()) + HOUR), shapes.LIMITED)
    note = 'postbell claim "$POSTBELL_TASK" >&2; postbell progress "$POSTBELL_TASK" "next is chapter 4" >&2; '
    later = f'echo "$*" > main-args; {DONE}{prints(opened("c1"), answered())}'
    main = script(tmp_path / "claude", f"{COUNTED} [ $run = 1 ] && {{ {note}{limited} exit 1; }}; {later}")
    events = prints({"type": "thread.started", "thread_id": "t1"}, {"type": "turn.completed", "usage": shapes.USAGE})
    codex = script(tmp_path / "codex", f'cat > prompt; echo "$*" > args; {DONE}{events}')
    team.add(claude(main) + f'[[fallback]]\nruntime = "codex"\nmodel = "gpt-5.5"\nprogram = "{codex}"')
    team.start()
    task = team.send()
    team.ended(2)
    workspace = team.agents / "li" / "workspace"
    assert (team.state(task), "next is chapter 4" in (workspace / "prompt").read_text()) == ("done", True)
    assert {"--model=gpt-5.5", "resume", "c1"} & {*(workspace / "args").read_text().split()} == {"--model=gpt-5.5"}
    hub.advance(HOUR)
    team.send("Count again")
    assert [(run.outcome, run.fallback) for run in team.ended(3)] == [
        ("limited", 0),
        ("succeeded", 1),
        ("succeeded", 0),
    ]
    assert "--resume c1" in (workspace / "main-args").read_text()


def test_a_command_that_exits_75_rests_and_every_run_reports_what_it_spent(hub, team):
    spent = {"cost_usd": 0.25, "input_tokens": 7, "output_tokens": 3}
    for_run = "".join(
        f"[ $run = {run} ] && echo '{json.dumps(spent | {'retry_at': datetime.fromtimestamp(at, UTC).isoformat()})}'; "
        for run, at in enumerate((hub.now() + 5 * step for step in (4, 8, 12, 16)), 1)
    )
    team.add(shell(f'{COUNTED} {{ {for_run} }} > "$POSTBELL_RESULT"; [ $run -lt 4 ] && exit 75; {DONE}'))
    team.start()
    task = team.send()
    for count in (1, 2, 3):
        assert "usage limit" in team.ended(count)[-1].note
        wait_out(hub, team)
    runs = team.ended(4)
    assert ([run.outcome for run in runs], team.state(task)) == (["limited"] * 3 + ["succeeded"], "done")
    assert {(run.usage.cost_usd, run.usage.input_tokens, run.usage.output_tokens) for run in runs} == {(0.25, 7, 3)}


def test_a_sign_out_is_told_at_the_first_run_and_work_goes_on_after_a_sign_in(hub, team, tmp_path):
    out = f"[ -e {tmp_path}/signed-in ] || {{ {prints(shapes.NOT_LOGGED_IN)} exit 1; }}; "
    team.add(claude(script(tmp_path / "claude", out + DONE + prints(opened("c1"), answered()))))
    team.start()
    task = team.send()
    team.ended()
    (alert,) = hub.owner.alerts().items
    assert "Not logged in · Please run /login. Sign in with `claude auth login`" in alert.text
    assert team.state(task) == "pending"
    (tmp_path / "signed-in").touch()
    wait_out(hub, team)
    team.ended(2)
    assert (team.state(task), hub.owner.alerts().items) == ("done", [])


def test_a_missing_program_is_told_before_any_mail_and_found_once_it_is_installed(hub, team, tmp_path):
    team.add(claude(tmp_path / "claude"))
    team.start()
    assert team.agent().condition == "misconfigured"
    assert [f"no program {tmp_path}/claude" in alert.text for alert in hub.owner.alerts().items] == [True]
    task = team.send()
    script(tmp_path / "claude", DONE + prints(opened("c1"), answered()))
    assert ([run.outcome for run in team.ended()], team.state(task)) == (["succeeded"], "done")
    assert hub.owner.alerts().items == []


def test_a_fallback_stands_in_for_a_missing_program(team, tmp_path):
    team.add(claude(tmp_path / "claude") + shell(DONE, "[fallback]"))
    team.start()
    assert f"no program {tmp_path}/claude" in team.agent().problem
    task = team.send()
    assert ([run.trouble for run in team.ended(2)], team.state(task)) == (["signed_out", None], "done")


def test_a_full_conversation_is_replaced_in_the_same_run_and_never_resumed_again(team, tmp_path):
    full = f'case "$*" in *"--resume c1"*) echo >> refusals; {prints(opened("c1"), shapes.OVERFLOW)} exit 1;; esac; '
    opens = """printf '{"type": "system", "subtype": "init", "session_id": "c%d"}\\n' $run; """
    team.add(claude(script(tmp_path / "claude", full + COUNTED + opens + DONE + prints(answered()))))
    team.start()
    for count in (1, 2, 3):
        task = team.send(f"Count {count}")
        assert (team.ended(count)[-1].outcome, team.state(task)) == ("succeeded", "done")
    assert (team.agents / "li" / "workspace" / "refusals").read_text() == "\n"


def test_runs_that_meet_the_turn_cap_go_on_while_each_makes_progress(hub, team, tmp_path):
    note = 'postbell progress "$POSTBELL_TASK" "chapter $run" >&2; '
    capped = f'[ $run -lt 6 ] && {{ postbell claim "$POSTBELL_TASK" >&2; {note}{prints(shapes.TURN_CAP)} exit 1; }}; '
    team.add(claude(script(tmp_path / "claude", COUNTED + prints(opened("c1")) + capped + DONE + prints(answered()))))
    team.start()
    task = team.send()
    assert [run.outcome for run in team.ended(6)] == ["failed"] * 5 + ["succeeded"]
    assert (team.state(task), hub.events(action="alert")) == ("done", [])


def test_a_runner_can_have_a_cap_of_its_own(team, spawn):
    for name in ("bob", "li"):
        team.add(shell(DONE), name)
        team.owner.members.add(name)
        team.send(to=name)
    team.start_process(spawn, "--max-parallel-runs", "1")
    first, second = sorted(team.ended(2), key=lambda run: run.started_at)
    assert (first.outcome, second.outcome, first.ended_at <= second.started_at) == ("succeeded", "succeeded", True)
