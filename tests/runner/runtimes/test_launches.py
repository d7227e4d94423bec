"""What each agent CLI is started with. test_real_turns.py shows that the real programs take it."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest

from postbell.runner.runtimes.vendor import ONE_OFF_AGENTS, one_off
from postbell.wire.errors import Invalid
from tests.runner.bench import TOKEN
from tests.runner.runtimes.programs import PROGRAMS

BYPASSES = {
    "claude": "bypassPermissions",
    "codex": "--dangerously-bypass-approvals-and-sandbox",
    "gemini": "yolo",
    "opencode": "--auto",
}


def option(launch, name):
    return next(word.partition("=")[2] for word in launch.argv if word.startswith(f"{name}="))


def saved(launch, name):
    return Path(option(launch, name)).read_text()


@pytest.mark.parametrize(
    ("runtime", "model", "passed"),
    [
        ("opencode", "deepseek-chat", "deepseek/deepseek-chat"),
        ("opencode", "kimi-k3", "moonshotai/kimi-k3"),
        ("opencode", "grok-4.5", "xai/grok-4.5"),
        ("opencode", "o3", "openai/o3"),
        ("opencode", "openrouter/deepseek/deepseek-chat", "openrouter/deepseek/deepseek-chat"),
        ("openclaw", "kimi-k3", "moonshot/kimi-k3"),
        ("openclaw", "my-alias", "my-alias"),
        ("claude", "anthropic/claude-sonnet-4-6", "claude-sonnet-4-6"),
        ("codex", "openai/gpt-5.4", "gpt-5.4"),
        ("gemini", "--yolo", "--yolo"),
    ],
)
def test_a_model_is_named_the_way_its_runtime_wants(turn, runtime, model, passed):
    assert option(turn(runtime, model=model).launch(), "--model") == passed


def test_opencode_asks_for_the_provider_of_a_model_that_has_many(turn):
    with pytest.raises(Invalid, match="provider/model"):
        turn("opencode", model="llama3").launch()


@pytest.mark.parametrize("runtime", ONE_OFF_AGENTS)
def test_bypassing_permissions_is_explicit_and_never_reaches_a_heartbeat(turn, runtime):
    settings, word = 'bypass_permissions = true\nargs = ["--more-power"]', BYPASSES[runtime]
    assert word not in turn(runtime).launch().argv
    assert {word, "--more-power"} <= set(turn(runtime, main=settings).launch().argv)
    assert not {word, "--more-power"} & set(turn(runtime, "heartbeat", main=settings).launch().argv)
    assert word not in one_off(runtime)[0].argv
    assert word in one_off(runtime, bypass_permissions=True)[0].argv


def test_openclaw_does_not_pretend_to_bypass_permissions(turn):
    with pytest.raises(Invalid, match="tool policy"):
        turn("openclaw", main="bypass_permissions = true").launch()


@pytest.mark.parametrize("runtime", PROGRAMS)
def test_another_copy_of_the_program_can_be_named(turn, runtime):
    assert turn(runtime, main='program = "/opt/mine"').launch().argv[0] == "/opt/mine"


@pytest.mark.parametrize("agent", ["openclaw", "command", "cluade"])
def test_a_job_names_the_agents_that_can_run_it(agent):
    with pytest.raises(Invalid, match="claude, codex, gemini, opencode"):
        one_off(agent)


@pytest.mark.parametrize(
    ("runtime", "shown_by"),
    [
        ("claude", lambda launch: option(launch, "--tools")),
        ("codex", lambda launch: "shell_tool" not in " ".join(launch.argv)),
        ("gemini", lambda launch: len(tomllib.loads(saved(launch, "--policy"))["rule"]) > 2),
        ("opencode", lambda launch: '"read"' in launch.env["OPENCODE_CONFIG_CONTENT"]),
        ("openclaw", lambda launch: "read" in json.loads(saved(launch, "--config"))["tools"]["allow"]),
    ],
)
def test_a_heartbeat_without_tools_cannot_read_files(turn, runtime, shown_by):
    assert shown_by(turn(runtime, "heartbeat").launch())
    assert not shown_by(turn(runtime, "heartbeat", heartbeat="enable_tools = false").launch())


def test_opencode_keeps_the_settings_that_the_user_passes_it(turn):
    theirs = {"permission": {"bash": "ask"}, "mcp": {"docs": {"type": "local"}}}
    launch = turn("opencode", env={"OPENCODE_CONFIG_CONTENT": json.dumps(theirs)}).launch()
    settings = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])
    assert settings["permission"] == {"bash": "ask", "postbell_*": "allow"}
    assert list(settings["mcp"]) == ["docs", "postbell"]


def test_gemini_adds_its_server_without_losing_a_byte_of_the_owners_settings(turn):
    runtime = turn("gemini")
    file = runtime.turn.cwd / ".gemini/settings.json"
    file.parent.mkdir()
    theirs = b'\xef\xbb\xbf{\r\n  // Mine.\r\n  "ui": {"theme": "Dracula"}'
    file.write_bytes(theirs + b"\r\n}\r\n")
    runtime.launch()
    once = file.read_bytes()
    runtime.launch()
    assert once.startswith(theirs)
    assert b"Bearer ${POSTBELL_TOKEN}" in once
    assert file.read_bytes() == once


def test_gemini_settings_that_are_not_json_are_named_and_left_alone(turn):
    runtime = turn("gemini")
    file = runtime.turn.cwd / ".gemini/settings.json"
    file.parent.mkdir()
    file.write_text("{oops")
    with pytest.raises(Invalid, match=r"settings\.json"):
        runtime.launch()
    assert file.read_text() == "{oops"


def test_a_gemini_heartbeat_neither_trusts_nor_changes_the_folder_that_it_watches(turn):
    runtime = turn("gemini", "heartbeat", heartbeat='workdir = "../watched"')
    launch = runtime.launch()
    assert launch.cwd == runtime.turn.config.workspace
    assert option(launch, "--include-directories") == str(runtime.turn.cwd)
    assert list(runtime.turn.cwd.iterdir()) == []


def test_openclaw_gets_a_main_turn_and_a_private_command_that_holds_the_token(turn, hub):
    runtime = turn(
        "openclaw", main='openclaw_agent = "ops"', env={"POSTBELL_URL": hub.url, "POSTBELL_TOKEN": hub.owner.token}
    )
    launch = runtime.launch()
    message = saved(launch, "--message-file")
    assert option(launch, "--session-key") == "agent:ops:main"
    assert hub.owner.token not in message
    command = message.rpartition("the postbell command is: ")[2].strip()
    answer = subprocess.run(f"{command} whoami --json", shell=True, env={}, capture_output=True, check=True)
    assert json.loads(answer.stdout)["member"] == "owner"
    assert command not in saved(runtime.launch(), "--message-file")


def test_openclaw_in_our_own_process_includes_the_users_configuration_and_leaves_it_alone(turn, tmp_path):
    theirs = tmp_path / ".openclaw-work/openclaw.json"
    theirs.parent.mkdir()
    theirs.write_text("{ /* JSON5 */ }")
    launch = turn("openclaw", main='args = ["--local"]', env={"OPENCLAW_PROFILE": "work"}).launch()
    ours = Path(launch.env["OPENCLAW_CONFIG_PATH"]).read_text()
    assert json.loads(ours)["$include"] == [str(theirs)]
    assert launch.env["OPENCLAW_STATE_DIR"] == str(theirs.parent)
    assert TOKEN not in ours
    assert theirs.read_text() == "{ /* JSON5 */ }"


def test_an_agent_that_openclaw_does_not_know_gets_the_command_that_adds_it(turn):
    runtime = turn("openclaw")
    runtime.launch()
    runtime.read(json.dumps({"ok": False, "error": {"type": "cli_error", "message": 'Unknown agent id "li".'}}))
    assert f"`openclaw agents add li --workspace {runtime.turn.cwd}`" in runtime.finish(1, "").error
