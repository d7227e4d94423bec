"""A workspace that was moved or unmounted stops its agent, and is not made again."""

import shutil

import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root
from postbell.files import default_home
from postbell.runner.ledger import Ledger
from postbell.runner.roster import Roster
from postbell.workspace.presence import KnownFolders
from tests.harness import eventually
from tests.runner.bench import shell, write_agent


def take_away(folder, how):
    away = folder.rename(folder.with_name("away"))
    if how == "is empty":
        folder.mkdir()
    return away


@pytest.mark.parametrize("how", ["is gone", "is empty"])
def test_a_lost_workspace_is_one_alert_across_restarts_and_work_resumes_when_it_is_back(hub, make_team, how):
    team = make_team(hub)
    team.add(shell("cat ledger.txt"))
    (workspace := team.agents / "li" / "workspace").mkdir()
    (workspace / "ledger.txt").write_text("412 crates")
    runner = team.start()
    away = take_away(workspace, how)
    [alert] = eventually(lambda: team.owner.alerts().items)
    assert f"{workspace} {how}" in alert.text
    task = team.send()
    runner.stop()
    assert "li" in team.start().problems
    assert ([each.id for each in team.owner.alerts().items], team.runs("ended")) == ([alert.id], [])
    assert (workspace.exists(), [*workspace.glob("*")]) == (how == "is empty", [])

    away.replace(workspace)
    run = team.ended()[0]
    assert (run.messages, team.owner.runs.logs(run.id).output, team.owner.alerts().items) == ([task], "412 crates", [])


@pytest.mark.parametrize("how", ["is gone", "is empty"])
@pytest.mark.parametrize("kind", ["main", "heartbeat"])
def test_a_run_that_was_already_ordered_does_not_start_in_a_lost_workspace(turn, agents, kind, how):
    text, workspace = shell("true") + shell("true", "heartbeat"), agents / "li" / "workspace"
    assert turn(text, kind=kind).outcome == "succeeded"
    take_away(workspace, how)
    ending = turn(text, kind=kind)
    assert (ending.outcome, f"{workspace} {how}" in ending.note, [*workspace.glob("*")]) == ("failed", True, [])


def test_a_lost_workdir_fails_ticks_and_leaves_main_alone(turn, tmp_path):
    (workdir := tmp_path / "ops").mkdir()
    (workdir / "hosts.txt").touch()
    text = shell("true") + shell("true", "heartbeat") + f'workdir = "{workdir}"'
    assert turn(text, kind="heartbeat").outcome == "succeeded"
    take_away(workdir, "is gone")
    assert f"{workdir} is gone" in turn(text, kind="heartbeat").note
    assert (turn(text).outcome, workdir.exists()) == ("succeeded", False)


def test_a_workspace_is_known_from_agent_add_on_and_adding_again_starts_afresh(agents):
    add = ["agent", "add", "li", "--agents", str(agents)]
    roster = Roster(agents, KnownFolders(default_home()))
    assert Root(COMMANDS).run(add) == 0
    shutil.rmtree(agents / "li" / "workspace")
    roster.refresh()
    assert "postbell agent add li" in roster.specs[0].problem
    assert Root(COMMANDS).run(add) == 0
    roster.refresh()
    assert roster.specs[0].problem is None


def test_a_retired_agents_name_can_be_used_again(turn, agents, tmp_path):
    roster = Roster(agents, KnownFolders(tmp_path / "home"))
    turn(shell("true"))
    roster.refresh()
    shutil.rmtree(agents / "li")
    roster.refresh()
    write_agent(agents, shell("true"))
    roster.refresh()
    assert roster.specs[0].problem is None


def test_a_workspace_that_went_missing_before_the_upgrade_is_lost_too(hub, make_team):
    team = make_team(hub)
    for name in ("li", "newcomer"):
        team.add(shell("true"), name)
    Ledger(team.home, team.agents).slot("li", "main").open()
    assert [*team.start().problems] == ["li"]
    assert not (team.agents / "li" / "workspace").exists()
