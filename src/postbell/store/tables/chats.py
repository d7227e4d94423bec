from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import big, index


class BotRow(SQLModel, table=True):
    """The hub's bot on a chat service. Its tokens are `sealed` with a key that is not in the store."""

    __tablename__ = "bots"

    service: str = Field(primary_key=True)
    name: str
    sealed: str


class ChatCodeRow(SQLModel, table=True):
    """A one-time code that has not been used. The session `maker` made it."""

    __tablename__ = "chat_codes"

    code_hash: str = Field(primary_key=True)
    person: str
    maker: str
    expires_at: float


class ChatLinkRow(SQLModel, table=True):
    """A chat account that acts as `session`, for as long as that and `maker` last. `channel` is its private chat."""

    __tablename__ = "chat_links"

    service: str = Field(primary_key=True)
    account: str = Field(primary_key=True)
    person: str
    channel: str
    session: str
    maker: str


class ChatPostRow(SQLModel, table=True):
    """A post in a chat, under the service's own `ref`, and the mail that it stands for. It holds no text."""

    __tablename__ = "chat_posts"
    __table_args__ = (index("chat_posts_asked", "message", where="asked"), index("chat_posts_thread", "thread"))

    channel: str = Field(primary_key=True)
    ref: str = Field(primary_key=True)
    thread: str | None = None
    message: str
    person: str
    asked: bool = False
    """The person wrote it, and it became the message."""
    offers: str = "[]"
    """The verbs of its buttons."""
    awaits: str | None = None
    """The verb that a reply to it completes."""
    attempt: int = 0
    shown: int = big(default=0)
    """The audit's last event when its text was written."""
