"""A job's manifest: what was asked for, the processes that did it, and how it ended."""

import shlex
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, field

from postbell.runner.process import Identity
from postbell.runner.redaction import Secrets
from postbell.runner.runtimes.stream import Stream
from postbell.wire.base import MAX_NOTE_CHARS, clip, storable
from postbell.wire.jobs import JobStatus
from postbell.wire.runs import Usage

Ending = Literal["completed", "failed", "died", "cancelled"]


class Manifest(Struct, kw_only=True):
    """Only the holder of the job's lock writes it. It never holds a token."""

    format: Literal[1] = 1
    id: str
    status: JobStatus = "running"
    summary: str = ""
    command: list[str] = []
    workdir: str = ""
    agent: str | None = None
    model: str | None = None
    bypass_permissions: bool = False
    retry_of: str | None = None

    member: str = ""
    session: str = ""
    message: str | None = None
    channel: str | None = None
    target: str | None = None

    timeout_secs: float | None = None
    stall_secs: float = 0
    snapshot_secs: float = 0
    kill_grace_secs: float = 0
    lease_secs: float = 0

    process: Identity | None = None
    supervisor: Identity | None = None
    output_file: str = ""
    stream_file: str | None = None
    prompt_file: str | None = None
    oom_kills_before: int | None = None

    started_at: datetime
    ended_at: datetime | None = None
    exit_code: int | None = None
    note: str | None = None
    output_tail: str = ""
    last_text: str | None = None
    usage: Usage = field(default_factory=Usage)

    reported_at: datetime | None = None
    report_error: str | None = None

    @property
    def command_line(self) -> str:
        return clip(shlex.join(self.command), MAX_NOTE_CHARS)

    @property
    def duration_secs(self) -> float:
        return round(max(0.0, ((self.ended_at or datetime.now(UTC)) - self.started_at).total_seconds()), 3)

    def end(self, status: Ending, exit_code: int | None, *sentences: str | None) -> None:
        self.status, self.exit_code, self.ended_at = status, exit_code, datetime.now(UTC)
        self.note = clip(storable(" ".join(filter(None, sentences))), MAX_NOTE_CHARS) or None

    def quote(self, stream: Stream, secrets: Secrets) -> None:
        """Keep a coding agent's last words, and what it spent."""
        self.last_text, self.usage = stream.last_text and secrets.redact(stream.last_text), stream.usage

    def stalled_after(self, silent_secs: float) -> bool:
        return self.status == "running" and 0 < self.stall_secs <= silent_secs
