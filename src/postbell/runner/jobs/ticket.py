"""A job's way back to the hub: its token, kept on disk until the outcome has been delivered."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from postbell.client import Client
from postbell.client.credentials import URL_FILE
from postbell.files import write_atomically
from postbell.runner.jobs.folder import JobFolder
from postbell.runner.jobs.manifest import Manifest
from postbell.runner.jobs.settings import home_file
from postbell.wire.errors import PostbellError, RateLimited
from postbell.wire.jobs import EndJob

_HUB_PATIENCE_SECS = 10.0


class Ticket(Struct, kw_only=True):
    """`url_file` is where a hub on this machine records its address, which may differ after a restart."""

    format: Literal[1] = 1
    url: str
    url_file: str | None = None
    token: str

    def address(self) -> str:
        return (self.url_file and _read_url(Path(self.url_file))) or self.url

    def client(self) -> Client:
        """It makes one attempt per call: every caller comes back later by itself."""
        return Client(self.address(), self.token, timeout=_HUB_PATIENCE_SECS, retries=0)


def issue_ticket(job: JobFolder, url: str, token: str) -> None:
    recorded = home_file(job.jobs_dir, URL_FILE)
    url_file = str(recorded) if recorded and _read_url(recorded) == url else None
    write_atomically(job.ticket, msgspec.json.encode(Ticket(url=url, url_file=url_file, token=token)), private=True)


def read_ticket(job: JobFolder) -> Ticket | None:
    try:
        return msgspec.json.decode(job.ticket.read_bytes(), type=Ticket)
    except (FileNotFoundError, msgspec.MsgspecError, UnicodeError):
        return None


def report(job: JobFolder, manifest: Manifest, ticket: Ticket) -> bool:
    """Tell the hub how the job ended. False if it did not answer. The caller holds the job's lock."""
    assert manifest.status != "running"
    final = True
    try:
        ending = EndJob(
            status=manifest.status,
            exit_code=manifest.exit_code,
            duration_secs=manifest.duration_secs,
            note=manifest.note,
            output=manifest.output_tail,
            last_text=manifest.last_text,
            usage=manifest.usage,
        )
        with ticket.client() as client:
            client.jobs.end(manifest.id, ending)
        manifest.reported_at, manifest.report_error = datetime.now(UTC), None
    except PostbellError as error:
        if error.status >= 500 or isinstance(error, RateLimited):
            return False
        # A hub that never issued the token may only be borrowing the address of the one that did.
        manifest.report_error, final = error.detail, error.code != "unknown_token"
    with suppress(OSError):  # A full disk must not make us ask again.
        job.save(manifest)
    if final:
        job.ticket.unlink(missing_ok=True)
    return True


def _read_url(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip().rstrip("/")
    except OSError:
        return None
