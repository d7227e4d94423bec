from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import added, big, index


class MessageRow(SQLModel, table=True):
    """`seq` is that of the audit event that sent it. `source` names the file entry or the act that made it."""

    __tablename__ = "messages"
    __table_args__ = (
        index("messages_id", "id", unique=True),
        index("messages_sender", "sender", "seq"),
        index("messages_replies", "thread", "seq", where="reply_to IS NOT NULL"),
        index("messages_source", "source", where="source IS NOT NULL", unique=True),
    )

    seq: int = big(primary_key=True)
    id: str
    sender: str
    origin: str | None = None
    source: str | None = None
    kind: str
    rank: int
    subject: str
    preview: str
    created_at: float
    starts_at: float
    due: float
    thread: str
    reply_to: str | None = None
    after: str = "[]"
    expect: str = "[]"
    attachments: str = "[]"
    notify: bool = True
    # Last, so that SQLite reads the columns above without following a long body's overflow pages.
    body: str
    once: bool = added(False)
    context: str | None = None
    """For a delegated task: the conversation that its sender counts it in."""


class DeliveryRow(SQLModel, table=True):
    __tablename__ = "deliveries"
    __table_args__ = (
        index("deliveries_inbox", "recipient", "rank", "seq", where="closed_at IS NULL"),
        index("deliveries_delegated", "sender", "seq", where="closed_at IS NULL"),
        index("deliveries_received", "recipient", "seq"),
        index("deliveries_state", "state", "seq"),
        index("deliveries_ring", "recipient", "ring_at", where="ring_at IS NOT NULL"),
        index("deliveries_claimed", "recipient", "lease_until", where="lease_until IS NOT NULL"),
        index("deliveries_escalate", "escalate_at", where="escalate_at IS NOT NULL"),
        index("deliveries_closed", "closed_at", where="closed_at IS NOT NULL"),
        index("deliveries_about", "about", where="about IS NOT NULL"),
        index("deliveries_failed", "state", "seq", where="state = 'failed' AND NOT dismissed"),
    )

    seq: int = big(primary_key=True)
    recipient: str = Field(primary_key=True)
    # Copied from the message, so that ringing and moving never load a body.
    message: str
    sender: str
    kind: str
    rank: int
    starts_at: float
    due: float

    state: str
    attempt: int = 1
    updated_at: float
    holder: str | None = None
    progress: str | None = None
    reason: str | None = None
    waiting_on: str = "[]"
    summary: str | None = None
    attachments: str = "[]"
    closed_at: float | None = None
    closed_by: str | None = None
    closed_session: str | None = None
    closed_session_kind: str | None = None
    closed_opened_by: str | None = None
    reassigned_to: str | None = None

    lease_secs: float | None = None
    lease_until: float | None = None
    estimate_at: float | None = None
    claimed_at: float | None = None
    """When it was first claimed since it was sent or reopened."""
    ring_at: float | None = None
    rings: int = 0
    rung_at: float | None = None
    nudged: bool = False
    """A heartbeat's refused attempt has already rung the main session."""
    escalate_at: float | None = None
    escalation: int = 0
    warning: str | None = None
    """The note that told the sender that this is stuck."""
    depth: int = 0
    started: bool = added(False)
    """Its recipient has acted on it since it was sent or reopened."""
    due_given: bool = added(False)
    held_by: str = added("[]")
    block_note: str | None = None
    """The note that tells of its recipient's present block."""
    about: str | None = None
    """For a note: the hold that it tells of."""
    redirects: int = added(0)
    """How often an agent has reopened or reassigned it since a recipient last moved it."""
    in_review: bool = added(False)
    verdict: str | None = None
    change: str | None = None
    """The commit that was delivered."""
    strikes: int = added(0)
    setback: str | None = None
    """How the last attempt fell short, for the next one to be told."""
    aside: str | None = None
    """It is set aside: for its `strikes`, or for an `other` cause that only its sender can end."""

    pool: str | None = None
    """The pool that gave it to its recipient, and that passes it on if the recipient stops."""
    dismissed: bool = added(False)
    """It failed, and a person has chosen to leave it so."""


class ClaimRow(SQLModel, table=True):
    """The attempt that a session last claimed, kept until that session closes the delivery."""

    __tablename__ = "claims"

    seq: int = big(primary_key=True)
    session: str = Field(primary_key=True)
    attempt: int
    since: int = added(0, wide=True)
    """The audit's last event when the claim began."""


class GateRow(SQLModel, table=True):
    """The message `seq` waits for `target`: for one `recipient`, who blocked on it, or for all ("")."""

    __tablename__ = "gates"
    __table_args__ = (index("gates_target", "target"), index("gates_unsettled", "seq", where="unsettled"))

    seq: int = big(primary_key=True)
    recipient: str = Field(primary_key=True)
    target: str = Field(primary_key=True)
    kind: str
    outcome: str
    active: bool = True
    """One that is not stops nothing, and is kept for its result."""
    shared: bool = False
    """Whoever named the target could read it."""
    unsettled: bool = False
    """Its outcome has changed, and its deliveries have yet to follow."""
    person: str | None = None
    waived_by: str | None = None
    waived_reason: str | None = None


class AttachmentRow(SQLModel, table=True):
    __tablename__ = "attachments"
    __table_args__ = (index("attachments_blob", "sha256"), index("attachments_cut", "id", where="pieces IS NOT NULL"))

    id: str = Field(primary_key=True)
    name: str
    size: int
    sha256: str
    member: str
    created_at: float
    pieces: str | None = None
    """The blobs that hold it, in order. Without them, it is the one blob that has its own checksum."""


class AttachmentUseRow(SQLModel, table=True):
    __tablename__ = "attachment_uses"
    __table_args__ = (index("attachment_uses_message", "seq"),)

    attachment: str = Field(primary_key=True)
    seq: int = big(primary_key=True)


class BlobRow(SQLModel, table=True):
    __tablename__ = "blobs"

    sha256: str = Field(primary_key=True)
    content: bytes


class ReportRow(SQLModel, table=True):
    __tablename__ = "reports"
    __table_args__ = (index("reports_key", "member", "key", "seq"),)

    seq: int = big(primary_key=True)
    message: str
    member: str
    key: str
    count: int = 1
    last_at: float
    text: str
    rearmed_at: float | None = None
    """Whoever closes its note will not have dealt with the next report, so that one makes a new note."""


class ScheduleRow(SQLModel, table=True):
    __tablename__ = "schedules"
    __table_args__ = (index("schedules_next", "next_at"),)

    id: str = Field(primary_key=True)
    sender: str
    cron: str
    timezone: str
    recipients: str
    subject: str
    body: str
    priority: str
    next_at: float
    last_message: str | None = None
    options: str = added("{}")
    """What else its tasks are sent with."""
    paused: bool = added(False)


class ScheduledRow(SQLModel, table=True):
    """The times of a schedule that one delivery stands for. `text` names them, once there are several."""

    __tablename__ = "scheduled"
    __table_args__ = (index("scheduled_newest", "schedule", "recipient", "seq"),)

    seq: int = big(primary_key=True)
    recipient: str = Field(primary_key=True)
    schedule: str
    times: str = "[]"
    text: str | None = None
