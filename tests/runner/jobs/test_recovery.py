"""What happens when the supervisor, the hub, the machine or a file is lost."""

import json
import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from postbell.compose.backups import back_up
from postbell.compose.home import Home
from postbell.compose.restoring import restore
from postbell.runner.jobs.manifest import Manifest
from postbell.runner.jobs.scan import prune, scan
from postbell.runner.jobs.ticket import issue_ticket, read_ticket
from postbell.runner.process import Identity
from postbell.wire.jobs import EndJob
from tests.harness import eventually
from tests.runner.jobs.desk import WAIT


def abandoned(desk, **fields):
    """The files that a supervisor leaves when it dies."""
    started = desk.register()
    job = desk.folder(started.id)
    job.files.mkdir()
    issue_ticket(job, desk.hub.url, started.token)
    job.save(Manifest(id=job.id, started_at=datetime.now(UTC), **fields))
    return job


def test_a_job_outlives_the_process_group_and_the_session_that_started_it(desk):
    turn = subprocess.run(
        ["sh", "-c", '"$0" -m postbell job start -- sh -c "$1"; kill -KILL 0', sys.executable, WAIT],
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    id = turn.stdout.strip()
    desk.hub.owner.sessions.revoke(desk.main.session_id)
    desk.release()
    eventually(lambda: desk.hub.owner.jobs.show(id).status == "completed")


def test_the_scan_leaves_a_supervised_job_alone_and_ends_an_unsupervised_one(desk):
    id = desk.start("echo so far; exec sleep 600")
    eventually(lambda: desk.check(id)["output_tail"])
    scan(desk.jobs)
    assert desk.manifest(id).status == "running"

    desk.kill_supervisor(id)
    eventually(lambda: scan(desk.jobs) or desk.notes())
    scan(desk.jobs)
    [note] = desk.notes()
    assert "supervisor is gone" in note.body and "so far" in note.body
    assert desk.main.jobs.show(id).status == "died"
    assert not desk.manifest(id).process.alive()


def test_a_supervisor_that_is_told_to_stop_takes_its_job_along_and_says_so(desk):
    id = desk.start(WAIT)
    os.kill(desk.manifest(id).supervisor.pid, signal.SIGTERM)
    assert "told to stop" in desk.results(id)[0].body
    assert not desk.manifest(id).process.alive()


def test_a_recorded_pid_that_now_belongs_to_another_process_is_never_signalled(desk):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        job = abandoned(desk, process=Identity(stranger.pid, "before the reboot"))
        assert desk.check(job.id)["status"] == "died"
        assert stranger.poll() is None


@pytest.mark.parametrize("supervisor_survives", [True, False])
def test_an_outcome_reached_while_the_hub_is_down_is_delivered_when_it_returns(desk, supervisor_survives):
    id = desk.start(f"{WAIT}; echo all done")
    with desk.hub_down():
        desk.release()
        eventually(lambda: desk.manifest(id).status == "completed")
        if not supervisor_survives:
            desk.kill_supervisor(id)
        scan(desk.jobs)
        prune(desk.jobs, before=time.time() + 1)
        [waiting] = desk.cli("check", "--all", "--json").json["items"]
        assert (waiting["status"], waiting["undelivered"]) == ("completed", True)
        assert desk.cli("summary", id, "--message", "Fine").code == 6
    if not supervisor_survives:
        eventually(lambda: scan(desk.jobs) or desk.notes())
    [note] = desk.results(id)
    assert "all done" in note.body
    assert desk.main.jobs.show(id).status == "completed"


def test_a_job_can_be_cancelled_while_the_hub_is_down(desk):
    id = desk.start(WAIT)
    with desk.hub_down():
        assert desk.cli("cancel", id, "--json").json["status"] == "cancelled"


def test_a_result_follows_a_local_hub_to_its_new_address(desk, make_hub):
    job = abandoned(desk, status="completed", exit_code=0)
    desk.hub.stop()
    moved = make_hub()
    scan(desk.jobs)
    assert moved.owner.jobs.show(job.id).status == "completed"


def test_a_result_outlasts_another_hub_at_the_same_address_and_holds_up_no_other(desk):
    first, second = sorted((abandoned(desk, status="completed", exit_code=0) for _ in range(2)), key=lambda job: job.id)
    ticket = first.ticket.read_bytes()
    issue_ticket(first, desk.hub.url, "a-token-from-the-hub-that-was-here-before")
    scan(desk.jobs)
    assert second.load().reported_at and "does not know that token" in first.load().report_error
    assert first.ticket.exists()

    first.ticket.write_bytes(ticket)
    scan(desk.jobs)
    assert desk.main.jobs.show(first.id).status == "running"
    os.utime(first.manifest_path(), (0, time.time() - 60))
    scan(desk.jobs)
    assert (desk.main.jobs.show(first.id).status, first.load().report_error) == ("completed", None)


def test_a_result_whose_answer_was_lost_is_not_announced_twice(desk):
    job = abandoned(desk, status="completed", exit_code=0)
    desk.hub.client(json.loads(job.ticket.read_text())["token"]).jobs.end(job.id, EndJob("completed", exit_code=0))
    scan(desk.jobs)
    assert len(desk.notes()) == 1 and not job.ticket.exists()
    assert desk.check(job.id)["undelivered"] is False


def test_a_damaged_manifest_is_set_aside_and_breaks_no_other_job(desk):
    damages = [b"", b'{"id": "x', b"\xff\x00\xfe\x81", b"[]", b'{"id": 7}', b"[" * 100_000]
    broken, sound = {abandoned(desk): damage for damage in damages}, abandoned(desk, status="completed", exit_code=0)
    for job, damage in broken.items():
        job.manifest_path().write_bytes(damage)
        (desk.jobs / "active" / f"stray-{job.id}.json").write_bytes(damage)
    listed = desk.cli("check", "--all", "--json").json["items"]
    assert {job["id"]: job["status"] for job in listed} == {job.id: "died" for job in broken} | {sound.id: "completed"}
    assert {job: (job.files / "damaged-manifest.json").read_bytes() for job in broken} == broken
    assert len(desk.notes()) == len(broken) + 1


def test_a_living_supervisor_mends_its_damaged_manifest(desk):
    id = desk.start(WAIT)
    desk.folder(id).manifest_path().write_text("{oops")
    checked = desk.cli("check", id, "--json")
    assert checked.json["status"] == "running" and "cannot be read" in checked.err
    desk.release()
    desk.results(id)
    assert desk.manifest(id).status == "completed"


def test_clean_up_removes_only_old_jobs_whose_results_the_hub_accepted(desk):
    old, recent, refused = (abandoned(desk, status="completed", exit_code=0) for _ in range(3))
    desk.hub.owner.sessions.revoke(desk.hub.client(read_ticket(refused).token).whoami().session)
    scan(desk.jobs)
    for job in (old, refused):
        os.utime(job.manifest_path(), (0, time.time() - 8 * 86_400))
    (desk.jobs / ".pruned").unlink()
    scan(desk.jobs)
    assert old.load() is None and not old.files.exists()
    assert recent.load().reported_at and refused.load().report_error and not refused.ticket.exists()


def test_jobs_that_live_through_a_restore_are_reported_and_can_be_cancelled(desk, tmp_path):
    finishing, cancelled, dead = desk.start(WAIT), desk.start(WAIT), desk.register().id
    home = Home.open(desk.hub.home)
    taken = back_up(home, home.database(), tmp_path)
    younger = desk.start(WAIT)
    desk.hub.stop()
    restore(home, Path(taken.file), replace=True)
    del desk.hub.start().owner
    desk.main = desk.hub.session("li")

    assert desk.main.jobs.show(finishing).status == desk.check(finishing)["status"] == "running"
    for id in (cancelled, younger):
        assert desk.cli("cancel", id, "--json").json["status"] == "cancelled"
    desk.release()
    assert ["completed" in note.subject for note in desk.results(finishing)] == [True]
    assert desk.main.jobs.show(cancelled).status == "cancelled"
    desk.hub.advance(desk.hub.hub.settings.job_lease_secs + 1)
    assert desk.main.jobs.show(dead).status == "died"
