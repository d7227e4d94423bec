"""The second way in which a death is found: look for jobs that nobody is responsible for any more."""

import logging
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from postbell.runner.jobs.folder import ACTIVE, COMPLETED, FAILED, TOKENS, Damaged, JobFolder, jobs_in
from postbell.runner.jobs.logfile import read_tail
from postbell.runner.jobs.manifest import Manifest
from postbell.runner.jobs.oom import explain_death
from postbell.runner.jobs.settings import load_settings
from postbell.runner.jobs.ticket import read_ticket, report
from postbell.runner.process import stop_tree, tree_members
from postbell.runner.redaction import inherited
from postbell.runner.runtimes.vendor import ONE_OFF_AGENTS, one_off
from postbell.wire.base import DAY
from postbell.wire.errors import PostbellError

_PRUNE_EVERY_SECS = 3600
_OFFER_AGAIN_SECS = 30
_ORPHAN_GRACE_SECS = 1.0  # Short, since the deaths of other jobs wait behind it.

log = logging.getLogger(__name__)


def scan(jobs_dir: Path) -> None:
    """End the jobs whose supervisors are gone, deliver waiting results, and prune once an hour.

    Any number of processes may scan at once. Trouble with one job never stops the others, and is not raised.
    """
    silent_hubs: set[str] = set()
    for job in jobs_in(jobs_dir, ACTIVE, TOKENS):
        try:
            settle(job, silent_hubs)
        except OSError as error:
            log.warning("Job %s cannot be looked after: %s", job.id, error)
    try:
        if _pruning_is_due(jobs_dir):
            prune(jobs_dir, time.time() - load_settings(jobs_dir).keep_days * DAY)
    except (OSError, PostbellError) as error:
        log.warning("Old jobs in %s were not pruned: %s", jobs_dir, error)


def settle(job: JobFolder, silent_hubs: set[str] | None = None) -> None:
    """Do what the job's supervisor would have done, if it has none. Hubs in `silent_hubs` are not tried again."""
    silent_hubs = set() if silent_hubs is None else silent_hubs
    if not _unfinished(job):
        return
    with job.lock() as lock:
        if lock is None or not _unfinished(job) or (manifest := _outcome(job)) is None:
            return
        if manifest.report_error and _saved_within(job, _OFFER_AGAIN_SECS):
            return
        if manifest.reported_at:
            job.ticket.unlink(missing_ok=True)
        elif (ticket := read_ticket(job)) is None:
            manifest.report_error = "Its token file was lost or damaged, so the hub's lease reports the job instead."
            job.save(manifest)
            job.ticket.unlink(missing_ok=True)
        elif ticket.url not in silent_hubs and not report(job, manifest, ticket):
            silent_hubs.add(ticket.url)


def prune(jobs_dir: Path, before: float) -> None:
    """Remove the jobs that were last touched before this time, unless the hub has yet to accept their results."""
    for job in jobs_in(jobs_dir, COMPLETED, FAILED):
        with suppress(FileNotFoundError):  # Another scan got there first.
            path = job.manifest_path()
            if path and path.stat().st_mtime < before and not job.ticket.exists() and not _refused(job):
                shutil.rmtree(job.files, ignore_errors=True)
                path.unlink()


def _unfinished(job: JobFolder) -> bool:
    return job.ticket.exists() or ((path := job.manifest_path()) is not None and path.parent.name == ACTIVE)


def _saved_within(job: JobFolder, seconds: float) -> bool:
    return (path := job.manifest_path()) is not None and abs(time.time() - path.stat().st_mtime) < seconds


def _refused(job: JobFolder) -> bool:
    with suppress(Damaged):
        return (manifest := job.load()) is not None and manifest.reported_at is None
    return False


def _pruning_is_due(jobs_dir: Path) -> bool:
    marker = jobs_dir / ".pruned"
    if not jobs_dir.is_dir() or (marker.exists() and abs(time.time() - marker.stat().st_mtime) < _PRUNE_EVERY_SECS):
        return False
    marker.touch()
    return True


def _outcome(job: JobFolder) -> Manifest | None:
    """The job's manifest, ended and on its shelf. None for a stray file that is nobody's job."""
    try:
        manifest = job.load()
    except Damaged as error:
        manifest = None
        log.warning("%s It was moved to %s.", error.detail, job.files)
        if path := job.manifest_path():
            path.replace(job.files / "damaged-manifest.json")
    if manifest is None:
        if not job.ticket.exists():
            return None
        issued_at = datetime.fromtimestamp(job.ticket.stat().st_mtime, UTC)
        manifest = Manifest(id=job.id, started_at=issued_at, output_file=str(job.output))
        manifest.output_tail = read_tail(job.output)
        manifest.end("died", None, "Its supervisor is gone and its manifest was damaged, so its outcome is unknown.")
    elif manifest.status == "running":
        _end_unsupervised(job, manifest)
    elif (path := job.manifest_path()) and path.parent.name != ACTIVE:
        return manifest
    with suppress(OSError):  # With a full disk, the hub can still be told.
        job.save(manifest)
    return manifest


def _end_unsupervised(job: JobFolder, manifest: Manifest) -> None:
    # Nobody reads its output or keeps its timeout now, and a retry must not run beside it.
    survivors = tree_members(manifest.process) if manifest.process else []
    if manifest.process and survivors:
        stop_tree(manifest.process, min(manifest.kill_grace_secs, _ORPHAN_GRACE_SECS))
    manifest.output_tail = read_tail(job.output)
    if manifest.agent in ONE_OFF_AGENTS:
        _, stream = one_off(manifest.agent)
        with suppress(OSError), job.stream.open("rb") as lines:
            for line in lines:
                stream.feed(line)
        manifest.quote(stream, inherited())
    pids = [process.pid for process in (manifest.process, manifest.supervisor) if process]
    manifest.end(
        "died",
        None,
        "Its supervisor is gone: it was killed, or the machine restarted." if pids else "Its supervisor did not start.",
        "What was left of the job has been stopped." if survivors else None,
        explain_death(manifest, killed=False, pids=pids),
        read_tail(job.supervisor_log),
    )
