"""The embedded store: one file in WAL mode, fully synced, served by one hub."""

import fcntl
import functools
import os
import re
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from sqlalchemy import Engine, NullPool, create_engine, event

from postbell.store.database import SEARCH, disk_full
from postbell.wire.errors import Conflict, Invalid, Unavailable

_PRAGMAS = (
    "busy_timeout = 5000",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # Without it, macOS reports a sync before the drive has the data.
    "temp_store = MEMORY",
    "cache_size = -16000",
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 67108864",
)
_AWAY = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_READONLY,
)
_MEANT_FOR_A_SERVER = re.compile(r"://|^postgres\w*:|^\w+=|^[^/]*:.*@", re.IGNORECASE)
_MAX_SPELLED_OUT = 16
_LIST = re.compile(r"\bIN :(\w+)")


class SQLite:
    name: Literal["sqlite", "postgresql"] = "sqlite"
    error: type[Exception] = sqlite3.Error
    shared = False

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._lock: int | None = None

    @classmethod
    def from_url(cls, url: str) -> Self:
        path = url.removeprefix("sqlite:///")
        if path in ("", ":memory:") or _MEANT_FOR_A_SERVER.search(path):
            raise Invalid(
                "The database must be a file, as sqlite:///PATH, or a server, as postgresql://USER@HOST/NAME.",
                "bad_config",
            )
        return cls(Path(path))

    def take_over(self) -> None:
        """Become the file's only hub, or refuse without touching it."""
        try:
            # Closing any descriptor of the database itself would drop SQLite's own locks, so lock a sibling.
            lock = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise Invalid(
                f"Cannot use {self.path}: {error.strerror}. Choose a folder that exists and that you can write to.",
                "bad_config",
            ) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise Conflict(
                f"Another hub is already serving {self.path}. Use that one (`postbell status`), stop it first, "
                "or give this one its own --home.",
                "store_in_use",
            ) from None
        self._lock = lock
        if not self.path.exists():
            self.path.touch(0o600)

    def open(self) -> sqlite3.Connection:
        raw = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False, cached_statements=512)
        try:
            for pragma in _PRAGMAS:
                raw.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            raw.close()
            raise
        return raw

    def connect(self) -> "SQLiteConnection":
        return SQLiteConnection(self.open())

    def engine(self) -> Engine:
        engine = create_engine("sqlite://", creator=self.open, poolclass=NullPool)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
        return engine

    def outage(self, error: Exception) -> Unavailable | None:
        code = getattr(error, "sqlite_errorcode", 0)
        if code == sqlite3.SQLITE_FULL:
            return disk_full()
        if code & 0xFF in _AWAY:
            return Unavailable(
                f"The hub cannot use its store ({error}). Check the disk's space and health, and that "
                f"{self.path.name} is a Postbell store that no other program is writing to.",
                "store_unavailable",
            )
        return None

    def listen(self, on_topics: Callable[[Collection[str] | None], None]) -> None:
        """There are no other hubs to hear from."""

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


class SQLiteConnection:
    def __init__(self, raw: sqlite3.Connection) -> None:
        self._raw = raw

    def begin(self, *, write: bool) -> None:
        self._raw.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def commit(self, topics: Collection[str] = ()) -> None:
        self._raw.execute("COMMIT")

    def rollback(self) -> None:
        self._raw.rollback()

    def close(self) -> None:
        self._raw.close()

    def run(self, sql: str, params: Mapping[str, Any]) -> sqlite3.Cursor:
        sql, lists = _translate(sql)
        if lists:
            params = {**params, **{name: msgspec.json.encode(params[name]).decode() for name in lists}}
        return self._raw.execute(sql, params)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        # One statement for many rows: each statement gives up the GIL, and then has to win it back.
        for start in range(0, len(rows), 32):
            some = rows[start : start + 32]
            self._raw.execute(_insertion(table, tuple(columns), len(some)), [value for row in some for value in row])

    def search(self, words: Sequence[str], before: int, limit: int) -> list[int]:
        match = " AND ".join(self._starting_with(word[:-1]) if word.endswith("*") else f'"{word}"' for word in words)
        sql = "SELECT rowid FROM search WHERE search MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?"
        return [seq for (seq,) in self._raw.execute(sql, (match, before, limit))]

    def _starting_with(self, prefix: str) -> str:
        """FTS5 collects every match of a prefix before giving the first, but reads a few whole words lazily."""
        self._raw.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.vocabulary USING fts5vocab(main, search, instance)")
        words, start = [prefix], f"{prefix} "
        while len(words) <= _MAX_SPELLED_OUT:
            following = self._raw.execute("SELECT term FROM vocabulary WHERE term >= ? LIMIT 1", (start,)).fetchall()
            if not following or not following[0][0].startswith(prefix):
                return "(" + " OR ".join(f'"{word}"' for word in words) + ")"
            words.append(following[0][0])
            start = f"{words[-1]} "
        return f'"{prefix}"*'


@functools.lru_cache(maxsize=2048)
def _translate(sql: str) -> tuple[str, tuple[str, ...]]:
    return _LIST.sub(r"IN (SELECT value FROM json_each(:\1))", sql), tuple(_LIST.findall(sql))


@functools.cache
def _insertion(table: str, columns: tuple[str, ...], count: int) -> str:
    values = ", ".join([f"({', '.join('?' * len(columns))})"] * count)
    if table == SEARCH:
        return f"INSERT OR REPLACE INTO search (rowid, words) VALUES {values}"
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}"
