"""What the real CLIs printed, as record.py kept it, played to the runtimes."""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import msgspec
import pytest

from postbell.runner.ledger import Ledger
from postbell.runner.machine import Machine
from postbell.runner.runtimes import runtime_named
from postbell.runner.runtimes.vendor import ONE_OFF_AGENTS, one_off
from postbell.runner.turn import Supervision
from postbell.wire.base import MAX_NOTE_CHARS
from postbell.wire.runner_protocol import EndRun
from postbell.wire.runs import Usage
from tests.runner.bench import agent, order
from tests.runner.runtimes.model import INPUT_TOKENS, OUTPUT_TOKENS
from tests.runner.runtimes.programs import PROGRAMS

CALLS_PER_TASK = 4  # show, claim, done, and the closing words
CLOSING = re.compile(r"Finished, mark \w{8}\.")
ID = re.compile(r'"(?:session_id|thread_id|sessionID)": "([^"]+)"')

every_runtime = pytest.mark.parametrize("runtime", PROGRAMS)
# OpenClaw finds the conversation by itself, from the session key.
resumed_by_id = pytest.mark.parametrize("runtime", ONE_OFF_AGENTS)


@dataclass
class Recording:
    exit_code: int
    stderr: str
    indent: int | None
    events: list = field(default_factory=list)

    @property
    def lines(self):
        return [line for event in self.events for line in json.dumps(event, indent=self.indent).splitlines()]

    @property
    def conversation(self):
        return ID.search(self.lines[0])[1]


@cache
def recordings(runtime):
    found = {}
    for line in map(json.loads, (Path(__file__).with_name("streams") / f"{runtime}.jsonl").read_bytes().splitlines()):
        if "launch" in line:
            indent = 2 if runtime == "openclaw" else None
            found[line["launch"]] = recording = Recording(line["exit_code"], line["stderr"], indent)
        elif "stdout" in line:
            recording.events.append(line["stdout"])
    return found


def play(runtime, name):
    recording = recordings(runtime.name)[name]
    argv = runtime.launch().argv
    for line in recording.lines:
        runtime.read(line)
    return argv, runtime.finish(recording.exit_code, recording.stderr)


def first_conversation(runtime):
    return recordings(runtime)["first"].conversation


@every_runtime
def test_each_turn_reports_its_last_text_and_only_its_own_usage(turn, runtime):
    cost = {"claude": 0.0018, "openclaw": 0.00048}.get(runtime)
    for name in ("first", "resumed"):
        _, result = play(turn(runtime), name)
        assert CLOSING.fullmatch(result.last_text)
        assert (result.error, result.again) == (None, False)
        assert result.usage.input_tokens == CALLS_PER_TASK * INPUT_TOKENS
        assert result.usage.output_tokens == CALLS_PER_TASK * OUTPUT_TOKENS
        assert result.usage.cost_usd == pytest.approx(cost)


@every_runtime
def test_a_refusal_by_the_model_is_an_error_and_not_a_reason_to_start_afresh(turn, runtime):
    play(turn(runtime), "first")
    _, result = play(turn(runtime), "refused")
    assert ("provider rejected" if runtime == "openclaw" else "No credit left.") in result.error
    assert (result.last_text, result.again) == (None, False)


@resumed_by_id
def test_the_second_turn_resumes_the_first_even_if_that_was_killed(turn, runtime):
    killed = turn(runtime)
    assert first_conversation(runtime) not in killed.launch().argv
    killed.read(recordings(runtime)["first"].lines[0])
    assert first_conversation(runtime) in turn(runtime).launch().argv


@every_runtime
def test_a_heartbeat_stays_out_of_the_main_conversation(turn, runtime):
    play(turn(runtime), "first")
    before = turn(runtime).launch().argv
    argv, result = play(turn(runtime, "heartbeat"), "heartbeat")
    assert ("agent:li:main" if runtime == "openclaw" else first_conversation(runtime)) not in " ".join(argv)
    assert CLOSING.fullmatch(result.last_text)
    assert result.usage.input_tokens == INPUT_TOKENS
    assert turn(runtime).launch().argv == before


@resumed_by_id
def test_a_conversation_that_is_gone_is_replaced_within_the_same_run(runtime, tmp_path):
    program = tmp_path / "program"
    for name in ("first", "gone"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in recordings(runtime)[name].lines))
    gone = f"cat {tmp_path}/gone; exit {recordings(runtime)['gone'].exit_code}"
    script = f'case "$*" in *{first_conversation(runtime)}*) {gone};; esac; cat {tmp_path}/first'
    program.write_text(f"#!/bin/sh\necho launch >> {tmp_path}/launches\n{script}\n")
    program.chmod(0o700)
    config = agent(tmp_path / "agents", f'[main]\nruntime = "{runtime}"\nprogram = "{program}"')
    machine = Machine("http://hub", tmp_path / "home", Ledger(tmp_path / "home", tmp_path / "agents"))

    endings = [Supervision(machine, order()).run(config) for _ in range(2)]

    assert [ending.outcome for ending in endings] == ["succeeded", "succeeded"]
    assert endings[1].usage.input_tokens == endings[0].usage.input_tokens
    assert (tmp_path / "launches").read_text().count("launch") == 3


@resumed_by_id
def test_a_program_that_cannot_start_at_all_says_why_and_keeps_its_conversation(turn, runtime):
    play(turn(runtime), "first")
    broken, results = turn(runtime), []
    for _ in range(2):
        broken.launch()
        results.append(broken.finish(1, "\x1b[91mError:\x1b[0m bad settings\n    at main (cli.js:1)\n"))
    assert [result.again for result in results] == [True, False]
    assert results[1].error == f"{runtime} exited with 1: Error: bad settings"
    assert first_conversation(runtime) in turn(runtime).launch().argv


@pytest.mark.parametrize("exit_code", [-15, 143])
def test_a_turn_that_is_stopped_before_it_opens_is_not_started_afresh(turn, exit_code):
    play(turn("claude"), "first")
    stopped = turn("claude")
    stopped.launch()
    assert not stopped.finish(exit_code, "").again


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:-5],
        lambda text: text.replace('"format":1', '"format":2'),
        lambda text: text.replace('"id":"', '"id":"--'),
        lambda text: text.replace("agents/li", "agents/moved"),
    ],
    ids=["empty", "cut short", "a later format", "an id like an option", "another workspace"],
)
def test_a_record_that_cannot_be_used_starts_a_new_conversation(turn, tmp_path, damage):
    play(turn("claude"), "first")
    file = tmp_path / "state/claude-conversation.json"
    file.write_text(damage(file.read_text()))
    assert "--resume" not in turn("claude").launch().argv


def variations(value):
    """The value with each part in turn replaced by something of another shape."""
    yield from (None, [[]], {"type": {}}, "\ud800\0", -1, 10**30, float("nan"))
    if isinstance(value, dict):
        yield from (value | {key: other} for key, part in value.items() for other in variations(part))
    elif isinstance(value, list):
        yield from ([other] for part in value for other in variations(part))


@every_runtime
def test_no_change_to_an_event_breaks_the_reader_or_what_it_tells_the_hub(runtime):
    stream = runtime_named(runtime).reader()
    for event in (*recordings(runtime)["heartbeat"].events, *recordings(runtime)["refused"].events):
        for changed in variations(event):
            stream.feed(json.dumps(changed).encode())
            ending = EndRun(
                1, "runner", "r1", "failed", note=stream.error, last_text=stream.last_text, usage=stream.usage
            )
            assert msgspec.json.decode(msgspec.json.encode(ending), type=EndRun) == ending


@every_runtime
def test_lines_that_are_not_events_are_skipped(runtime):
    stream = runtime_named(runtime).reader()
    for line in (
        b"Update available!",
        b"\xff\xfe",
        b'{"type": "new_kind"}',
        *recordings(runtime)["first"].lines,
        "Bye",
    ):
        stream.feed(line)
    assert CLOSING.fullmatch(stream.last_text)
    assert stream.error is None


def fed(runtime, *events):
    _, stream = one_off(runtime)
    for event in events:
        stream.feed(json.dumps(event))
    return stream


def test_an_endless_reply_is_cut_to_what_the_hub_takes():
    stream = fed("gemini", *[{"type": "message", "role": "assistant", "content": "word " * 1000}] * 10)
    assert len(stream.last_text) <= MAX_NOTE_CHARS


def test_geminis_last_text_is_what_it_wrote_after_its_last_tool_call():
    says = [{"type": "message", "role": "assistant", "content": words} for words in ("I will look.", "All ", "done.")]
    assert fed("gemini", says[0], {"type": "tool_use"}, *says[1:]).last_text == "All done."


def test_a_codex_retry_that_works_is_no_error():
    assert fed("codex", {"type": "error", "message": "Reconnecting"}, {"type": "turn.completed"}).error is None


def test_opencodes_steps_add_up_with_their_cached_and_reasoning_tokens():
    counts = {"input": 5, "output": 2, "reasoning": 1, "cache": {"read": 90, "write": 5}}
    step = {"type": "step_finish", "part": {"tokens": counts, "cost": 0.1}}
    assert fed("opencode", step, step, step).usage == Usage(300, 9, 0.3)
