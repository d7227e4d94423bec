import os
import signal
import sys
import time

from postbell.runner.lease import Lease
from postbell.runner.process import Capture, Identity, identify, stop_group, stop_members, stop_tree
from tests.harness import eventually
from tests.runner.bench import process_in


def test_a_process_that_ignores_term_is_killed_with_its_group(spawn, tmp_path):
    leader = spawn("sh", "-c", "trap '' TERM; sleep 600 & echo $! > pid; wait", cwd=tmp_path)
    child = process_in(tmp_path / "pid")
    assert stop_group(identify(leader.pid), grace=0.1)
    assert leader.wait() == -signal.SIGKILL
    assert not child.alive()


def test_a_stopper_that_was_held_up_past_all_its_deadlines_still_kills(spawn, tmp_path, monkeypatch):
    leader = spawn("sh", "-c", "trap '' TERM; echo $$ > pid; exec sleep 600", cwd=tmp_path)
    stubborn, clock, delays = process_in(tmp_path / "pid"), time.monotonic, iter([0])
    monkeypatch.setattr(time, "monotonic", lambda: clock() + next(delays, 60))
    assert stop_members(lambda: [stubborn], grace=2)
    assert leader.wait() == -signal.SIGKILL


def test_a_tree_is_followed_into_other_sessions(spawn, tmp_path):
    script = "import subprocess as s; p = s.Popen(['sleep', '600'], start_new_session=True); print(p.pid); p.wait()"
    with (tmp_path / "pid").open("w") as file:
        leader = spawn(sys.executable, "-uc", script, stdout=file)
    child = process_in(tmp_path / "pid")
    assert stop_tree(identify(leader.pid), grace=5)
    assert not child.alive()


def test_a_shell_does_not_go_on_to_its_next_command_while_it_is_being_stopped(spawn, tmp_path, monkeypatch):
    shell = spawn("sh", "-c", "sleep 600 & echo $! > pid; wait; : > deployed", cwd=tmp_path)
    child_first = [process_in(tmp_path / "pid"), identify(shell.pid)]

    def kill_slowly(pid, number, kill=os.kill):
        kill(pid, number)
        time.sleep(0.1)

    monkeypatch.setattr(os, "kill", kill_slowly)
    assert stop_members(lambda: child_first)
    assert not (tmp_path / "deployed").exists()


def test_the_same_pid_with_another_start_time_is_never_signalled(spawn):
    stranger = spawn("sleep", "600")
    for stop in (stop_group, stop_tree):
        assert stop(Identity(stranger.pid, "an earlier start"), grace=0)
    assert stranger.poll() is None


def test_a_zombie_is_not_alive(spawn):
    process = spawn("sleep", "600")
    identity = identify(process.pid)
    process.kill()
    eventually(lambda: not identity.alive())


def test_a_capture_keeps_the_head_and_the_tail():
    capture = Capture(16)
    for chunk in (b"ab", b"cdef", b"." * 1000, b"uvwxy\xff\0"):
        capture.write(chunk)
    assert capture.text() == "abcd\n[997 bytes left out]\n.....uvwxy\ufffd\ufffd"


class Clock:
    now = 0

    def __call__(self):
        return self.now


def seconds_until_expiry(lease, clock):
    began = clock.now
    while not lease.expired():
        clock.now += 1
    return clock.now - began


def test_a_lease_counts_from_when_the_renewal_was_asked_for():
    lease = Lease(30, clock := Clock())
    lease.renew(asked_at=10)
    assert seconds_until_expiry(lease, clock) == 41


def test_after_a_sleep_the_hub_gets_a_moment_to_answer_and_no_more():
    lease = Lease(30, clock := Clock())
    clock.now = 8 * 3600
    assert seconds_until_expiry(lease, clock) == 5


def test_a_run_that_is_renewed_after_a_sleep_goes_on():
    lease = Lease(30, clock := Clock())
    clock.now = 8 * 3600
    assert not lease.expired()
    lease.renew(clock.now)
    assert seconds_until_expiry(lease, clock) == 31
