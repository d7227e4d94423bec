"""Taking the text of a job that the hub has erased off this machine."""

from pathlib import Path

from postbell.files import remove_tree
from postbell.runner.jobs.folder import JobFolder
from postbell.wire.erasure import ERASED


def erase_job(jobs_dir: Path, id: str) -> bool:
    """False while it is still running, or has yet to report."""
    job = JobFolder(jobs_dir, id)
    if job.manifest_path() is None:
        return True
    with job.lock() as lock:
        if lock is None or job.ticket.exists():
            return False
        if (manifest := job.load()) and manifest.command != [ERASED]:
            for path in (job.output, job.stream, job.prompt, job.supervisor_log):
                path.unlink(missing_ok=True)
            remove_tree(job.scratch)
            manifest.summary, manifest.command, manifest.output_tail = ERASED, [ERASED], ERASED
            manifest.note = manifest.last_text = None
            job.save(manifest)
    return True
