"""Whatever an agent's program prints, its run ends with a report that the hub takes."""

import json
from dataclasses import replace
from functools import cache

import msgspec
import pytest
from hypothesis import strategies as st

from postbell.runner.acp.permissions import permits
from postbell.runner.acp.plan import Plan
from postbell.runner.acp.transcript import Transcript
from postbell.wire.runner_protocol import EndRun
from tests.fuzzing import ODD_TEXTS, ODD_VALUES, cuts, fuzz, spliced, swapped, swaps
from tests.runner.runtimes.programs import PROGRAMS
from tests.runner.runtimes.test_replays import CLOSING, recordings

COMPLAINTS = [
    *("usage limit, try again in 999999999 days", "429: retry after 1.5.2s", "usage limit, try again at 13:99 PM"),
    *("usage limit, try again at Dec 31st, 9999 11:59 PM", "status ٤٢٩", "prompt is too long", "not logged in \ud800"),
    *("usage limit, try again at Jan 1, 0001 12:00 AM", "rate limit, resets in ٣ſ", "error: 503", "x" * 30_000),
]
PIECES = st.sampled_from([*'{}[]",:\\\n', "\\ud800", "9" * 5000, "[" * 2000, "\n}\n", "\n{\n", "\ufffd", "\0"])
UPDATES = [
    {"sessionUpdate": "tool_call", "toolCallId": "1", "kind": "edit", "title": "Edit", "locations": [{"path": "a"}]},
    {"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "completed", "content": [{"path": "b"}]},
    {"sessionUpdate": "usage_update", "cumulativeUsage": {"totalTokens": 9}, "cost": {"amount": 1, "currency": "USD"}},
    {"sessionUpdate": "agent_message_chunk", "content": {"text": "Done."}, "_meta": {"usage": {"inputTokens": 3}}},
]


@pytest.fixture
def fresh(turn):
    """fresh(name) is a runtime that has read nothing. Making its turn is slow, so that is done once."""
    first = cache(lambda name: turn(name, "heartbeat", main='command = ["agent"]' if name == "acp" else ""))
    return lambda name: type(first(name))(first(name).turn)


def ending(runtime, lines, exit_code=0, stderr=""):
    for line in lines:
        runtime.read(line)
    runtime.read_error(stderr)
    result = runtime.finish(exit_code, stderr)
    fields = {name: getattr(result, name) for name in ("last_text", "usage", "trouble", "retry_at")}
    for note in (result.error, result.note):
        report = EndRun(1, "runner", "r1", "failed", note=note, **fields)
        assert msgspec.json.decode(msgspec.json.encode(report), type=EndRun) == report
    return result


@fuzz(
    120,
    st.sampled_from([(name, one) for name in PROGRAMS for one in recordings(name)]),
    swaps([*ODD_VALUES, *COMPLAINTS], most=8),
    cuts(PIECES, most=2),
    st.sampled_from([0, 1, -9]),
    st.sampled_from([*ODD_TEXTS, *COMPLAINTS]),
)
def test_a_damaged_stream_gives_a_report_that_the_hub_takes(fresh, which, changes, damage, exit_code, stderr):
    recording = recordings(which[0])[which[1]]
    printed = "\n".join(replace(recording, events=swapped(recording.events, changes)).lines)
    ending(fresh(which[0]), spliced(printed, damage).split("\n"), exit_code, stderr)


@fuzz(40, st.sampled_from([*PROGRAMS]), cuts(st.lists(PIECES | st.sampled_from(COMPLAINTS), max_size=3).map("".join)))
def test_noise_between_events_costs_neither_the_last_text_nor_the_usage(fresh, name, noise):
    recording = recordings(name)["first"]
    events = [json.dumps(event, indent=recording.indent) for event in recording.events]
    noisy = spliced(events, [(place, 0, [words]) for place, _, words in noise])
    result = ending(fresh(name), "\n".join(noisy).split("\n"))
    assert CLOSING.fullmatch(result.last_text) and result == ending(fresh(name), recording.lines)


@fuzz(60, swaps(most=4))
def test_any_acp_update_is_judged_and_reported(fresh, tmp_path, capsys, changes):
    transcript, plan = Transcript(), Plan(command=["agent"], server="postbell", mcp_url="", allowance="edit")
    for update in swapped(UPDATES, changes):
        if call := transcript.take(update):
            assert not permits(plan, call, tmp_path) or call["kind"] == "edit"
    transcript.take(UPDATES[-1] | {"content": {"text": "The end."}})
    transcript.say("end")
    assert ending(fresh("acp"), capsys.readouterr().out.splitlines()).last_text.endswith("The end.")
