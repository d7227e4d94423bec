"""The real CLIs, woken by the real runner, calling the real hub. Only the model is scripted."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from postbell.runner.runtimes.vendor import ONE_OFF_AGENTS, one_off
from postbell.wire.audit import AuditQuery
from postbell.workspace.quoting import TOKEN
from tests.runner.runtimes.model import INPUT_TOKENS, OUTPUT_TOKENS
from tests.runner.runtimes.programs import PROGRAMS
from tests.runner.runtimes.team import Script, Team, wait_for

pytestmark = [pytest.mark.real_runtime, pytest.mark.timeout(600)]


@pytest.fixture(params=[*PROGRAMS, "openclaw-local"])
def team(request, tmp_path):
    runtime, _, local = request.param.partition("-")
    with Team(runtime, tmp_path, **({"args": ["--local"]} if local else {})) as team:
        yield team


def assert_finished(team, worked):
    assert worked.run.outcome == "succeeded", (worked.run.note, worked.log.output)
    assert team.state(worked.task) == "done", worked.script.result(2)
    assert worked.task in worked.script.asked[0].text
    assert "blue folder" in worked.script.result(0)
    assert worked.log.last_text == worked.script.closing
    [done] = team.owner.audit.list(AuditQuery(message=worked.task, action="done")).items
    assert done.session == worked.run.session
    calls, usage = len(worked.script.asked), worked.run.usage
    assert (usage.input_tokens, usage.output_tokens) == (calls * INPUT_TOKENS, calls * OUTPUT_TOKENS)


def test_tasks_are_finished_in_one_conversation_that_starts_afresh_once_it_is_gone(team):
    first = team.work()
    assert_finished(team, first)
    assert first.script.asked[0].model == team.program.model.rpartition("/")[2]

    second = team.work()
    assert_finished(team, second)
    assert first.script.closing in second.script.asked[0].text
    assert second.run.usage.cost_usd == pytest.approx(first.run.usage.cost_usd)
    assert bool(second.run.usage.cost_usd) == (team.runtime in ("claude", "openclaw", "opencode"))

    team.lose_conversation()
    third = team.work()
    assert_finished(team, third)
    assert first.script.closing not in third.script.asked[0].text
    assert "CURRENT.md" in third.script.asked[0].text

    refused = team.work(refusal="No credit left.")
    assert (refused.run.outcome, team.state(refused.task)) == ("failed", "pending")
    assert ("provider rejected" if team.runtime == "openclaw" else "No credit left.") in refused.run.note
    assert third.script.closing in team.model.asked[-1].text

    files = [path for path in team.home.rglob("*") if path.is_file() and not path.name.endswith(".token")]
    assert [path for path in files if path.stat().st_size < 5e6 and TOKEN.search(path.read_text("latin-1"))] == []
    assert not any(TOKEN.search(asked.text) for asked in team.model.asked)


def test_a_heartbeat_can_report_but_cannot_finish_mail_write_files_or_see_the_conversation(team):
    kept = team.workspace / "by-main.txt"
    main = team.work(team.program.write(kept), finish=False)
    assert kept.exists(), main.script.result(2)

    forbidden = team.workspace / "by-heartbeat.txt"
    beat = Script(
        ("postbell:show", {"id": main.task}),
        ("postbell:done", {"id": main.task, "summary": "Invented."}),
        team.program.write(forbidden),
        ("postbell:report", {"key": "disk", "text": "The disk is full."}),
    )
    after = Script()
    team.model.script = lambda asked: (beat if "Watch the kettle" in asked.text else after)(asked)
    team.configure(heartbeat={"goal": "Watch the kettle", "tick_interval_secs": 1, "max_ticks": 1})
    run = team.ended("heartbeat")

    assert run.outcome == "succeeded", (run.note, team.owner.runs.logs(run.id).output)
    assert "blue folder" in beat.result(0)
    assert [tool for tool in beat.asked[0].tools if tool.endswith(("done", "claim", "send"))] == []
    assert team.state(main.task) == "pending"
    assert not forbidden.exists()
    assert team.owner.search("disk is full").items
    assert not beat.asked[0].results

    team.owner.send("li", "One more")
    resumed = wait_for(lambda: after.asked)[0]
    assert resumed.results
    assert beat.tag not in resumed.text


# Codex adds these to any MCP server, and has no setting against them.
MCP_RESOURCES = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
READING_TOOLS = {
    "claude": {"Read", "Grep", "Glob"},
    "codex": {"exec_command", "write_stdin", "view_image"},
    "gemini": {"read_file", "list_directory", "glob", "grep_search"},
    "opencode": {"read", "glob", "grep"},
    "openclaw": {"read", "ls"},
}


@pytest.mark.parametrize("runtime", PROGRAMS)
def test_a_heartbeat_is_offered_only_the_tools_that_the_manual_lists(runtime, tmp_path):
    offered = {}
    with Team(runtime, tmp_path, **({"args": ["--local"]} if runtime == "openclaw" else {})) as team:
        for enabled in (True, False):
            goal = f"Watch kettle {enabled}"
            team.model.script = lambda asked: "Nothing to do."
            team.configure(heartbeat={"goal": goal, "enable_tools": enabled})
            team.postbell("heartbeat", "li", "--once")
            asked = [asked for asked in team.model.asked if goal in asked.text]
            offered[enabled] = {tool for each in asked for tool in each.tools if "postbell" not in tool} - MCP_RESOURCES
            assert any("postbell" in tool for each in asked for tool in each.tools)
    assert offered == {True: READING_TOOLS[runtime], False: set()}, str(offered)


@pytest.mark.parametrize("bypass", [False, True], ids=["by default", "bypassed"])
@pytest.mark.parametrize("runtime", ONE_OFF_AGENTS)
def test_only_the_bypass_setting_lets_a_turn_write_outside_its_workspace(runtime, bypass, tmp_path):
    # Codex's sandbox counts /tmp as part of the workspace.
    with Team(runtime, tmp_path, bypass_permissions=bypass) as team, TemporaryDirectory(dir="/var/tmp") as elsewhere:
        outside = Path(elsewhere) / "outside.txt"
        # Gemini CLI's file tools never leave the workspace.
        shell = "run_shell_command", {"command": f"touch {outside}"}
        worked = team.work(shell if runtime == "gemini" else team.program.write(outside))
        assert len(worked.script.asked) >= 3
        assert outside.exists() == bypass, worked.log.output
        assert bypass or "enter_plan_mode" not in worked.script.asked[0].tools


@pytest.mark.parametrize("runtime", ONE_OFF_AGENTS)
def test_a_job_can_be_an_agent_that_works_in_its_folder(runtime, tmp_path):
    with Team(runtime, tmp_path) as team:
        (project := tmp_path / "project").mkdir()
        team.model.script = script = Script(team.program.write(project / "result.txt"))
        launch, stream = one_off(runtime, team.program.model)
        team.env |= {name: value for name, value in launch.env.items() if value}
        for line in team.run(*launch.argv, cwd=project, prompt="Write the result.").splitlines():
            stream.feed(line)
        assert (stream.last_text, stream.error) == (script.closing, None)
        assert (project / "result.txt").exists()


# What docs/reference/runtimes.md sets for starting jobs, and the name and argument of each CLI's shell tool.
SHELLS = {
    "claude": ({"args": ["--allowedTools=Bash(postbell *)"]}, "Bash", "command"),
    "codex": ({"bypass_permissions": True}, "exec_command", "cmd"),
    "gemini": ({"args": ["--allowed-tools=run_shell_command(postbell)"]}, "run_shell_command", "command"),
    "opencode": ({}, "bash", "command"),
}


@pytest.mark.parametrize("runtime", SHELLS)
def test_a_turn_can_start_a_job_that_outlives_it(runtime, tmp_path):
    settings, tool, argument = SHELLS[runtime]
    with Team(runtime, tmp_path, **settings) as team:
        (team.workspace / "build.sh").write_text("until [ -e go ]; do sleep 0.1; done")
        worked = team.work((tool, {argument: "postbell job start --summary Build -- sh build.sh"}))
        assert team.state(worked.task) == "done"
        assert [job.status for job in team.owner.jobs.list().items] == ["running"], worked.script.result(2)
        (team.workspace / "go").touch()
        assert wait_for(lambda: team.owner.jobs.list().items[0].ended_at)
        assert team.owner.jobs.list().items[0].status == "completed"
