"""How jobs stand: the hub's record, brought up to the moment where the job is on this machine."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from postbell.client import Client
from postbell.runner.jobs.folder import SHELVES, Damaged, JobFolder, jobs_in
from postbell.runner.jobs.logfile import read_tail
from postbell.runner.jobs.manifest import Manifest
from postbell.runner.jobs.memory import read_memory, resident_bytes
from postbell.runner.jobs.scan import scan, settle
from postbell.runner.jobs.supervisor import CANCEL_SIGNAL
from postbell.runner.process import tree_members
from postbell.wire.base import MAX_PAGE, Page, parse
from postbell.wire.errors import NotFound, PostbellError, Unavailable
from postbell.wire.jobs import Job, JobQuery

_POLL_SECS = 0.02
_REPORT_PATIENCE_SECS = 3.0
_LISTED_TAIL_CHARS = 500


class Check(Job):
    """`manifest` is null for a job on another machine. `undelivered`: it has ended, and the hub does not know."""

    output_age_secs: float | None = None
    memory_total_bytes: int | None = None
    manifest: str | None = None
    undelivered: bool = False


class Inspector:
    """The hub decides what a session may see and cancel. This machine's files answer while it is away,
    and for a job that it does not know, as after the restore of a backup that is older than the job.
    """

    def __init__(self, jobs_dir: Path, client: Client, warn: Callable[[str], None], member: str | None) -> None:
        self._member = member
        self._jobs_dir = jobs_dir
        self._client = client
        self._warn = warn

    def check(self, id: str) -> Check:
        job = JobFolder(self._jobs_dir, id)
        settle(job)
        manifest = self._load(job)
        try:
            record = self._client.jobs.show(id)
            if manifest and manifest.status != "running" and record.status == "running":
                _wait_until(lambda: not job.ticket.exists(), _REPORT_PATIENCE_SECS)
                record = self._client.jobs.show(id)
        except (Unavailable, NotFound) as error:
            if manifest is None:
                raise
            self._warn_hub_is_away(error)
            return _combine(job, manifest, None)
        return _combine(job, manifest, record)

    def check_all(self, session: str | None = None) -> Page[Check]:
        """The newest thousand."""
        scan(self._jobs_dir)
        try:
            page = self._client.jobs.list(parse(JobQuery, {"session": session, "limit": MAX_PAGE}))
        except Unavailable as error:
            self._warn_hub_is_away(error)
            found = [(job, self._load(job)) for job in jobs_in(self._jobs_dir, *SHELVES)]
            checks = [_combine(job, kept, None) for job, kept in found if kept and session in (None, kept.session)]
            answer = Page(sorted(checks, key=lambda check: check.started_at, reverse=True)[:MAX_PAGE])
        else:
            listed = [(JobFolder(self._jobs_dir, record.id), record) for record in page.items]
            answer = Page([_combine(job, self._load(job), record) for job, record in listed], page.next)
        for check in answer.items:
            check.output_tail = check.output_tail[-_LISTED_TAIL_CHARS:]
        return answer

    def cancel(self, id: str) -> Check:
        """A job on this machine is gone when this returns. One elsewhere stops at its next renewal."""
        job = JobFolder(self._jobs_dir, id)
        settle(job)
        manifest = self._load(job)
        supervisor = manifest.supervisor if manifest and manifest.status == "running" else None
        try:
            self._client.jobs.cancel(id)
        except (Unavailable, NotFound):
            if supervisor is None:
                raise
        if manifest and supervisor and supervisor.alive():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(supervisor.pid, CANCEL_SIGNAL)
            _wait_until(lambda: not is_running(job), manifest.kill_grace_secs + 10)
        return self.check(id)

    def _load(self, job: JobFolder) -> Manifest | None:
        try:
            manifest = job.load()
            return manifest if manifest and self._member in (None, manifest.member) else None
        except Damaged as error:
            self._warn(f"{error.detail} Only the hub's record of this job can be shown.")
            return None

    def _warn_hub_is_away(self, error: PostbellError) -> None:
        unknown = "The hub has no record of the job, so no note will announce its end."
        self._warn(f"This comes from this machine's files alone. {unknown if error.status == 404 else error.detail}")


def is_running(job: JobFolder) -> bool:
    """Waiting on this also finds a death, so it cannot outlast a killed supervisor."""
    settle(job)
    try:
        return (manifest := job.load()) is not None and manifest.status == "running"
    except Damaged:
        return job.ticket.exists()


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_SECS)


def _combine(job: JobFolder, manifest: Manifest | None, record: Job | None) -> Check:
    now = datetime.now(UTC)
    fields: dict[str, Any] = asdict(record) if record else dict.fromkeys(Job.__struct_fields__)
    # A job can end between the two readings. The hub's is the later, unless it is only the lease's guess.
    if manifest and not (record and manifest.status == "running" and record.exit_code is not None):
        fields |= _seen_here(job, manifest)
        fields["stalled"] = manifest.stalled_after((now - (fields["output_at"] or now)).total_seconds())
        if record is None:
            fields |= {"host": socket.gethostname(), "cancel_requested": False, "seen_at": now}
    check = Check(**fields)
    if check.status == "running":
        check.output_age_secs = round(max(0.0, (now - (check.output_at or check.started_at)).total_seconds()), 3)
    if manifest and manifest.status != "running" and not manifest.reported_at:
        check.undelivered = record is None or record.status != manifest.status
    return check


def _seen_here(job: JobFolder, manifest: Manifest) -> dict[str, Any]:
    running, memory = manifest.status == "running", read_memory()
    shared = {name: value for name, value in asdict(manifest).items() if name in Job.__struct_fields__ and value}
    return shared | {
        "status": manifest.status,
        "exit_code": manifest.exit_code,
        "ended_at": manifest.ended_at,
        "note": manifest.note,
        "usage": manifest.usage,
        "command": manifest.command_line,
        "duration_secs": manifest.duration_secs,
        "pid": manifest.process.pid if manifest.process else None,
        "output_tail": read_tail(job.output) if running else manifest.output_tail,
        "output_at": job.output_at(),
        "rss_bytes": resident_bytes(tree_members(manifest.process)) if running and manifest.process else None,
        "memory_available_bytes": memory.available,
        "memory_total_bytes": memory.total,
        "manifest": str(job.manifest_path()),
    }
