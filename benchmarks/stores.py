"""The same team at 10,000 messages and at a million, on SQLite and on PostgreSQL.

With BENCH_STORES set to a folder, they are kept there. `python -m benchmarks.stores` only fills it.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.fill import UNHURRIED, copy_to_postgres, fill
from postbell.store import schema
from postbell.store.sqlite import SQLite
from postbell.wire.base import DAY
from tests.harness import HubProcess
from tests.postgres import PostgresServer

AGENTS = 1000
SMALL, LARGE = SIZES = 10_000, 1_000_000

_KEPT_SECS = 29 * DAY
"""A digest looks back 31 days at most."""


class Stores:
    """`until` is when their last day of work ended."""

    def __init__(self, folder):
        self._homes = {size: folder / f"sqlite-{size}" for size in SIZES}
        self._copies = {size: folder / f"postgres-{size}" for size in SIZES}
        self._server, self._stamp = folder / "postgres", folder / "filled"
        if not self._are_current():
            self._fill()
        self.until = float(self._stamp.read_text())

    @contextmanager
    def on_sqlite(self):
        """A hub on the small store, and one on the large."""
        with _hub(self._homes[SMALL]) as small, _hub(self._homes[LARGE]) as large:
            yield small, large

    @contextmanager
    def on_postgres(self):
        with (
            PostgresServer(durable=True, kept_in=self._server) as server,
            _hub(self._copies[SMALL], server.url(f"team_{SMALL}")) as small,
            _hub(self._copies[LARGE], server.url(f"team_{LARGE}")) as large,
        ):
            yield small, large

    def _are_current(self):
        if not self._stamp.exists() or time.time() - float(self._stamp.read_text()) > _KEPT_SECS:
            return False
        with tempfile.TemporaryDirectory() as scratch:
            schema.upgrade(SQLite(empty := Path(scratch, "postbell.db")))
            return _layout(empty) == _layout(self._homes[LARGE] / "postbell.db")

    def _fill(self):
        until = time.time()
        self._stamp.unlink(missing_ok=True)
        for folder in (*self._homes.values(), *self._copies.values(), self._server):
            shutil.rmtree(folder, ignore_errors=True)
        for size, home in self._homes.items():
            print(f"Filling {home}", file=sys.stderr)
            fill(home, size, AGENTS, until)
        with PostgresServer(kept_in=self._server) as server:
            for size, home in self._copies.items():
                print(f"Filling {home}", file=sys.stderr)
                server.execute(f"CREATE DATABASE team_{size}")
                copy_to_postgres(self._homes[size], home, server.url(f"team_{size}"))
        os.sync()
        self._stamp.write_text(str(until))


@contextmanager
def filled():
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o711)  # PostgreSQL may run as another user.
        yield Stores(Path(os.environ.get("BENCH_STORES") or scratch).resolve())


def _hub(home, database=None):
    return HubProcess(home, database=database, rate_limit=0, **UNHURRIED)


def _layout(path):
    with closing(sqlite3.connect(path)) as store:
        return {
            (name, "".join((sql or "").split())) for name, sql in store.execute("SELECT name, sql FROM sqlite_master")
        }


if __name__ == "__main__":
    Stores(Path(os.environ["BENCH_STORES"]).resolve())
