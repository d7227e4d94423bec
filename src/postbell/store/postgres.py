"""The shared store. One advisory lock lets one hub write at a time, so the rules hold exactly as on SQLite."""

import contextlib
import functools
import os
import re
import socket
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Engine, NullPool, create_engine, event

from postbell.store import tsvector
from postbell.store.database import SEARCH, disk_full, store_lost
from postbell.wire.errors import Invalid, Unavailable

_WRITE_LOCK = "SELECT pg_advisory_xact_lock(8102661202736475244)"
# Statements look up rows by index, in the order that their joins are written, as on SQLite. Left to its statistics, the
# planner scans whole tables for the digest and, after a burst of mail, at every link of a chain of gates.
_BY_INDEX = "SET join_collapse_limit = 1; " + "".join(
    f"SET enable_{plan} = off; " for plan in ("seqscan", "hashjoin", "mergejoin", "material")
)
# A frozen or unplugged hub must not keep the lock from the others.
_BEGIN_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '4s'; "
    f"SET LOCAL lock_timeout = '20s'; {_WRITE_LOCK}"
)
# That timeout misses a hub that froze halfway through sending or reading a statement, so the others evict it.
_EVICT_FROZEN_HOLDER = (
    "SELECT pg_terminate_backend(holder.pid) FROM pg_stat_activity waiter, pg_stat_activity holder "
    "WHERE waiter.datname = current_database() AND waiter.wait_event = 'advisory' "
    "AND holder.pid = ANY(pg_blocking_pids(waiter.pid)) AND holder.wait_event IN ('ClientRead', 'ClientWrite') "
    "AND holder.usename = current_user AND holder.application_name = current_setting('application_name') "
    "AND holder.state_change < now() - interval '4s'"
)
_PROBE_SECS = 1
_SILENCE_SECS = 4
_CONNECTION_DEFAULTS = {
    "application_name": "postbell",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
_MAX_PAYLOAD = 7500


class Postgres:
    name: Literal["sqlite", "postgresql"] = "postgresql"
    error: type[Exception] = psycopg.Error
    shared = True

    def __init__(self, url: str) -> None:
        self._options = {**_CONNECTION_DEFAULTS, **_parse(url)}
        self._sender = os.urandom(6).hex()
        self._closed = threading.Event()
        self._silent = False
        self._opened: weakref.WeakSet[psycopg.Connection[Any]] = weakref.WeakSet()
        self._opened_lock = threading.Lock()

    def open(self, *, autocommit: bool = True) -> psycopg.Connection[Any]:
        raw = psycopg.connect(autocommit=autocommit, **self._options)
        if (encoding := raw.info.parameter_status("server_encoding")) != "UTF8":
            raw.close()
            raise Invalid(
                f"The database is encoded as {encoding}, which cannot hold all mail. "
                "Make one with `createdb --encoding UTF8 --template template0 NAME`.",
                "bad_config",
            )
        with self._opened_lock:
            self._opened.add(raw)
        return raw

    def connect(self) -> "PostgresConnection":
        if self._silent:  # Otherwise each request would wait for its own timeout, behind all the others.
            raise psycopg.errors.ConnectionTimeout("it has stopped answering")
        raw = self.open()
        # Acknowledged means on disk, whatever the server's default. Our statements are too small for JIT or workers.
        raw.execute(
            f"{_BY_INDEX}SET max_parallel_workers_per_gather = 0; "
            "SELECT set_config('jit', 'off', false), set_config('synchronous_commit', "
            "replace(current_setting('synchronous_commit'), 'off', 'on'), false)"
        )
        return PostgresConnection(raw, self._sender)

    def engine(self) -> Engine:
        engine = create_engine("postgresql+psycopg://", creator=lambda: self.open(autocommit=False), poolclass=NullPool)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(_WRITE_LOCK))
        return engine

    def outage(self, error: Exception) -> Unavailable | None:
        if isinstance(error, psycopg.errors.DiskFull):
            return disk_full()
        if isinstance(error, psycopg.errors.UndefinedTable):
            return store_lost(
                "The hub's tables are gone from its PostgreSQL database. Stop the hub, then run `postbell restore`."
            )
        away = (
            psycopg.OperationalError,
            psycopg.InterfaceError,
            psycopg.errors.IdleInTransactionSessionTimeout,
            psycopg.errors.ReadOnlySqlTransaction,
        )
        if isinstance(error, away):
            cause = str(error).strip().partition("\n")[0]
            advice = "Check the server and the database URL, then try again."
            if re.search(r'database ".*" does not exist', cause):
                advice = "Create the database with `createdb`, or correct its name in the URL."
            return Unavailable(f"The hub cannot reach PostgreSQL ({cause}). {advice}", "store_unavailable")
        return None

    def moor(self) -> None:
        """The server itself fails a write to a database that is gone."""

    def require_sound(self) -> None:
        """Only a write shows how the server's disk stands."""

    def purge(self) -> Iterator[float]:
        with self.open() as raw:
            mine = "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema()"
            # Truncating would take a lock that writers wait for.
            raw.execute(f"VACUUM (TRUNCATE false) {', '.join(name for (name,) in raw.execute(mine))}")
        yield 0

    def listen(self, on_topics: Callable[[Collection[str] | None], None]) -> None:
        threading.Thread(target=self._listen, args=(on_topics,), name="postbell-listener", daemon=True).start()

    def _listen(self, on_topics: Callable[[Collection[str] | None], None]) -> None:
        while not self._closed.is_set():
            try:
                with self.open() as raw:
                    self._ask(raw, "LISTEN postbell")
                    on_topics(None)
                    while not self._closed.is_set():
                        self._ask(raw, _EVICT_FROZEN_HOLDER)
                        for notice in raw.notifies(timeout=_PROBE_SECS):
                            sender, *topics = notice.payload.split("\n")
                            if sender != self._sender:
                                on_topics(topics)
            except psycopg.Error:
                self._closed.wait(0.5)

    def _ask(self, raw: psycopg.Connection[Any], sql: str) -> None:
        """A server that hangs still acknowledges packets, so only a question left unanswered shows it."""
        alarm = threading.Timer(_SILENCE_SECS, self._hang_up)
        alarm.daemon = True
        alarm.start()
        try:
            raw.execute(sql)
            self._silent = False
        finally:
            alarm.cancel()

    def _hang_up(self) -> None:
        """Fail every call that waits for the server, and new ones until it answers again."""
        self._silent = True
        with self._opened_lock:
            opened = list(self._opened)
        for raw in opened:
            with contextlib.suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(raw.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed.set()


class PostgresConnection:
    def __init__(self, raw: psycopg.Connection[Any], sender: str) -> None:
        self._raw = raw
        self._cursor = raw.cursor()
        self._sender = sender

    def begin(self, *, write: bool) -> None:
        self._cursor.execute(
            _BEGIN_WRITE if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", prepare=False
        )

    def commit(self, topics: Collection[str] = ()) -> None:
        payloads = [self._sender] if topics else []
        for topic in topics:
            if len(payloads[-1]) > _MAX_PAYLOAD:
                payloads.append(self._sender)
            payloads[-1] += f"\n{topic}"
        notices = "".join(f"NOTIFY postbell, {psycopg.sql.quote(payload, self._raw)}; " for payload in payloads)
        self._cursor.execute(f"{notices}COMMIT", prepare=False)

    def rollback(self) -> None:
        self._raw.rollback()

    def others_have_written(self) -> bool:
        return True

    def close(self) -> None:
        self._raw.close()

    def run(self, sql: str, params: Mapping[str, Any]) -> psycopg.Cursor[Any]:
        return self._cursor.execute(_translate(sql), params)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if table == SEARCH:
            self._cursor.execute(
                "INSERT INTO search SELECT key::bigint, array_to_tsvector(string_to_array(value, ' ')) "
                "FROM json_each_text(%s::json) ON CONFLICT (seq) DO UPDATE SET words = excluded.words",
                [msgspec.json.encode({row[0]: row[1] for row in rows}).decode()],
            )
        elif any(isinstance(value, bytes) for value in rows[0]):
            marks = ", ".join(["%s"] * len(columns))
            self._cursor.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", rows)
        else:
            # One JSON parameter is several times cheaper to send than a parameter per value.
            self._cursor.execute(
                f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s::json)",
                [msgspec.json.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode()],
            )

    def blob_slice(self, sha256: str, offset: int, size: int) -> bytes:
        sql = "SELECT substr(content, %s::int, %s::int) FROM blobs WHERE sha256 = %s"
        return b"".join(part for (part,) in self._cursor.execute(sql, (offset + 1, size, sha256), binary=True))

    def search(self, words: Sequence[str], before: int, limit: int) -> list[int]:
        return tsvector.search(self._cursor, words, before, limit)

    def search_among(self, words: Sequence[str], seqs: Sequence[int]) -> list[int]:
        return tsvector.search_among(self._cursor, words, seqs)


def _parse(url: str) -> dict[str, Any]:
    with contextlib.suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        host, port, name = (str(options.get(part, "")) for part in ("host", "port", "dbname"))
        # A password with a bare @ or / spills into these, and the driver's errors would then repeat it.
        if "@" not in host + name and re.fullmatch(r"[\d,]*", port):
            return options
    raise Invalid(
        "The database URL cannot be read. Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, "
        "with a password's @ as %40, / as %2F and % as %25.",
        "bad_config",
    )


@functools.lru_cache(maxsize=2048)
def _translate(sql: str) -> str:
    sql = re.sub(r"\bNOT IN :(\w+)", r"<> ALL(:\1)", sql.replace("%", "%%"))
    sql = re.sub(r"\bIN :(\w+)", r"= ANY(:\1)", sql)
    return re.sub(r"(?<![:\w']):([a-z_]\w*)", r"%(\1)s", sql)
