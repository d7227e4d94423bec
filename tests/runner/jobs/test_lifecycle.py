"""A job from its start to the one note that says how it ended."""

import json
import os
import signal
import sys

import psutil
import pytest

from postbell.wire.errors import Forbidden, Unauthorized
from tests.harness import eventually
from tests.runner.jobs.desk import WAIT


def test_a_job_that_ends_with_heartbeat_and_main_both_live_gives_one_result_to_the_main_inbox(desk):
    id = desk.start(f"echo compiled; {WAIT}; echo linked", "--summary", "Build the release")
    assert desk.check(id)["status"] == "running"
    assert desk.notes() == []
    desk.release()

    [note] = desk.results(id)
    assert "Build the release" in note.subject and "compiled\nlinked" in note.body
    assert desk.main.wait(5).messages == [note.id]
    with pytest.raises(Forbidden):
        desk.heartbeat.done(note.id)
    assert [(item.id, item.state) for item in desk.main.inbox().items] == [(note.id, "pending")]
    assert desk.main.done(note.id).state == "done"


def test_the_manifest_moves_to_the_shelf_of_its_outcome(desk):
    id = desk.start(f"{WAIT}; echo broken >&2; exit 3")
    active = json.loads((desk.jobs / "active" / f"{id}.json").read_text())
    assert psutil.Process(active["process"]["pid"]).ppid() == active["supervisor"]["pid"]
    assert (active["format"], active["member"], active["session"]) == (1, "li", desk.main.session_id)
    desk.release()

    [note] = desk.results(id)
    assert "broken" in note.body
    ended = desk.check(id)
    assert (ended["status"], ended["exit_code"], ended["undelivered"]) == ("failed", 3, False)
    assert [path.parent.name for path in desk.jobs.glob(f"*/{id}.json")] == ["failed"]


def test_a_job_belongs_to_the_claimed_task_and_its_end_releases_the_block(desk):
    task = desk.hub.owner.send("li", "Ship it").id
    desk.main.claim(task)
    id = desk.start(WAIT)
    assert desk.check(id)["message"] == task
    desk.main.block(task, "Waiting for the build", on=[id])
    desk.release()
    desk.results(id)
    assert desk.main.show(task).deliveries[0].state == "pending"


def test_a_job_gets_its_own_token_and_no_trace_of_the_callers(desk, monkeypatch):
    monkeypatch.setenv("MCP_HEADERS", f"Authorization: Bearer {desk.main.token}")
    monkeypatch.setenv("POSTBELL_RUN", "r1")
    id = desk.start(f"env > env.tmp; mv env.tmp env; cat env; {WAIT}")
    eventually((desk.workdir / "env").exists)
    seen = dict(line.partition("=")[::2] for line in (desk.workdir / "env").read_text().splitlines())
    token = seen["POSTBELL_TOKEN"]
    assert seen["POSTBELL_JOB"] == id and not {"MCP_HEADERS", "POSTBELL_RUN", "POSTBELL_HOME"} & set(seen)
    assert desk.main.token not in str(psutil.Process(desk.manifest(id).supervisor.pid).environ())
    assert (desk.jobs / "tokens" / f"{id}.json").stat().st_mode & 0o777 == 0o600

    as_job, other = desk.hub.client(token), desk.register()
    for attempt in (as_job.inbox, lambda: as_job.send("owner", "Hi"), lambda: as_job.jobs.progress(other.id, "Mine")):
        with pytest.raises(Forbidden):
            attempt()
    desk.release()
    assert token not in desk.results(id)[0].body + (desk.jobs / "completed" / f"{id}.json").read_text()
    with pytest.raises(Unauthorized):
        as_job.jobs.progress(id, "Too late")


def test_a_job_posts_milestones_with_the_postbell_on_its_path(desk, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    id = desk.start(f"postbell job progress 'Half way'; {WAIT}")
    eventually(lambda: desk.main.jobs.show(id).progress == "Half way")
    assert desk.cli("progress", id, "--note", "Nearly there", "--json").json["progress"] == "Nearly there"
    monkeypatch.setenv("POSTBELL_JOB", id)
    assert desk.cli("progress", "--note", "Packaging", "--json").json["progress"] == "Packaging"
    assert desk.cli("progress").code == desk.cli("progress", id, "Twice", "--note", "over").code == 2


def test_a_killed_job_is_reported_as_died_by_its_supervisor(desk):
    id = desk.start("exec sleep 600")
    os.kill(desk.manifest(id).process.pid, signal.SIGKILL)
    [note] = desk.results(id)
    assert "SIGKILL" in note.body and "exit 137 that Postbell did not cause" in note.body
    record = desk.main.jobs.show(id)
    assert (record.status, record.exit_code) == ("died", 137)


def test_a_timeout_fails_the_job_and_is_not_blamed_on_memory(desk):
    id = desk.start("trap '' TERM; sleep 600", "--timeout", "0.3")
    desk.results(id)
    ended = desk.check(id)
    assert (ended["status"], ended["note"]) == ("failed", "It timed out after 0.3 s.")


def test_a_cancel_lets_a_job_tidy_up_and_no_shell_in_it_goes_on_to_its_next_command(desk, monkeypatch):
    monkeypatch.setenv("POSTBELL_JOB_KILL_GRACE_SECS", "30")
    steps = "sh -c 'echo >> ready; exec sleep 600'; : > deployed"
    id = desk.start(f"trap 'echo tidied up; exit 9' TERM; : > ready; for i in $(seq 20); do ({steps}) & done; wait")
    ready = desk.workdir / "ready"
    eventually(lambda: ready.exists() and ready.stat().st_size == 20)

    assert desk.cli("cancel", id, session=desk.heartbeat).code == 3
    cancelled = desk.cli("cancel", id, "--json").json
    assert (cancelled["status"], cancelled["exit_code"]) == ("cancelled", 9)
    assert "tidied up" in desk.results(id)[0].body
    assert not (desk.workdir / "deployed").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a supervisor adopt daemons")
def test_a_cancel_kills_a_detached_daemon_that_ignores_term(desk):
    daemon = """(setsid sh -c 'trap "" TERM; echo $$ > pid.tmp; mv pid.tmp daemon; exec sleep 600' &)"""
    id = desk.start(f"{daemon}; exec sleep 600")
    eventually((desk.workdir / "daemon").exists)
    assert desk.cli("cancel", id, "--json").json["status"] == "cancelled"
    eventually(lambda: not psutil.pid_exists(int((desk.workdir / "daemon").read_text())))


def test_a_cancel_from_another_machine_reaches_the_supervisor_through_the_hub(desk):
    id = desk.start(WAIT, "--stall-after", "0.4")
    desk.hub.owner.jobs.cancel(id)
    eventually(lambda: desk.main.jobs.show(id).status == "cancelled")


def test_a_job_is_over_when_its_command_exits_whatever_still_holds_its_output(desk):
    id = desk.start("sleep 600 & echo $!")
    desk.results(id)
    ended = desk.check(id)
    assert (ended["status"], ended["note"]) == ("completed", "Stopped 1 process that it left behind.")
    eventually(lambda: not psutil.pid_exists(int(ended["output_tail"])))


def test_a_stall_is_announced_once_and_memory_snapshots_do_not_hide_it(desk, monkeypatch):
    monkeypatch.setenv("POSTBELL_JOB_SNAPSHOT_SECS", "0.2")
    id = desk.start(f"echo working; {WAIT}", "--stall-after", "0.5")
    eventually(lambda: "Memory: the job holds" in desk.cli("logs", id).out and desk.main.jobs.show(id).stalled)
    seen_at = desk.main.jobs.show(id).seen_at
    eventually(lambda: desk.main.jobs.show(id).seen_at > seen_at)
    stalled = desk.check(id)
    assert (stalled["status"], stalled["stalled"]) == ("running", True)
    assert stalled["output_age_secs"] >= 0.5 and stalled["rss_bytes"] > 0
    assert 0 < stalled["memory_available_bytes"] <= stalled["memory_total_bytes"]
    assert ["stalled" in note.subject for note in desk.notes()] == [True]

    desk.release()
    desk.results(id)
    ended = desk.check(id)
    assert (ended["status"], ended["stalled"], ended["output_tail"]) == ("completed", False, "working\n")


def test_a_flood_of_binary_output_keeps_its_head_and_tail_and_breaks_nothing(desk):
    id = desk.start(r"echo first; head -c 40000000 /dev/zero; printf '\377\033[2J\nlast\n'")
    assert "last" in desk.results(id)[0].body
    kept = (desk.jobs / "files" / id / "output.log").read_bytes()
    assert kept.startswith(b"first\n\0") and kept.endswith(b"\0\xff\x1b[2J\nlast\n") and len(kept) < 10_000_000
    assert "\x1b" not in desk.cli("check", id).out


def test_foreground_shows_the_output_and_exits_as_the_job_did(desk):
    ran = desk.cli("start", "--foreground", "sh", "-c", "echo one; sleep 0.2; echo two; exit 7")
    assert (ran.code, ran.out) == (7, "one\ntwo\n")
    assert len(desk.notes()) == 1


def test_following_a_log_ends_with_the_job(desk):
    id = desk.start("echo one; sleep 0.3; echo two")
    assert desk.cli("logs", id, "--follow").out == "one\ntwo\n"


def test_jobs_are_checked_by_session_and_from_another_machine(desk, monkeypatch, tmp_path):
    id = desk.start("echo from afar")
    desk.results(id)
    other = desk.register(desk.hub.session("li"))
    session = desk.main.session_id
    assert [job["id"] for job in desk.cli("check", "--session", session, "--json").json["items"]] == [id]
    assert {job["id"] for job in desk.cli("check", "--all", "--json").json["items"]} == {id, other.id}
    assert [job["id"] for job in desk.cli("list", "--status", "running", "--json").json["items"]] == [other.id]
    assert desk.cli("logs", id, session=desk.hub.agent("harvey")).code == 3

    monkeypatch.setenv("POSTBELL_JOBS_DIR", str(tmp_path / "elsewhere"))
    assert (desk.check(id)["status"], desk.check(id)["manifest"]) == ("completed", None)
    assert desk.cli("logs", id).out == "from afar\n"
    assert "machine that ran it" in desk.cli("retry", id, "--reason", "Again").err


UNSTARTABLE = [
    (["--", "no-such-program"], "no program 'no-such-program'"),
    (["--", "make test"], "sh -c 'make test'"),
    (["--", "./notes.txt"], "is not executable"),
    (["--", "x" * 5000], "no program"),
    (["--", ""], "no program"),
    (["--", "echo", "\udcff"], "not UTF-8"),
    (["--workdir", "nowhere", "--", "true"], "does not exist"),
    (["--workdir", "notes.txt", "--", "true"], "is not a folder"),
    (["--timeout", "soon", "--", "true"], "not a duration"),
    (["--summary", "x" * 501, "--", "true"], "longer than 500"),
    (["--channel", "nowhere", "--", "true"], "nowhere"),
    (["--model", "big", "--", "true"], "Add --agent"),
    (["--agent", "codex"], "no prompt"),
    (["--agent", "codex", "--prompt-file", "missing.md"], "Cannot read missing.md"),
    ([], "nothing to run"),
]


def test_what_cannot_start_is_refused_clearly_and_leaves_no_job(desk):
    (desk.workdir / "notes.txt").write_text("not a program")
    for words, complaint in UNSTARTABLE:
        refused = desk.cli("start", *words)
        assert refused.code == 2 and complaint in refused.err, words
    assert desk.main.jobs.list().items == []


def test_a_script_saved_with_windows_line_ends_fails_at_start(desk):
    script = desk.workdir / "build.sh"
    script.write_bytes(b"#!/bin/sh\r\necho hi\r\n")
    script.chmod(0o755)
    refused = desk.cli("start", "--", "./build.sh")
    assert refused.code == 2 and "Unix line ends" in refused.err
    eventually(lambda: [(job.status, job.exit_code) for job in desk.main.jobs.list().items] == [("failed", 127)])


def test_a_heartbeat_cannot_start_a_job(desk):
    assert desk.cli("start", "--", "touch", "ran", session=desk.heartbeat).code == 3
    assert not (desk.workdir / "ran").exists()
