"""Stop means stop: the process ends, not only its token."""

import pytest

from postbell.runner.lease import Lease
from postbell.runner.runtimes import vendor
from tests.command_line import run_command
from tests.runner.runtimes.programs import PROGRAMS
from tests.runner.runtimes.test_replays import recordings


def test_run_stop_ends_the_process_without_waiting_for_a_renewal(make_hub, make_team, capsys, monkeypatch):
    monkeypatch.setattr(Lease, "interval", 500)
    team = make_team(hub := make_hub(run_lease_secs=1000))
    monkeypatch.setenv("POSTBELL_URL", hub.url)
    team.add()
    team.start()
    task = team.send()
    process, _ = team.puppet()
    [run] = team.runs("running")
    ran = run_command(capsys, "run", "stop", run.id, token=hub.owner_token)
    assert (ran.out.split()[0], f"postbell reopen {task}" in ran.err) == ("Stopped", True)
    assert not process.alive()
    assert (team.ended()[0].outcome, team.state(task), team.starts()) == ("stopped", "blocked", 1)


@pytest.mark.parametrize("runtime", PROGRAMS)
def test_a_cli_that_gives_its_result_and_never_exits_is_ended_with_that_result(turn, tmp_path, monkeypatch, runtime):
    monkeypatch.setattr(vendor, "LINGER_SECS", 0.05)
    (tmp_path / "cli.out").write_text("\n".join([*recordings(runtime)["first"].lines, ""]))
    (program := tmp_path / "cli").write_text('#!/bin/sh\ncat "$0.out"; exec sleep 600\n')
    program.chmod(0o755)
    ending = turn(f'[main]\nruntime = "{runtime}"\nprogram = "{program}"\n', max_run_secs=20)
    assert (ending.outcome, ending.exit_code) == ("succeeded", None)
    assert ending.last_text.startswith("Finished") and ending.usage.input_tokens
