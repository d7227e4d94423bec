"""Messages, their deliveries, and the verbs that move a delivery."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from postbell.wire.base import (
    MAX_RECIPIENTS,
    Count,
    Id,
    Input,
    Line,
    Name,
    Note,
    Paging,
    Seconds,
    Time,
    WaitSeconds,
)
from postbell.wire.members import SessionKind

MessageKind = Literal["task", "note"]
Priority = Literal["urgent", "high", "normal", "low"]
State = Literal["pending", "claimed", "blocked", "done", "failed", "cancelled"]

PRIORITIES: tuple[Priority, ...] = ("urgent", "high", "normal", "low")
OPEN_STATES: tuple[State, ...] = ("pending", "claimed", "blocked")

Ids = Annotated[list[Id], Meta(max_length=100)]
FileName = Annotated[str, Meta(min_length=1, max_length=255)]


class Send(Input, frozen=True, kw_only=True):
    """A new message.

    With `reply_to` it is a note unless `kind` says otherwise, and `to` and `subject` may be left out.
    `after` holds messages and jobs to wait for. `at` keeps it out of the inbox until then.
    """

    to: Annotated[list[Name], Meta(max_length=MAX_RECIPIENTS)] = field(default_factory=list)
    subject: Line | None = None
    body: Annotated[str, Meta(description="Up to 1 MiB.")] = ""
    kind: MessageKind | None = None
    priority: Priority = "normal"
    due: Time | None = None
    at: Time | None = None
    reply_to: Id | None = None
    after: Ids = field(default_factory=list)
    expect: Annotated[list[FileName], Meta(max_length=100)] = field(default_factory=list)
    attachments: Ids = field(default_factory=list)
    notify: bool = True


class Sent(Struct):
    id: str
    to: list[str]
    warnings: list[str]


class ImportEntry(Input, frozen=True):
    """One entry of a file. A `key` is imported once, ever. `origin` is the sender that the file names."""

    key: Line
    message: Send
    origin: Line | None = None


class Import(Input, frozen=True):
    entries: Annotated[list[ImportEntry], Meta(max_length=200)]


class Imported(Struct):
    """What became of one entry: a new message, one that was there already, or a problem."""

    key: str
    id: str | None
    created: bool
    problem: str | None = None


class Attachment(Struct):
    id: str
    name: str
    size: int
    sha256: str


class Delivery(Struct):
    """One message in one member's inbox. `reason` says why it is blocked, failed, cancelled or pending again."""

    message: str
    to: str
    state: State
    attempt: int
    due: datetime
    updated_at: datetime
    rings: int
    progress: str | None
    reason: str | None
    waiting_on: list[str]
    claimed_by: str | None
    lease_until: datetime | None
    estimate_at: datetime | None
    summary: str | None
    attachments: list[Attachment]
    closed_at: datetime | None
    closed_by: str | None
    closed_session: str | None
    closed_session_kind: SessionKind | None
    closed_opened_by: str | None
    reassigned_to: str | None


class Finding(Struct):
    """How often a heartbeat has reported what a note says, and its latest words."""

    key: str
    count: int
    last_at: datetime
    text: str


class Message(Struct):
    """`thread` is the id of the thread's first message. `origin` is a sender that a file named, unverified."""

    id: str
    sender: str
    origin: str | None
    subject: str
    body: str
    kind: MessageKind
    priority: Priority
    created_at: datetime
    at: datetime | None
    due: datetime
    thread: str
    reply_to: str | None
    after: list[str]
    expect: list[str]
    attachments: list[Attachment]
    deliveries: list[Delivery]
    report: Finding | None


class Item(Struct):
    """One line of a list: a delivery with its message's heading, and never more than a preview of the body.

    `to` and `state` are null for a comment that went to nobody.
    """

    id: str
    sender: str
    to: str | None
    subject: str
    preview: str
    kind: MessageKind
    priority: Priority
    state: State | None
    attempt: int
    created_at: datetime
    due: datetime
    thread: str
    origin: str | None
    closed_by: str | None


class InboxQuery(Paging, frozen=True):
    """Open mail, most urgent then oldest first. Only an admin may name another `member`."""

    member: Name | None = None
    state: Literal["pending", "claimed", "blocked"] | None = None


class MessageQuery(Paging, frozen=True):
    """The mail that the caller may read, newest first. `limit` counts messages; each has an item per recipient."""

    q: Annotated[str, Meta(max_length=500)] | None = None
    sender: Name | None = None
    to: Name | None = None
    state: State | Literal["open"] | None = None
    kind: MessageKind | None = None
    priority: Priority | None = None
    thread: Id | None = None


class Claim(Input, frozen=True):
    lease_seconds: Seconds | None = None
    estimate_seconds: Seconds | None = None


class Progress(Input, frozen=True):
    note: Note


class Block(Input, frozen=True):
    reason: Note
    on: Ids = field(default_factory=list)


class Done(Input, frozen=True):
    """With `attempt`, the call is refused unless the delivery is still on that attempt."""

    summary: Note = ""
    attachments: Ids = field(default_factory=list)
    attempt: Count | None = None


class DoneNotes(Input, frozen=True):
    ids: Annotated[list[Id], Meta(min_length=1, max_length=1000)]


class Fail(Input, frozen=True):
    reason: Note


class Direct(Input, frozen=True):
    """Cancel or reopen. `recipient` picks the delivery where there are several."""

    recipient: Name | None = None
    reason: Note | None = None


class Reassign(Input, frozen=True):
    to: Name
    recipient: Name | None = None
    reason: Note | None = None


class Report(Input, frozen=True):
    key: Annotated[str, Meta(min_length=1, max_length=200)]
    text: Note


class Reported(Struct):
    id: str
    count: int


class Wait(Input, frozen=True):
    timeout_seconds: WaitSeconds = 60


class Ring(Struct):
    """The ids rung for, most urgent first and at most 1,000 of `count`. Empty when a wait timed out."""

    messages: list[str]
    count: int = 0
