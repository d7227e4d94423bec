"""A member who is no admin exports an audit that is all about their mail, at two sizes and on both stores."""

import tempfile
import time
from pathlib import Path

from benchmarks.fill import UNHURRIED, copy_to_postgres, working
from benchmarks.history import agent_name
from benchmarks.measure import Result, report, timed
from tests.harness import HubProcess
from tests.postgres import PostgresServer

SMALL, LARGE = 4_000, 40_000


def run():
    with PostgresServer() as server:
        for store, new_store in (("SQLite", lambda: None), ("PostgreSQL", server.new_database)):
            ratio = _seconds(LARGE, new_store()) / _seconds(SMALL, new_store())
            what = f"A member's audit export, {LARGE:,} events, {store}"
            yield Result(what, f"{ratio:.1f} × its time at {SMALL:,}", "under 15 ×", ratio < 15)


def _seconds(events, database):
    with tempfile.TemporaryDirectory() as scratch:
        with working(home := Path(scratch, "home"), 1, time.time() - 3600) as (_, work):
            work.chores(events // 2)
        if database:
            copy_to_postgres(home, home := Path(scratch, "shared"), database)
        with HubProcess(home, database=database, **UNHURRIED) as hub:
            token = hub.session(agent_name(0)).token

            def export():
                assert hub.http("GET", "/v1/audit/export?notes=true", token=token).body.count(b"\n") > 0.99 * events

            return min(timed(export) for _ in range(3))


if __name__ == "__main__":
    raise SystemExit(report(run()))
