import json

import pytest

from postbell.runner.heartbeat.cycle import Cycle, state_file
from postbell.wire.errors import Unauthorized
from postbell.workspace.config import load_agent


@pytest.fixture
def config(write_agent):
    return load_agent(write_agent())


def test_a_cycle_resumes_after_a_crash_and_a_failure(config, beat):
    Cycle.begin(config, beat).end("succeeded", "Assessment: 2 errors\nPlan: count again")
    Cycle.begin(config, beat)
    third = Cycle.begin(config, beat)
    assert all(words in third.prompt() for words in ("Watch the log", "cycle 3", "cut off", '"count again"'))
    state = json.loads(third.end("failed", "No model answered"))
    assert state == json.loads(state_file(config).read_text())
    assert state.pop("timestamp").endswith("Z")
    assert state == {
        "format": 1,
        "cycle": 3,
        "outcome": "failed",
        "last_assessment": "2 errors",
        "last_plan": "count again",
        "last_action": "No model answered",
    }


def test_corrupt_state_is_set_aside_whole_and_reported(config, beat, li):
    flawed = [b'{"cycle": 4', b"", b"\0" * 64, b"[]", b'{"cycle": -1}', b'{"format": 2, "cycle": 1}']
    for content in flawed:
        state_file(config).write_bytes(content)
        assert "cycle 1" in Cycle.begin(config, beat).prompt()
    assert sorted(path.read_bytes() for path in config.workspace.glob("*.corrupt-*")) == sorted(flawed)
    (note,) = li.inbox().items
    assert "set aside" in note.subject and li.show(note.id).report.count == len(flawed)


def test_corrupt_state_stays_until_it_can_be_reported(hub, config):
    state_file(config).write_text("{")
    with pytest.raises(Unauthorized):
        Cycle.begin(config, hub.client("expired"))
    assert state_file(config).read_text() == "{"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_state_saved_by_an_editor_still_reads(config, encoding):
    state_file(config).write_text('{\r\n"cycle": 7, "last_plan": "déjà"}\r\n', encoding)
    assert "cycle 8" in (prompt := Cycle.preview(config).prompt()) and "déjà" in prompt


def test_state_stays_small_and_holds_no_token(config, beat):
    state = Cycle.begin(config, beat).end("succeeded", f"{beat.token} " + "x" * 100_000)
    assert len(state) < 1300 and beat.token not in state
