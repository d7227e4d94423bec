"""`postbell connect`, against the real programs. They are run headless, with options in place of a person's consent."""

import pytest
import tomlkit

from tests.runner.runtimes.team import Script, Team

pytestmark = [pytest.mark.real_runtime, pytest.mark.timeout(300)]

SESSIONS = {
    "claude": ["claude", "-p", "--allowedTools=mcp__postbell-inbox"],
    "codex": [
        *("codex", "exec", "--skip-git-repo-check", "--trust", "--dangerously-bypass-hook-trust"),
        # Codex goes on without a server that is still starting. A person takes longer than that to type.
        "--config=mcp_optional_startup_grace_ms=30000",
    ],
    "gemini": ["env", "GEMINI_CLI_TRUST_WORKSPACE=true", "gemini", "--approval-mode=yolo"],
}


@pytest.fixture(params=SESSIONS)
def team(request, tmp_path):
    with Team(request.param, tmp_path) as team:
        yield team


def connected_project(team):
    (project := team.home / "project").mkdir()
    team.postbell("connect", team.runtime, "--dir", project, "--agent", "harvey")
    if team.runtime == "codex":
        settings = project / ".codex/config.toml"
        document = tomlkit.parse(settings.read_text())
        document["mcp_servers"]["postbell-inbox"]["default_tools_approval_mode"] = "approve"
        settings.write_text(tomlkit.dumps(document))
    return project


def converse(team, project, script, prompt="Good morning.", *options):
    team.model.script = script
    team.run(*SESSIONS[team.runtime], f"--model={team.program.model}", *options, cwd=project, prompt=prompt)


def test_a_session_starts_with_its_state_and_can_finish_mail(team):
    project = connected_project(team)
    task = team.owner.send("harvey", "Count the invoices").id
    converse(team, project, script := Script(("postbell:done", {"id": task, "summary": "There are 12."})))
    assert "You are harvey on Postbell" in script.asked[0].text
    assert "Count the invoices" in script.asked[0].text
    assert team.state(task) == "done", script.result(0)


def test_mail_that_arrives_during_a_turn_is_announced_once_when_it_ends(team):
    project, seen = connected_project(team), []

    def script(asked):
        if not seen:
            team.owner.send("harvey", "The invoices are counted")
        seen.append("The invoices are counted" in asked.text)
        return "Good morning to you."

    converse(team, project, script)
    assert seen == [False, True]


def test_a_heartbeat_in_a_connected_workspace_does_not_get_the_persons_tools(team):
    team.postbell("connect", team.runtime, "--dir", team.workspace)
    converse(team, team.workspace, person := Script())
    team.model.script = beat = Script()
    team.configure(heartbeat={"goal": "Watch the kettle", "tick_interval_secs": 1, "max_ticks": 1})
    assert team.ended("heartbeat").outcome == "succeeded"
    assert [tool for tool in person.asked[0].tools if tool.endswith("done")] != []
    assert [tool for tool in beat.asked[0].tools if tool.endswith("done")] == []


@pytest.mark.parametrize("team", ["claude"], indirect=True)
def test_a_compaction_is_followed_by_the_state(team):
    project = connected_project(team)
    converse(team, project, Script())
    team.owner.send("harvey", "Count the invoices")
    converse(team, project, Script(), "/compact", "--continue")
    transcript = next((team.home / team.program.history).rglob("*.jsonl")).read_text()
    after = transcript.partition("compact_boundary")[2]
    assert "SessionStart:compact" in after
    assert "Count the invoices" in after
