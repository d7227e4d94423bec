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
    SessionKind,
    Time,
    WaitSeconds,
)

MessageKind = Literal["task", "note"]
Priority = Literal["urgent", "high", "normal", "low"]
State = Literal["pending", "claimed", "blocked", "done", "failed", "cancelled"]

Verdict = Literal["accept", "send_back"]

PRIORITIES: tuple[Priority, ...] = ("urgent", "high", "normal", "low")
OPEN_STATES: tuple[State, ...] = ("pending", "claimed", "blocked")

Ids = Annotated[list[Id], Meta(max_length=100)]
FileName = Annotated[str, Meta(min_length=1, max_length=255)]


class Send(Input, frozen=True, kw_only=True):
    """A new message.

    With `reply_to` it is a note unless `kind` says otherwise, and `to` and `subject` may be left out.
    It starts once the messages and jobs in `after` have succeeded, those in `after_end` have ended in any way, and
    the person named in `approve` has said yes. `at` keeps it out of the inbox until then.
    It is done only when each member in `review`, in order, has accepted the work.
    `part_of` makes it a part of that goal, which is not done until it is.
    A task sent with `once` is never retried: after an interrupted attempt it is set aside for its sender.
    `answers` names the questions that a reply answers; by default it is the one that `reply_to` names or belongs to.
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
    after_end: Ids = field(default_factory=list)
    approve: Name | None = None
    answers: Ids | None = None
    review: Annotated[list[Name], Meta(max_length=10)] = field(default_factory=list)
    once: bool = False
    part_of: Id | None = None


class Sent(Struct):
    id: str
    to: list[str]
    warnings: list[str]


class ImportEntry(Input, frozen=True):
    """One entry of a file. A `key` is imported once, ever. `origin` is the sender that the file names.

    An entry that was imported under its `former_key` is not sent again either.
    """

    key: Line
    message: Send
    origin: Line | None = None
    former_key: Line | None = None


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


class Commit(Struct):
    """Work in a repository, and the ref under which it was pushed. It is `empty` if its task changed nothing."""

    sha: str
    ref: str
    empty: bool = False


class Delivery(Struct):
    """One message in one member's inbox. `reason` says why it is blocked, failed, cancelled or pending again.

    `held_by` is what it waits for that failed or was cancelled. `question` is the note that a reply must answer.
    """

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
    held_by: list[str] = field(default_factory=list)
    question: str | None = None
    in_review: bool = False
    verdict: Verdict | None = None
    commit: Commit | None = None
    strikes: int = 0
    set_aside: bool = False
    pool: str | None = None


class Finished(Delivery):
    """The answer to `done`. `next` says what else waits for the caller."""

    next: str = ""


class Result(Struct):
    """How one recipient's part of a gate's target stands."""

    by: str
    state: State
    summary: str | None
    reason: str | None
    attachments: list[Attachment] = field(default_factory=list)
    commit: Commit | None = None


class Gate(Struct):
    """Something that a task waits, or waited, for. On an approval or a review, `about` is the task that needs it.

    `id` is null for an approval that is not asked yet. `subject` and `results` are given only if whoever named the
    target could read it, and long summaries are cut.
    """

    id: str | None
    kind: Literal["after", "after_end", "approve", "on", "about", "review", "commit", "part"]
    state: Literal["open", "met", "broken", "waived"]
    subject: str | None = None
    results: list[Result] = field(default_factory=list)
    person: str | None = None
    waived_by: str | None = None
    waived_reason: str | None = None


class Attempt(Struct):
    """What one attempt left behind. `state` is how it ended, and `sent_back` is the reason that it was reopened."""

    by: str
    number: int
    progress: list[str] = field(default_factory=list)
    state: State | None = None
    ended_at: datetime | None = None
    summary: str | None = None
    reason: str | None = None
    attachments: list[Attachment] = field(default_factory=list)
    sent_back_by: str | None = None
    sent_back: str | None = None


class Finding(Struct):
    """How often a heartbeat has reported what a note says, and its latest words."""

    key: str
    count: int
    last_at: datetime
    text: str


class Message(Struct):
    """`thread` is the id of the thread's first message. `origin` is a sender that a file named, unverified.

    `review` lists a task's reviewers. On a review, `review_of` is the task and `commit` is its work.
    """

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
    after_end: list[str] = field(default_factory=list)
    approve: str | None = None
    gates: list[Gate] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    review: list[str] = field(default_factory=list)
    review_of: str | None = None
    commit: Commit | None = None
    once: bool = False
    part_of: str | None = None
    parts: list[str] = field(default_factory=list)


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
    held: bool = False
    in_review: bool = False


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
    since: Time | None = None


class Claim(Input, frozen=True):
    """A lease lasts a week at most, whatever is asked for."""

    lease_seconds: Seconds | None = None
    estimate_seconds: Seconds | None = None


class Progress(Input, frozen=True):
    note: Note


class Block(Input, frozen=True):
    reason: Note
    on: Ids = field(default_factory=list)


class Done(Input, frozen=True):
    """With `attempt`, the call is refused unless the delivery is still on that attempt.

    A review needs a `verdict`. A checker sets `conflict` when it sends work back only because it no longer merges.
    """

    summary: Note = ""
    attachments: Ids = field(default_factory=list)
    attempt: Count | None = None
    verdict: Verdict | None = None
    conflict: bool = False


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


class Edit(Input, frozen=True):
    priority: Priority | None = None
    due: Time | None = None


class Waive(Input, frozen=True):
    on: Id
    reason: Note


class Report(Input, frozen=True):
    """An `urgent` finding reaches a person if the main session cannot take it at once."""

    key: Annotated[str, Meta(min_length=1, max_length=200)]
    text: Note
    urgent: bool = False


class Reported(Struct):
    id: str
    count: int


class Wait(Input, frozen=True):
    timeout_seconds: WaitSeconds = 60


class Ring(Struct):
    """The ids rung for, most urgent first and at most 1,000 of `count`. Empty when a wait timed out."""

    messages: list[str]
    count: int = 0
