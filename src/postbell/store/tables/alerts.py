from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import added, index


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
    """The outbox. `channel` is the handle of an address, which holds secrets and so is not stored here."""

    __tablename__ = "outbox"
    __table_args__ = (index("outbox_next", "next_at"), index("outbox_lane", "channel", "rank", "created_at"))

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
    rank: int = Field(default=1, sa_column_kwargs={"server_default": "1"})
    """0 for an alert, which goes first."""
    unquoted: str | None = None
    """What an alert says on the team's channel, where no person's mail is quoted."""
    others: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    """How many more equal failures it stands for."""
    refusals: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    """How often it failed although its channel was accepting others."""
    unsettled: int = added(0)
    """Tries since its last failure whose outcome is not known: the one under way, and any that were cut off."""
    page: str | None = None
    """The path in the console that it links to."""
    post: str | None = None
    """For a bot's chat: its thread, its buttons and the mail that it stands for."""


class ChannelRow(SQLModel, table=True):
    """An address that was added to the running hub. It is `sealed` with a key that is not in the store."""

    __tablename__ = "channels"

    id: str = Field(primary_key=True)
    handle: str
    person: str | None = None
    scheme: str
    sealed: str
    added_at: float


class OutageRow(SQLModel, table=True):
    """A channel, or one target of a job's chat, that has accepted nothing since it failed."""

    __tablename__ = "outages"

    channel: str = Field(primary_key=True)
    target: str = Field(primary_key=True)
    since: float
    error: str


class BurstRow(SQLModel, table=True):
    """How often a person has lately been told of one sort of failure."""

    __tablename__ = "bursts"

    key: str = Field(primary_key=True)
    told: int
    told_at: float
