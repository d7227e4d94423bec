"""The embedded store: one file in WAL mode, fully synced, served by one hub."""

import contextlib
import functools
import os
import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

import msgspec
from sqlalchemy import Engine, NullPool, create_engine, event

from postbell.files import locked
from postbell.store import fts5, purging
from postbell.store.database import SEARCH, disk_full, no_room, store_lost
from postbell.store.mooring import Adrift, Mooring
from postbell.wire.errors import Conflict, Invalid, Unavailable

_PRAGMAS = (
    "busy_timeout = 5000",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # Without it, macOS reports a sync before the drive has the data.
    "secure_delete = ON",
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
_LEAST_FREE_BYTES = 256 * 1024
_INCREMENTAL = 2
_LIST = re.compile(r"\bIN :(\w+)")

# The driver stores these as it would have anyway, but no longer first searches each value for a way to adapt it.
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(type(None), lambda nothing: nothing)


class SQLite:
    name: Literal["sqlite", "postgresql"] = "sqlite"
    error: type[Exception] = sqlite3.Error
    shared = False

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._lock: BinaryIO | None = None
        self._mooring: Mooring | None = None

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
            self._lock = locked(Path(f"{self.path}.lock"))
        except BlockingIOError:
            raise Conflict(
                f"Another hub is already serving {self.path}. Use that one (`postbell status`), stop it first, "
                "or give this one its own --home.",
                "store_in_use",
            ) from None
        except OSError as error:
            raise Invalid(
                f"Cannot use {self.path}: {error.strerror}. Choose a folder that exists and that you can write to.",
                "bad_config",
            ) from None
        if not self.path.exists():
            self.path.touch(0o600)

    def moor(self) -> None:
        try:
            with contextlib.ExitStack() as on_failure:
                raw = on_failure.enter_context(contextlib.closing(self.open()))
                if raw.execute("PRAGMA auto_vacuum").fetchall() != [(_INCREMENTAL,)]:
                    _make_shrinkable(raw)
                self._mooring = Mooring(self.path, raw)
                on_failure.pop_all()
        except sqlite3.Error as error:
            raise self.outage(error) or error from None

    def require_sound(self) -> None:
        try:
            self._check_mooring()
        except Adrift as error:
            raise store_lost(str(error)) from None
        disk = os.statvfs(self.path.parent)
        free = (disk.f_bfree if os.geteuid() == 0 else disk.f_bavail) * disk.f_frsize
        if disk.f_blocks and free < _LEAST_FREE_BYTES:  # Some file systems report no size at all.
            raise no_room()

    def _check_mooring(self) -> None:
        if self._mooring:
            self._mooring.check()

    def open(self) -> sqlite3.Connection:
        # SQLite would make an empty store in place of a missing one, and delete its log.
        uri = f"{self.path.as_uri()}?mode={'rw' if self._mooring else 'rwc'}"
        raw = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, cached_statements=512)
        try:
            self._check_mooring()  # Only now, or the file could be swapped between the check and the opening.
            if not self._mooring and not self.path.stat().st_size:
                raw.execute(f"PRAGMA auto_vacuum = {_INCREMENTAL}")
            for pragma in _PRAGMAS:
                raw.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            raw.close()
            raise
        return raw

    def connect(self) -> "SQLiteConnection":
        return SQLiteConnection(self.open(), self._check_mooring)

    def engine(self) -> Engine:
        engine = create_engine("sqlite://", creator=self.open, poolclass=NullPool)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
        return engine

    def outage(self, error: Exception) -> Unavailable | None:
        try:
            self._check_mooring()
        except Adrift as cause:  # Whatever SQLite made of it.
            error = cause
        if isinstance(error, Adrift):
            return store_lost(str(error))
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

    def purge(self) -> Iterator[float]:
        assert self._mooring
        return purging.steps(self.open, self._mooring.descriptor)

    def listen(self, on_topics: Callable[[Collection[str] | None], None]) -> None:
        """There are no other hubs to hear from."""

    def close(self) -> None:
        mooring, self._mooring = self._mooring, None
        if mooring:
            mooring.close()
        if self._lock:
            self._lock.close()


def _make_shrinkable(raw: sqlite3.Connection) -> None:
    """Rewrite an older store once, which also drops what it had deleted. Without room, the next start tries again."""
    with contextlib.suppress(sqlite3.OperationalError):
        raw.executescript(
            f"PRAGMA temp_store = FILE; PRAGMA auto_vacuum = {_INCREMENTAL}; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
        )


class SQLiteConnection:
    def __init__(self, raw: sqlite3.Connection, before_write: Callable[[], None] = lambda: None) -> None:
        self._raw = raw
        self._before_write = before_write
        self._data_version: list[Any] = []

    def begin(self, *, write: bool) -> None:
        if write:
            self._before_write()
        self._raw.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def commit(self, topics: Collection[str] = ()) -> None:
        self._raw.execute("COMMIT")

    def rollback(self) -> None:
        self._raw.rollback()

    def others_have_written(self) -> bool:
        before, self._data_version = self._data_version, self._raw.execute("PRAGMA data_version").fetchall()
        return before != self._data_version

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

    def blob_slice(self, sha256: str, offset: int, size: int) -> bytes:
        # substr() would load all of it first.
        for (row,) in self._raw.execute("SELECT rowid FROM blobs WHERE sha256 = ?", (sha256,)).fetchall():
            with self._raw.blobopen("blobs", "content", row, readonly=True) as blob:
                blob.seek(min(offset, len(blob)))
                return blob.read(size)
        return b""

    def search(self, words: Sequence[str], before: int, limit: int) -> list[int]:
        return fts5.search(self._raw, words, before, limit)

    def search_among(self, words: Sequence[str], seqs: Sequence[int]) -> list[int]:
        return fts5.search_among(self._raw, words, seqs)


@functools.lru_cache(maxsize=2048)
def _translate(sql: str) -> tuple[str, tuple[str, ...]]:
    return _LIST.sub(r"IN (SELECT value FROM json_each(:\1))", sql), tuple(_LIST.findall(sql))


@functools.cache
def _insertion(table: str, columns: tuple[str, ...], count: int) -> str:
    values = ", ".join([f"({', '.join('?' * len(columns))})"] * count)
    if table == SEARCH:
        return f"INSERT OR REPLACE INTO search (rowid, words) VALUES {values}"
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}"
