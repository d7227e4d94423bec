from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import big, index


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


class ClaimRow(SQLModel, table=True):
    """The attempt that a session last claimed, kept until that session closes the delivery."""

    __tablename__ = "claims"

    seq: int = big(primary_key=True)
    session: str = Field(primary_key=True)
    attempt: int


class DependencyRow(SQLModel, table=True):
    """`deliveries.waiting_on` turned round: who waits for a message or job."""

    __tablename__ = "dependencies"
    __table_args__ = (index("dependencies_waiter", "seq", "recipient"),)

    target: str = Field(primary_key=True)
    seq: int = big(primary_key=True)
    recipient: str = Field(primary_key=True)


class AttachmentRow(SQLModel, table=True):
    __tablename__ = "attachments"

    id: str = Field(primary_key=True)
    name: str
    size: int
    sha256: str
    member: str
    created_at: float


class AttachmentUseRow(SQLModel, table=True):
    __tablename__ = "attachment_uses"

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
