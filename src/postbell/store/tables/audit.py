from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import big, index


class EventRow(SQLModel, table=True):
    """`seals` holds digests of the rows that the event wrote. `hash` covers every other column."""

    __tablename__ = "audit_events"
    __table_args__ = (
        index("audit_message", "message_seq", "seq", where="message_seq IS NOT NULL"),
        index("audit_action", "action", "seq"),
        index("audit_member", "member", "action", "seq"),
        index("audit_kind", "session_kind", "action", "seq"),
        index("audit_time", "at"),
    )

    seq: int = big(primary_key=True)
    at: float
    action: str
    member: str
    session: str | None = None
    session_kind: str | None = None
    opened_by: str | None = None
    message: str | None = None
    message_seq: int | None = big(default=None)
    recipient: str | None = None
    detail: str
    seals: str
    hash: str


class RefusalRow(SQLModel, table=True):
    """How often a session has repeated the attempt that event `seq` records."""

    __tablename__ = "refusals"
    __table_args__ = (index("refusals_event", "seq"),)

    key: str = Field(primary_key=True)
    seq: int = big()
    count: int = big(default=1)


class FactRow(SQLModel, table=True):
    """A fact about the store itself, such as which key its audit is chained with."""

    __tablename__ = "facts"

    name: str = Field(primary_key=True)
    value: str
