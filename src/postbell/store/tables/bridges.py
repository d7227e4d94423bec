from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import index


class BridgeRow(SQLModel, table=True):
    """`name` is also its member's. `place` stands for the folder, and outlives the bridge in the tables below."""

    __tablename__ = "bridges"

    name: str = Field(primary_key=True)
    kind: str
    location: str
    place: str
    members: str | None = None
    poll_secs: float
    settle_secs: float
    dates: str | None = None
    created_at: float
    revision: str
    """Changes when the bridge must start afresh."""
    cursor: str | None = None
    state: str = "starting"
    problem: str | None = None
    remedy: str | None = None
    person: str | None = None
    """Whose folder it is."""


class BridgeFileRow(SQLModel, table=True):
    """A file that the bridge has seen, has written, or has taken an id for. Only the bridge reads `state`."""

    __tablename__ = "bridge_files"
    __table_args__ = (index("bridge_files_problems", "place", "key", where="problems IS NOT NULL"),)

    place: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    state: str
    problems: str | None = None


class BridgeEntryRow(SQLModel, table=True):
    """An entry that a file holds or once held, and the message that it became."""

    __tablename__ = "bridge_entries"
    __table_args__ = (
        index("bridge_entries_key", "place", "key"),
        index("bridge_entries_message", "message", where="message IS NOT NULL"),
    )

    place: str = Field(primary_key=True)
    file: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    traits: str
    modified: str
    marks: int
    message: str | None = None
    gone: bool = False
