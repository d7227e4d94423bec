"""The memory gate's reading and the signs of an out-of-memory kill, from stand-ins for /proc and /sys."""

import time
from datetime import UTC, datetime

import psutil
import pytest

from postbell.runner.jobs.manifest import Manifest
from postbell.runner.jobs.memory import MB, Memory, read_memory
from postbell.runner.jobs.oom import explain_death
from postbell.runner.jobs.settings import load_settings
from postbell.wire.errors import Invalid

V2 = {"proc/self/cgroup": "0::/team/li\n"}
LI = "sys/fs/cgroup/team/li"


@pytest.fixture
def machine(tmp_path):
    def lay_out(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))
        return tmp_path

    return lay_out


def explain(root, *, killed=True, last_seen=None):
    manifest = Manifest(id="j1", started_at=datetime.now(UTC), oom_kills_before=2)
    return explain_death(manifest, killed=killed, pids=[4242], last_seen=last_seen, root=root)


def kernel_line(pid, secs_ago=0):
    at = int((time.monotonic() - secs_ago) * 1e6)
    return f"3,901,{at},-;Memory cgroup out of memory: Killed process {pid} (cc1plus) total-vm:9kB\n"


def test_the_tightest_group_above_us_sets_the_limit_and_droppable_cache_is_free(machine):
    team = "sys/fs/cgroup/team"
    limits = {f"{LI}/memory.max": "max\n", f"{team}/memory.max": 64 * MB, f"{team}/memory.current": 60 * MB}
    root = machine(V2 | limits | {f"{team}/memory.stat": f"anon 1\ninactive_file {10 * MB}\n"})
    assert read_memory(root) == Memory(14 * MB, 64 * MB)


def test_a_v1_container_sees_its_limit_at_the_mount(machine):
    mount = "sys/fs/cgroup/memory"
    limits = {f"{mount}/memory.limit_in_bytes": 64 * MB, f"{mount}/memory.usage_in_bytes": 48 * MB}
    assert read_memory(machine({"proc/self/cgroup": "4:memory:/docker/abc\n"} | limits)) == Memory(16 * MB, 64 * MB)


def test_without_control_groups_the_machine_is_the_limit(machine):
    assert read_memory(machine({})).total == psutil.virtual_memory().total


def test_exit_137_alone_is_not_blamed_on_memory(machine):
    note = explain(machine(V2 | {f"{LI}/memory.events": "oom_kill 2\n", "dev/kmsg": kernel_line(7)}))
    assert note == "Too little evidence to blame memory: exit 137 that Postbell did not cause."


@pytest.mark.parametrize(
    ("files", "last_seen", "evidence"),
    [
        ({f"{LI}/memory.events": "oom 9\noom_kill 3\n"}, None, "oom_kill count rose by 1"),
        ({"proc/pressure/memory": "some avg10=41.50 avg60=3.00\n"}, None, "41% of the last 10 seconds"),
        ({}, Memory(20 * MB, 2000 * MB), "last seen at 20 MB of 2,000 MB available"),
    ],
)
def test_a_second_sign_makes_it_likely_and_both_are_stated(machine, files, last_seen, evidence):
    note = explain(machine(V2 | files), last_seen=last_seen)
    assert note.startswith("Likely an out-of-memory kill: exit 137") and evidence in note


def test_the_kernel_naming_one_of_its_processes_is_enough(machine):
    note = explain(machine({"dev/kmsg": kernel_line(4242)}), killed=False)
    assert note == "Likely an out-of-memory kill: the kernel log names process 4242 as killed for memory."


def test_an_earlier_victim_with_the_same_pid_is_no_evidence(machine, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 10_000.0)
    assert explain(machine({"dev/kmsg": kernel_line(4242, secs_ago=3600)}), killed=False) is None


def test_pressure_alone_explains_no_failure(machine):
    assert explain(machine({"proc/pressure/memory": "some avg10=80.00\n"}), killed=False) is None


def test_a_variable_beats_the_settings_file_and_nonsense_is_named(machine, monkeypatch):
    jobs_dir = machine({"postbell.toml": "job-min-memory-mb = 4096\njob_keep_days = 1\n"}) / "jobs"
    monkeypatch.setenv("POSTBELL_JOB_KEEP_DAYS", "30")
    settings = load_settings(jobs_dir)
    assert (settings.min_memory_mb, settings.keep_days, settings.stall_secs) == (4096, 30, 600)
    monkeypatch.setenv("POSTBELL_JOB_KEEP_DAYS", "a week")
    with pytest.raises(Invalid, match="POSTBELL_JOB_KEEP_DAYS is 'a week'"):
        load_settings(jobs_dir)
