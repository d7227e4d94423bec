import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postbell.runner.jobs import logfile
from postbell.runner.jobs.logfile import CappedFile, read_log, read_tail

HEAD, TAIL = 64, 128
GAP = re.compile(rb'\n\{"type":"postbell.gap","bytes_left_out":(\d+)\}\n')


@pytest.fixture(autouse=True, scope="module")
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"HEAD_BYTES": HEAD, "TAIL_BYTES": TAIL, "_FOLLOW_SECS": 0}.items():
            patch.setattr(logfile, name, value)
        yield


def assert_accounts_for(shown, written):
    """Every byte is either shown, in its place, or counted by a gap."""
    position = 0
    for index, part in enumerate(GAP.split(shown)):
        if index % 2:
            position += int(part)
        else:
            assert part == written[position : position + len(part)]
            position += len(part)
    assert position == len(written)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.lists(st.binary(min_size=1, max_size=300), max_size=4), max_size=8))
def test_a_follower_and_a_late_reader_both_account_for_every_byte(tmp_path_factory, bursts):
    path = tmp_path_factory.mktemp("log") / "output.log"
    log, waiting = CappedFile(path), list(bursts)

    def write_a_burst():
        for chunk in waiting.pop(0) if waiting else ():
            log.write(chunk)
        return bool(waiting)

    followed = b"".join(read_log(path, write_a_burst))
    written = b"".join(chunk for burst in bursts for chunk in burst)
    assert_accounts_for(followed, written)
    kept = path.read_bytes()
    assert_accounts_for(kept, written)
    assert b"".join(read_log(path)) == kept
    assert kept.startswith(written[:HEAD]) and kept.endswith(written[-TAIL:])
    assert len(kept) < HEAD + 2 * TAIL


def test_a_capped_stream_is_still_json_line_by_line(tmp_path):
    stream = CappedFile(tmp_path / "stream.ndjson", whole_lines=True)
    for number in range(500):
        stream.write(b'{"type":"step","number":%d}\n' % number)
    events = [json.loads(line) for line in (tmp_path / "stream.ndjson").read_text().splitlines() if line.strip()]
    assert (events[0]["number"], events[-1]["number"]) == (0, 499)
    assert [event["type"] for event in events].count("postbell.gap") == 1


def test_a_tail_is_text_that_the_hub_can_store(tmp_path):
    (tmp_path / "log").write_bytes(b"ok \x00\xff\xfe end")
    assert read_tail(tmp_path / "log") == "ok \ufffd\ufffd\ufffd end"
