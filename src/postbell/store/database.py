"""What the rest of the store needs from SQLite or PostgreSQL."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol

from sqlalchemy import Engine

from postbell.wire.errors import Unavailable

SEARCH = "search"
"""The full-text index. It takes rows of (seq, words), replacing an earlier row with that seq."""


class Cursor(Protocol):
    @property
    def description(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    def begin(self, *, write: bool) -> None:
        """Start a snapshot, or take the one write lock that all hubs on this store share."""

    def commit(self, topics: Collection[str] = ()) -> None:
        """Make the writes durable, and tell other hubs which topics changed."""

    def rollback(self) -> None: ...

    def others_have_written(self) -> bool:
        """Whether any other connection may have committed since this was last asked."""

    def close(self) -> None: ...

    def run(self, sql: str, params: Mapping[str, Any]) -> Cursor:
        """Run SQL that names its parameters as `:name`, and a list as `IN :name`."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None: ...

    def blob_slice(self, sha256: str, offset: int, size: int) -> bytes:
        """Part of an attachment's content, without loading the rest. Past its end there is nothing."""

    def search(self, words: Sequence[str], before: int, limit: int) -> list[int]:
        """The highest seqs below `before` that have all the words. One ending in * is a prefix."""

    def search_among(self, words: Sequence[str], seqs: Sequence[int]) -> list[int]:
        """Those of `seqs` that have all the words."""


class Database(Protocol):
    name: Literal["sqlite", "postgresql"]
    error: type[Exception]
    """The base of the driver's exceptions."""
    shared: bool
    """Whether other hubs may be serving it."""

    def connect(self) -> Connection: ...

    def engine(self) -> Engine:
        """For Alembic. Each of its transactions holds the write lock."""

    def outage(self, error: Exception) -> Unavailable | None:
        """What to tell clients if this error means that the store is away or full."""

    def moor(self) -> None:
        """From now until closed, refuse to write to a store that was deleted or replaced."""

    def require_sound(self) -> None:
        """Refuse if it can be seen, without writing, that the store is out of place or out of room."""

    def purge(self) -> Iterator[float]:
        """Drop what was deleted from the store's files. After each short step, it says how long to rest."""

    def listen(self, on_topics: Callable[[Collection[str] | None], None]) -> None:
        """Report other hubs' commits until closed. None means that some may have been missed."""

    def close(self) -> None: ...


def disk_full(outcome: str = "this write was not stored") -> Unavailable:
    return Unavailable(
        f"The hub's disk is full, so {outcome}. Everything acknowledged earlier is safe. "
        "Free some space, then try again.",
        "disk_full",
    )


def no_room() -> Unavailable:
    return disk_full("it cannot be relied on to store mail, ring agents or raise alerts")


def store_lost(detail: str) -> Unavailable:
    return Unavailable(detail, "store_lost")


def shutting_down() -> Unavailable:
    return Unavailable("The hub is shutting down. Try again when it is back.", "shutting_down")
