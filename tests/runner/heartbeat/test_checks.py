import os
import signal

import pytest

from postbell.runner.heartbeat.checks import OUTPUT_BYTES, run_check
from postbell.runner.process import identify
from postbell.wire.errors import Forbidden, Invalid
from postbell.workspace.config import HeartbeatConfig


def check(folder, script, timeout=60):
    return run_check(
        HeartbeatConfig(workdir=folder, checks={"ci": ["sh", "-c", script]}, check_timeout_secs=timeout), "ci"
    )


def test_a_check_runs_in_the_workdir_and_gives_its_output_and_exit_code(tmp_path):
    (tmp_path / "status").write_text("red\n")
    assert check(tmp_path, "cat status; echo oops >&2; exit 3") == {"exit_code": 3, "output": "red\noops\n"}


@pytest.mark.parametrize("name", ["touch made", "ci; touch made", "ci made"])
def test_only_a_listed_name_runs_anything(tmp_path, name):
    with pytest.raises(Forbidden, match="Use one of: ci"):
        run_check(HeartbeatConfig(workdir=tmp_path, checks={"ci": ["touch", "made"]}), name)
    assert not list(tmp_path.iterdir())


def test_long_output_keeps_its_start_and_its_end(tmp_path):
    output = check(tmp_path, "seq 100000")["output"]
    assert output.startswith("1\n2\n") and output.endswith("100000\n") and len(output) < OUTPUT_BYTES + 50


def test_a_check_that_hangs_is_stopped_with_its_children(tmp_path):
    answer = check(tmp_path, "sleep 300 & echo $!; wait", timeout=2)
    assert answer["timed_out_after_secs"] == 2
    assert identify(int(answer["output"])) is None


def test_a_child_left_behind_does_not_hold_the_check_up(tmp_path):
    answer = check(tmp_path, "sleep 300 & echo $!")
    os.kill(int(answer["output"]), signal.SIGKILL)
    assert answer["exit_code"] == 0


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(Invalid, match="cannot start no-such-program"):
        run_check(HeartbeatConfig(workdir=tmp_path, checks={"ci": ["no-such-program"]}), "ci")
