from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import index


class AlertRow(SQLModel, table=True):
    __tablename__ = "alerts"
    __table_args__ = (
        index("alerts_open", "cause", where="ended_at IS NULL", unique=True),
        index("alerts_remind", "remind_at", where="remind_at IS NOT NULL"),
        index("alerts_newest", "raised_at", "id"),
    )

    id: str = Field(primary_key=True)
    cause: str
    kind: str
    text: str
    remedy: str
    member: str | None = None
    message: str | None = None
    person: str | None = None
    raised_at: float
    notices: int = 0
    remind_at: float | None = None
    ended_at: float | None = None


class NoticeRow(SQLModel, table=True):
    """The outbox. `channel` names an address in the settings: addresses hold secrets, so none is stored."""

    __tablename__ = "outbox"
    __table_args__ = (index("outbox_next", "next_at"),)

    id: str = Field(primary_key=True)
    channel: str
    target: str | None = None
    """Where in a chat it goes, or which person it is for."""
    title: str
    body: str
    about: str | None = None
    """The delivery that it announces, or the job that it summarises."""
    created_at: float
    next_at: float
    attempts: int = 0
    error: str | None = None
