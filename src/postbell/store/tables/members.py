from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import added, index


class MemberRow(SQLModel, table=True):
    __tablename__ = "members"

    name: str = Field(primary_key=True)
    kind: str
    admin: bool = False
    created_at: float
    steward: str | None = None
    """For a bridge, or a member that was removed: who gets what would go back to it."""
    depth: int = 0
    """How far from a person the mail that it last handled was."""
    depth_at: float = 0
    description: str | None = None
    auditor: bool = added(False)
    removed_at: float | None = None
    public: bool = added(False)
    """Its description may be read without a token."""


class SessionRow(SQLModel, table=True):
    __tablename__ = "sessions"
    __table_args__ = (
        index("sessions_token", "token_hash", unique=True),
        index("sessions_newest", "created_at", "id"),
        index("sessions_member", "member", "created_at"),
        index("sessions_live", "expires_at", where="ended_at IS NULL"),
        index("sessions_open", "created_at", "id", where="ended_at IS NULL"),
        index("sessions_parent", "parent", where="parent IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    token_hash: str
    member: str
    kind: str
    opened_by: str
    run: str | None = None
    scope: str | None = None
    created_at: float
    expires_at: float | None = None
    ended_at: float | None = None
    parent: str | None = None
    """The session that it ends with."""


class ReplayRow(SQLModel, table=True):
    """The answer given to an idempotency key. `key` is a digest of the member and its key."""

    __tablename__ = "replays"
    __table_args__ = (index("replays_age", "created_at"),)

    key: str = Field(primary_key=True)
    request: str
    answer: str
    created_at: float


class LoginRow(SQLModel, table=True):
    """A one-time sign-in link that has not been used. `session` made it."""

    __tablename__ = "logins"

    code_hash: str = Field(primary_key=True)
    session: str
    expires_at: float
