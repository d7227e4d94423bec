"""Empty, migrated stores, without the cost of making one for each test."""

import contextlib
import functools
import sqlite3
import tempfile
from pathlib import Path

import psycopg
import pytest

from postbell.store import schema
from postbell.store.postgres import Postgres, PostgresConnection
from postbell.store.sqlite import SQLite

_END_OTHERS = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> ALL(%s)"
)
_TABLES = "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'alembic_version'"
# A change to the schema or to its statistics writes one of these catalogs.
_CATALOGS = ("class", "attribute", "constraint", "trigger", "proc", "statistic", "db_role_setting")
_SHAPE = " UNION ALL ".join(f"SELECT count(*), sum(xmin::text::bigint) FROM pg_{name}" for name in _CATALOGS)
_SHAPE += " UNION ALL SELECT count(*), 0 FROM pg_class WHERE relnamespace = 'public'::regnamespace AND reltuples > 0"
_MOST_DEAD_BYTES = 4_000_000


def migrate_empty_files_once():
    """Every backup is tried on a new SQLite file. This process migrates the first, and copies that into the rest."""
    upgrade = schema.upgrade

    @functools.cache
    def migrated(migrations, to):
        with tempfile.TemporaryDirectory() as folder:
            upgrade(first := SQLite(Path(folder, "first.db")), to=to)
            with contextlib.closing(first.open()) as raw:
                raw.backup(copy := sqlite3.connect(":memory:", check_same_thread=False))
        return copy

    def upgrade_from_a_copy(database, *, to="head", **options):
        if isinstance(database, SQLite) and not (database.path.exists() and database.path.stat().st_size):
            with contextlib.suppress(sqlite3.Error), contextlib.closing(database.open()) as raw:
                migrated(schema.MIGRATIONS, to).backup(raw)
        upgrade(database, to=to, **options)

    schema.upgrade = upgrade_from_a_copy


class SpareStore:
    """A PostgreSQL database that is emptied between tests.

    The connections that a hub reads and writes on pass to the next hub, as through a pooler, because a new one spends
    longer on reading the catalogs than most tests do on their queries.
    """

    def __init__(self, server):
        self._server, self._url = server, None
        schema.upgrade(Postgres(template := server.new_database()))
        self._template = template.rpartition("/")[2]

    @contextlib.contextmanager
    def lent(self):
        """The URL of a store as its migrations left it. One whose schema is changed is not lent again."""
        if self._url is None:
            self._url, self._pool = self._server.new_database(self._template), []
            self._own = psycopg.connect(self._url, autocommit=True)
            self._new_shape, self._new_bytes = self._shape()
        url, self._url = self._url, None
        with pytest.MonkeyPatch.context() as patch:
            self._pool_connections(patch, self._own.info)
            yield url
        shape, size = self._shape()
        if shape == self._new_shape and size < self._new_bytes + _MOST_DEAD_BYTES:
            self._empty()
            self._url = url
        else:
            for raw in (self._own, *self._pool):
                raw.close()
            self._server.drop(url)

    def _pool_connections(self, patch, place):
        connect, close, pool, out = Postgres.connect, PostgresConnection.close, self._pool, {}
        here = {"dbname": place.dbname, "port": str(place.port)}.items()

        def take(database):
            if not here <= database._options.items():
                return connect(database)
            try:
                connection = PostgresConnection(pool.pop(), database._sender)
            except IndexError:
                connection = connect(database)
            out[connection] = True
            return connection

        def give_back(connection):
            if connection not in out or connection._raw.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                close(connection)
            elif out[connection]:
                out[connection] = False
                pool.append(connection._raw)

        patch.setattr(Postgres, "connect", take)
        patch.setattr(PostgresConnection, "close", give_back)

    def _shape(self):
        (size,) = self._own.execute("SELECT pg_database_size(current_database())").fetchone()
        return self._own.execute(_SHAPE).fetchall(), size

    def _empty(self):
        self._own.execute(_END_OTHERS, [[raw.info.backend_pid for raw in (self._own, *self._pool)]])
        deletes = "".join(f"DELETE FROM {table}; " for (table,) in self._own.execute(_TABLES))
        # As a replica, it fires no trigger, and those guard the audit.
        self._own.execute(f"BEGIN; SET LOCAL session_replication_role = replica; {deletes}COMMIT")
