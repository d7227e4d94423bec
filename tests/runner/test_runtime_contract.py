"""What every runtime promises. A new one joins by being registered, plus a row in SETTINGS if it needs keys."""

import os

import pytest

from postbell.runner.runtimes import runtime_for
from postbell.runner.runtimes.base import Turn
from postbell.workspace.config import VENDOR_RUNTIMES
from postbell.workspace.runtimes import RUNTIMES
from tests.runner.bench import TOKEN, agent, order
from tests.runner.receiver import SECRET

SETTINGS = {
    "check": 'command = ["true"]',
    "acp": 'command = ["true"]',
    "command": 'command = ["true"]',
    "webhook": f'url = "https://example.com"\nsecret = "{SECRET}"',
}
GOAL = '[heartbeat]\ngoal = "Watch CI"'
CASES = {
    **{name: (name, "main", "") for name, traits in RUNTIMES.items() if traits.driver},
    **{f"{name} heartbeat": (name, "heartbeat", GOAL) for name in VENDOR_RUNTIMES},
    "command heartbeat": ("listen", "heartbeat", '[heartbeat]\ncommand = ["true"]'),
    "built-in loop": ("listen", "heartbeat", GOAL + '\n[llm]\nprovider = "ollama"\nmodel = "m"'),
}
PROMPT = "--words of the prompt"


@pytest.fixture(params=CASES.values(), ids=CASES)
def runtime(request, agents, tmp_path, closed_url):
    name, kind, tables = request.param
    config = agent(agents, f'[main]\nruntime = "{name}"\n{SETTINGS.get(name, "")}\n{tables}')
    folders = config.workspace, tmp_path / "state", tmp_path / "run"
    for folder in folders:
        folder.mkdir()
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "POSTBELL_TOKEN": TOKEN}
    return runtime_for(config, kind)(
        Turn(config, kind, "r1", closed_url, TOKEN, PROMPT, order().ring, 60, *folders, env)
    )


def test_the_command_line_holds_neither_token_nor_prompt(runtime):
    words = " ".join(runtime.launch().argv)
    assert words
    assert TOKEN not in words
    assert PROMPT not in words


def test_a_token_is_written_only_to_private_files_that_end_with_the_run(runtime, tmp_path):
    runtime.launch()
    runtime.finish(0, "")
    holders = [path for path in tmp_path.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    assert [
        path for path in holders if not path.is_relative_to(runtime.turn.run_dir) or path.stat().st_mode & 0o77
    ] == []


def test_permission_checks_are_not_bypassed_by_default(runtime):
    words = " ".join(runtime.launch().argv[1:]).replace(str(runtime.turn.run_dir.parent), "").lower()
    assert [word for word in ("dangerous", "bypass", "yolo", "danger-full") if word in words] == []


@pytest.mark.parametrize("exit_code", [0, 1, -9])
def test_output_that_makes_no_sense_costs_nothing_and_breaks_nothing(runtime, exit_code):
    runtime.launch()
    for line in ("", "null", "[]", "{", '{"type": 7}', '{"type": "result", "usage": "x"}', "\ufffd\0", "[" * 5000):
        runtime.read(line)
    result = runtime.finish(exit_code, "\ufffd")
    assert (result.usage.input_tokens, result.usage.output_tokens, result.again) == (0, 0, False)
