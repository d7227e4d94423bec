"""Coding agents as jobs, with stand-in programs that write each agent's stream format."""

import json
import os

import pytest

from postbell.runner.jobs.scan import scan
from tests.harness import eventually
from tests.runner.jobs.desk import WAIT

SAID = "Fixed both tests."
USAGE = {"input_tokens": 1200, "output_tokens": 34}
STREAMS = {
    "claude": [{"type": "result", "subtype": "success", "is_error": False, "result": SAID, "usage": USAGE}],
    "codex": [
        {"type": "item.completed", "item": {"type": "agent_message", "text": SAID}},
        {"type": "turn.completed", "usage": USAGE},
    ],
    "gemini": [
        {"type": "message", "role": "assistant", "content": SAID[:6], "delta": True},
        {"type": "message", "role": "assistant", "content": SAID[6:], "delta": True},
        {"type": "result", "status": "success", "stats": USAGE},
    ],
    "opencode": [
        {"type": "text", "part": {"text": SAID}},
        {"type": "step_finish", "part": {"cost": 0.01, "tokens": {"input": 1200, "output": 34}}},
    ],
}
HEADLESS = {"claude": "stream-json", "codex": "exec", "gemini": "stream-json", "opencode": "run"}


@pytest.fixture
def install(desk, tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))  # Nothing else, so that a real agent can never be started.
    monkeypatch.setenv("POSTBELL_JOB_MIN_MEMORY_MB", "0")

    def stand_in(name, events, then=""):
        (folder / f"{name}.ndjson").write_text("".join(json.dumps(event) + "\n" for event in events))
        steps = f'PATH={os.defpath}\necho "$@" > argv; cat > prompt; echo warming up >&2; cat "$0.ndjson"; {then}'
        (folder / name).write_text(f"#!/bin/sh\n{steps}\n")
        (folder / name).chmod(0o755)

    return stand_in


def start(desk, *words):
    return desk.cli("start", "--agent", *words, "--json").json["id"]


@pytest.mark.parametrize("agent", STREAMS)
def test_a_coding_agent_gets_its_prompt_on_stdin_and_its_last_text_reaches_the_note(desk, install, agent):
    install(agent, STREAMS[agent])
    id = start(desk, agent, "Fix `the` $(tests)")
    [note] = desk.results(id)
    assert SAID in note.body and "1200" in note.body.replace(",", "")
    assert (desk.workdir / "prompt").read_text() == "Fix `the` $(tests)"
    argv = (desk.workdir / "argv").read_text()
    assert HEADLESS[agent] in argv and "Fix" not in argv
    assert desk.check(id)["usage"].items() >= USAGE.items()
    assert [json.loads(line) for line in desk.cli("logs", id, "--stream").out.splitlines()] == STREAMS[agent]
    assert desk.cli("logs", id).out.replace("warming up\n", "") == SAID


def test_a_coding_agent_that_gives_its_result_and_never_exits_is_ended_with_that_result(desk, install):
    install("codex", STREAMS["codex"], then="exec sleep 600")
    id = start(desk, "codex", "Fix the tests", "--stall-after", "0.4")
    eventually(lambda: desk.manifest(id).status != "running", pause=0.2)
    job = desk.check(id)
    assert (job["status"], job["exit_code"], job["last_text"]) == ("completed", None, SAID)


def test_an_error_in_the_stream_fails_the_job_and_a_retry_has_the_same_prompt(desk, install):
    install("claude", [{"type": "result", "subtype": "success", "is_error": True, "result": "Out of credit"}])
    (desk.workdir / "task.md").write_text("Résumé\r\nline two", encoding="utf-16")
    id = start(desk, "claude", "--prompt-file", "task.md")
    desk.results(id)
    failed = desk.check(id)
    assert (failed["status"], failed["exit_code"]) == ("failed", 0) and "Out of credit" in failed["note"]

    for name in ("task.md", "prompt"):
        (desk.workdir / name).unlink()
    install("claude", STREAMS["claude"])
    assert desk.cli("retry", id, "--reason", "Topped up", "--foreground").code == 0
    assert (desk.workdir / "prompt").read_text(encoding="utf-8") == "Résumé\nline two"


def test_an_endless_line_does_not_hide_the_events_after_it(desk, install):
    install("codex", [{"type": "item.completed", "item": {"output": "x" * 3_000_000}}, *STREAMS["codex"]])
    assert SAID in desk.results(start(desk, "codex", "Go"))[0].body


def test_what_an_agent_said_survives_the_death_of_its_supervisor(desk, install):
    install("codex", STREAMS["codex"], then=WAIT)
    id = start(desk, "codex", "Go")
    eventually(lambda: SAID in desk.check(id)["output_tail"])
    desk.kill_supervisor(id)
    eventually(lambda: scan(desk.jobs) or desk.notes())
    assert desk.main.jobs.show(id).last_text == SAID


def test_short_memory_refuses_a_coding_agent_unless_forced_and_never_a_command(desk, install, monkeypatch):
    install("codex", [], then=WAIT)
    monkeypatch.setenv("POSTBELL_JOB_MIN_MEMORY_MB", "999999999")
    start(desk, "codex", "--force", "Go")
    assert desk.cli("start", "--", "/bin/sleep", "600").code == 0
    refused = desk.cli("start", "--agent", "codex", "Go", "--json")
    assert (refused.code, refused.json["code"]) == (5, "low_memory")
    assert "999,999,999 MB" in refused.err and "1 coding agent running" in refused.err
    assert len(desk.main.jobs.list().items) == 2


def test_an_agent_that_is_not_installed_is_refused(desk, install):
    refused = desk.cli("start", "--agent", "gemini", "Go")
    assert refused.code == 2 and "no program 'gemini'" in refused.err


def test_a_key_that_a_coding_agent_says_in_pieces_is_in_neither_its_log_nor_its_note(desk, install, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SAID[2:10])
    install("gemini", STREAMS["gemini"])
    id = start(desk, "gemini", "Mend it")
    [note] = desk.results(id)
    assert desk.cli("logs", id).out.replace("warming up\n", "") == "Fi[redacted] tests."
    assert SAID not in note.body
