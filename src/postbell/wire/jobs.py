"""Background jobs, as the hub knows them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from postbell.wire.base import Count, ExitCode, Id, Input, Line, Name, Note, Paging
from postbell.wire.runs import Output, Usage

JobStatus = Literal["running", "completed", "failed", "died", "cancelled"]
SummaryState = Literal["pending", "queued", "delivered"]


class StartJob(Input, frozen=True):
    """`command` is for display: the hub never runs it.

    Without `reply_to`, the job belongs to the message that the caller last worked on under a claim.
    `channel` names an outside chat in the hub's settings. A retry gives `retry_of` and `reason`.
    """

    summary: Line
    command: Note = ""
    agent: Id | None = None
    host: Line | None = None
    reply_to: Id | None = None
    channel: Id | None = None
    target: Line | None = None
    retry_of: Id | None = None
    reason: Note | None = None


class StartedJob(Struct):
    """`token` can renew, update and end this job, and nothing else. Renew well within `lease_secs`."""

    id: str
    token: str
    member: str
    session: str
    message: str | None
    channel: str | None
    target: str | None
    lease_secs: float


class RenewJob(Input, frozen=True):
    """The supervisor's proof of life, with what it sees. Fields left out keep their values."""

    pid: ExitCode | None = None
    output: Output | None = None
    output_age_secs: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    rss_bytes: Count | None = None
    memory_available_bytes: Count | None = None
    stalled: bool | None = None


class EndJob(Input, frozen=True):
    """`note` says what happened where the exit code does not: a timeout, a signal, the evidence of a death."""

    status: Literal["completed", "failed", "died", "cancelled"]
    exit_code: ExitCode | None = None
    duration_secs: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    note: Note | None = None
    output: Output | None = None
    last_text: Note | None = None
    usage: Usage = field(default_factory=Usage)


class Summarise(Input, frozen=True):
    message: Note
    dry_run: bool = False


class Summarised(Struct):
    """`to` is a member, or `channel:target` for an outside chat."""

    job: str
    to: str
    text: str
    summary_state: SummaryState


class Job(Struct):
    """`session` started it; `result` is the note that announced its end. Lists leave `output_tail` short."""

    id: str
    member: str
    session: str
    summary: str
    command: str
    agent: str | None
    host: str | None
    message: str | None
    channel: str | None
    target: str | None
    retry_of: str | None
    status: JobStatus
    stalled: bool
    cancel_requested: bool
    progress: str | None
    started_at: datetime
    seen_at: datetime
    ended_at: datetime | None
    duration_secs: float
    pid: int | None
    exit_code: int | None
    note: str | None
    output_tail: str
    output_at: datetime | None
    rss_bytes: int | None
    memory_available_bytes: int | None
    last_text: str | None
    usage: Usage
    result: str | None
    summary_state: SummaryState | None
    summary_text: str | None


class JobQuery(Paging, frozen=True):
    member: Name | None = None
    session: Id | None = None
    status: JobStatus | None = None
    summary_state: SummaryState | None = None
