"""Moving whole tables out of a store and into one, a row at a time, so that memory stays flat."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, cast

from sqlalchemy import Table

from postbell.store import schema
from postbell.store.database import SEARCH, Connection, Database
from postbell.store.sqlite import SQLite, SQLiteConnection
from postbell.store.transaction import Transaction
from postbell.wire.errors import Invalid

Row = Sequence[Any]


class Tables:
    """All of a store's tables, within one transaction."""

    def __init__(self, database: Database, connection: Connection) -> None:
        self._embedded = isinstance(database, SQLite)
        self._connection = connection

    def revision(self) -> str | None:
        """None for a database that has no schema. One newer than this program's is refused."""
        exists = (
            "SELECT name FROM sqlite_master WHERE name = 'alembic_version'"
            if self._embedded
            else "SELECT to_regclass('alembic_version')"
        )
        revision: str | None = self.value(exists) and self.value("SELECT version_num FROM alembic_version")
        schema.require_known(revision)
        return revision

    @contextmanager
    def step(self) -> Iterator[Transaction]:
        """For ordinary queries. Each step forgets what the one before it had read."""
        tx = Transaction(self._connection)
        yield tx
        tx.flush()
        tx.keep()

    def value(self, sql: str, /, **params: Any) -> Any:
        return Transaction(self._connection).value(sql, **params)

    def count(self, table: Table) -> int:
        return int(self.value(f"SELECT count(*) FROM {table.name}"))

    def rows(self, table: Table) -> Iterator[Row]:
        sql = f"SELECT {_columns(table)} FROM {table.name}"
        yield from self._driver().execute(sql) if self._embedded else self._driver().cursor().stream(sql, binary=True)

    def load(self, table: Table, rows: Iterable[Row]) -> None:
        into = f"{table.name} ({_columns(table)})"
        if self._embedded:
            self._driver().executemany(f"INSERT INTO {into} VALUES ({', '.join('?' * len(table.columns))})", rows)
            return
        with self._driver().cursor().copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        self._connection.run(f"ANALYZE {table.name}", {})

    def empty(self, tables: Iterable[Table]) -> None:
        """For PostgreSQL. An SQLite store is replaced as a file."""
        self._connection.run("ALTER TABLE audit_events DISABLE TRIGGER USER", {})
        self._connection.run(f"TRUNCATE {SEARCH}, {', '.join(table.name for table in tables)}", {})
        self._connection.run("ALTER TABLE audit_events ENABLE TRIGGER USER", {})

    def _driver(self) -> Any:
        return cast(Any, self._connection.run("SELECT 1", {})).connection


@contextmanager
def reading(database: Database) -> Iterator[Tables]:
    """One snapshot. It holds up no hub, however long it is kept."""
    with _explained(database), closing(database.connect()) as connection:
        connection.begin(write=False)
        yield Tables(database, connection)


@contextmanager
def writing(database: Database) -> Iterator[Tables]:
    """One transaction on PostgreSQL, which keeps hubs out for as long as it takes."""
    with _explained(database), closing(database.connect()) as connection:
        connection.begin(write=True)
        # Unlike a hub, this may hold the write lock for minutes without being taken for frozen.
        connection.run("SET LOCAL idle_in_transaction_session_timeout = 0", {})
        connection.run("SET LOCAL application_name = 'postbell maintenance'", {})
        yield Tables(database, connection)
        connection.commit()


@contextmanager
def drafting(draft: SQLite) -> Iterator[Tables]:
    """Fill a file that is thrown away on failure. A journal would only double the space that it needs."""
    with _explained(draft), closing(draft.open()) as raw:
        raw.execute("PRAGMA journal_mode = OFF")
        connection = SQLiteConnection(raw)
        connection.begin(write=True)
        yield Tables(draft, connection)
        connection.commit()


@contextmanager
def _explained(database: Database) -> Iterator[None]:
    try:
        yield
    except (database.error, sqlite3.Error) as error:
        cause = str(error).strip().partition("\n")[0]
        raise database.outage(error) or Invalid(
            f"The store refused the copy ({cause}). Check that its source is a sound Postbell store or backup.",
            "copy_failed",
        ) from None


def _columns(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.columns)
