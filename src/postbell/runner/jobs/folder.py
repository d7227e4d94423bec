"""Where jobs are kept on disk.

    active/ID.json      the manifest; it moves to completed/ or failed/ when the job ends
    files/ID/           output, stream, prompt and lock
    homes/ID            under Landlock, the job's stand-in home, and afterwards a link to the real one
    tokens/ID.json      the job's token, which exists until the hub has heard how the job ended

Whoever is responsible for a job holds its lock: first the starter, then the supervisor, which inherits it.
The kernel frees a lock however its holder dies, so a free lock on an unfinished job means a lost supervisor.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from postbell.files import read_text, write_atomically
from postbell.runner.jobs.manifest import Manifest
from postbell.wire.errors import Conflict, NotFound

ACTIVE, COMPLETED, FAILED, FILES, TOKENS = "active", "completed", "failed", "files", "tokens"
SHELVES = (ACTIVE, COMPLETED, FAILED)

_ID = re.compile("[a-z0-9_-]{1,64}")


class Damaged(Conflict):
    code = "damaged_manifest"


def prepare(jobs_dir: Path) -> None:
    jobs_dir.mkdir(0o700, parents=True, exist_ok=True)
    for name in (*SHELVES, FILES, TOKENS):
        (jobs_dir / name).mkdir(0o700, exist_ok=True)


def jobs_in(jobs_dir: Path, *folders: str) -> list["JobFolder"]:
    ids = {path.stem for name in folders for path in (jobs_dir / name).glob("*.json")}
    return [JobFolder(jobs_dir, id) for id in sorted(ids) if _ID.fullmatch(id)]


class JobFolder:
    """The files of one job, whether or not they exist."""

    def __init__(self, jobs_dir: Path, id: str) -> None:
        id = id.strip().lower()
        if not _ID.fullmatch(id):
            raise NotFound(f"{id[:80]!r} is not a job's id. Copy one from `postbell job list`.")
        self.jobs_dir = jobs_dir
        self.id = id
        self.files = jobs_dir / FILES / id
        self.output = self.files / "output.log"
        self.stream = self.files / "stream.ndjson"
        self.prompt = self.files / "prompt.txt"
        self.supervisor_log = self.files / "supervisor.log"
        self.scratch = self.files / "scratch"
        self.stand_in_home = jobs_dir / "homes" / id
        self.ticket = jobs_dir / TOKENS / f"{id}.json"
        self._lock = self.files / "lock"

    def manifest_path(self) -> Path | None:
        # Searched in the order in which a manifest travels, so one that is moving is still found.
        return next((path for shelf in SHELVES if (path := self._on(shelf)).exists()), None)

    def load(self) -> Manifest | None:
        """None if this machine has no such job."""
        for path in map(self._on, SHELVES):
            try:
                manifest = msgspec.json.decode(read_text(path), type=Manifest)
            except FileNotFoundError:
                continue
            except (OSError, msgspec.MsgspecError, RecursionError) as error:
                raise Damaged(f"The manifest {path} cannot be read: {error}.") from None
            if manifest.id != self.id or not manifest.started_at.tzinfo:
                raise Damaged(f"The manifest {path} has a wrong `id` or `started_at`.")
            return manifest
        return None

    def save(self, manifest: Manifest) -> None:
        # Written in place and then moved: a crash in between leaves the outcome in active/, for the scan.
        path = self.manifest_path() or self._on(ACTIVE)
        write_atomically(path, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        path.replace(self._on({"running": ACTIVE, "completed": COMPLETED}.get(manifest.status, FAILED)))

    @contextmanager
    def lock(self) -> Iterator[int | None]:
        """The lock's descriptor, or None if another process is responsible for the job."""
        self.files.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield descriptor if _try_lock(descriptor) else None
        finally:
            os.close(descriptor)  # Not LOCK_UN, which would also take the lock from a supervisor that shares it.

    def mark_output(self) -> None:
        """The log's own time also moves with each memory snapshot, so the lock file's time stands for output."""
        os.utime(self._lock)

    def output_at(self) -> datetime | None:
        """When the job last wrote anything, or else when it started."""
        try:
            return datetime.fromtimestamp(self._lock.stat().st_mtime, UTC)
        except OSError:
            return None

    def _on(self, shelf: str) -> Path:
        return self.jobs_dir / shelf / f"{self.id}.json"


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
