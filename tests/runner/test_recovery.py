"""Hubs and runners that are killed, frozen or away."""

import json
import os
import signal
import subprocess

import pytest

from postbell.runner.ledger import Ledger
from tests.harness import eventually
from tests.runner.bench import lines


@pytest.fixture
def remote(hub, make_team, spawn):
    """A `postbell runner` process that has been rung for li."""
    team = make_team(hub)
    team.add()
    runner = team.start_process(spawn)
    eventually(team.agent)
    team.send()
    return team, runner


def test_after_the_hub_and_its_run_are_killed_one_new_run_takes_all_the_mail(start_hub, make_team, agents):
    team = make_team(hub := start_hub("--agents", agents))
    team.add()
    eventually(team.agent)
    tasks = [team.send()]
    process, li = team.puppet()
    li.claim(tasks[0])
    hub.kill()
    os.killpg(process.pid, signal.SIGKILL)
    hub.start()
    tasks += [team.send() for _ in range(3)]
    _, li = team.puppet(1)
    for task in tasks:
        li.done(task, "Counted")
    dead, new = [run for run in team.runs() if run.state != "queued"]
    assert (dead.outcome, dead.messages, new.state, team.starts()) == ("lost", tasks[:1], "running", 2)
    assert dead.ended_at <= new.started_at


def test_three_crashes_in_a_row_count_against_neither_task_nor_agent(start_hub, make_team, agents):
    team = make_team(hub := start_hub("--agents", agents))
    team.add()
    eventually(team.agent)
    task = team.send()
    for number in range(3):
        team.puppet(number)
        hub.kill()
        hub.start()
    assert team.puppet(3)[1].done(task, "Counted").state == "done"
    assert [run.outcome for run in team.runs("ended")] == ["lost"] * 3
    assert (team.agent().breaker, team.owner.alerts().items, team.owner.inbox().items) == (None, [], [])


def test_a_run_ends_with_its_killed_runner_and_the_next_runner_reports_it(remote):
    team, runner = remote
    orphan, _ = team.puppet()
    runner.kill()
    runner.wait()
    eventually(lambda: not orphan.alive())
    team.start()
    team.puppet(1)
    assert [(run.outcome, run.note) for run in team.runs()] == [
        ("lost", "Its runner died while it was running."),
        (None, None),
    ]


def test_a_runner_that_was_frozen_past_the_lease_stops_its_run_on_waking(hub, remote):
    team, runner = remote
    first, _ = team.puppet()
    runner.send_signal(signal.SIGSTOP)
    eventually(lambda: hub.advance(31) or team.runs("ended"))
    runner.send_signal(signal.SIGCONT)
    second, _ = team.puppet(1)
    assert not first.alive()
    runner.terminate()
    assert (runner.wait(), second.alive(), team.runs("ended")[-1].outcome) == (0, False, "stopped")


def test_the_run_of_a_frozen_runner_ends_with_its_lease_and_is_lost_not_failed(make_hub, make_team, spawn):
    team = make_team(make_hub(now=1e9, run_lease_secs=2))
    team.add()
    runner = team.start_process(spawn)
    eventually(team.agent)
    team.send()
    process, _ = team.puppet()
    runner.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: not process.alive())
    finally:
        runner.send_signal(signal.SIGCONT)
    assert team.ended()[0].outcome == "lost"


def test_a_remote_run_outlives_a_hub_restart_and_is_not_doubled(hub, make_team):
    team = make_team(hub)
    team.add()
    team.start()
    task = team.send()
    process, li = team.puppet()
    li.claim(task)
    hub.restart(down_for=300)
    li.done(task, "Counted")
    team.release(process)
    assert [run.outcome for run in team.ended()] == ["succeeded"]
    team.send()
    team.puppet(1)


def test_an_ending_waits_for_the_hub_even_across_a_restart_of_the_runner(hub, make_team):
    team = make_team(hub)
    team.add()
    runner = team.start()
    team.send()
    process, _ = team.puppet()
    hub.stop()
    team.release(process, 7)
    eventually(Ledger(team.home, team.agents).kept)
    runner.stop()
    hub.start()
    team.start()
    [run] = team.runs("ended")
    assert (run.outcome, run.exit_code, team.owner.runs.logs(run.id).last_text) == ("failed", 7, "finished")
    assert Ledger(team.home, team.agents).kept() == []


def test_a_run_that_cannot_be_renewed_is_stopped_and_the_hub_hears_on_its_return(make_hub, make_team):
    team = make_team(hub := make_hub(run_lease_secs=3, now=1_800_000_000))
    team.add()
    team.start()
    team.send()
    process, _ = team.puppet()
    hub.stop()
    eventually(lambda: not process.alive())
    hub.start()
    assert "could not reach the hub" in team.ended()[0].note
    team.puppet(1)


def test_the_command_waits_for_its_hub_and_exits_when_its_token_is_revoked(hub, make_team, spawn, tmp_path):
    team = make_team(hub)
    team.add()
    hub.stop()
    with (tmp_path / "log").open("w") as log:
        runner = team.start_process(spawn, "--json", stdout=subprocess.PIPE, stderr=log)
    eventually(lambda: any("keeps trying" in line for line in lines(tmp_path / "log")))
    hub.start()
    eventually(team.agent)
    team.send()
    process, _ = team.puppet()
    team.owner.sessions.revoke(team.session.id)
    assert (runner.wait(), process.alive()) == (3, False)
    assert json.JSONDecoder().raw_decode(runner.stdout.read().decode())[0]["agents"] == ["li"]
    assert team.session.token not in (tmp_path / "log").read_text()


def test_the_command_runs_only_with_a_runners_token(hub, agents):
    for token in (None, hub.owner_token):
        refused = hub.cli("runner", "--agents", agents, token=token)
        assert refused.returncode == 3
        assert "--kind runner" in refused.stderr
