"""The audit: who did what, through which session."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from postbell.wire.base import Id, Input, Name, Paging, SessionKind, Time


class Event(Struct):
    """`session` is null for what the hub did itself. `count` is above 1 for a refusal that was repeated."""

    seq: int
    hash: str
    at: datetime
    action: str
    member: str
    session: str | None
    session_kind: SessionKind | None
    opened_by: str | None
    message: str | None
    recipient: str | None
    subject: str | None
    detail: dict[str, Any]
    count: int


class AuditQuery(Paging, frozen=True):
    """That a note was read is left out, unless `notes` or its `message` asks for it."""

    message: Id | None = None
    action: Id | None = None
    member: Name | None = None
    session_kind: SessionKind | None = None
    since: Time | None = None
    until: Time | None = None
    order: Literal["oldest", "newest"] = "oldest"
    notes: bool = False


class ExportQuery(AuditQuery, frozen=True):
    format: Literal["jsonl", "csv"] = "jsonl"


class FinishedTask(Struct):
    """`through` a `run`, or a `session` that `opened_by` opened by hand. `evidence` names the approvals and reviews."""

    id: str
    subject: str
    asked_by: str
    asked_at: datetime
    approved_by: list[str]
    waived_by: list[str]
    accepted_by: list[str]
    done_by: str
    done_at: datetime
    through: Literal["run", "session"]
    run: str | None
    runtime: str | None
    model: str | None
    session: str | None
    opened_by: str | None
    evidence: list[str]


class FinishedQuery(Paging, frozen=True):
    """`member` did the task, and the times are those of its `done`."""

    member: Name | None = None
    since: Time | None = None
    until: Time | None = None
    order: Literal["oldest", "newest"] = "oldest"


class ExportFinished(FinishedQuery, frozen=True):
    format: Literal["jsonl", "csv"] = "jsonl"


class Verify(Input, frozen=True):
    """`anchor` is the `SEQ:HASH` that an earlier verification gave, kept somewhere else."""

    anchor: Annotated[str, Meta(max_length=100)] | None = None


class Flaw(Struct):
    seq: int | None
    message: str | None
    reason: str


class Verification(Struct):
    """The first 100 flaws. Without an anchor `tail_checked` is false: a cut-off tail may go unseen.

    While the check is under way `finished` is false and `done` counts up to `total`.
    """

    ok: bool
    events: int
    messages: int
    anchor: str | None
    tail_checked: bool
    flaws: list[Flaw]
    finished: bool
    done: int
    total: int
