"""Durable sends on PostgreSQL beside SQLite. The server shares this machine, with fsync on."""

import tempfile
from pathlib import Path

from benchmarks.load import TASK, alternate, hammer, median_ratio, rate, request, typical
from benchmarks.measure import Result, report
from tests.harness import HubProcess
from tests.postgres import PostgresServer


def run():
    with (
        tempfile.TemporaryDirectory() as scratch,
        PostgresServer(durable=True) as server,
        HubProcess(Path(scratch, "embedded"), rate_limit=0) as embedded,
        HubProcess(Path(scratch, "shared"), rate_limit=0, database=server.new_database()) as shared,
    ):
        on_sqlite, on_postgres = alternate(_sends(embedded), _sends(shared))
    ratio = median_ratio(on_postgres, on_sqlite, rate)
    measured = f"{typical(on_postgres, rate):,.0f}/s, {ratio:.2f} × SQLite"
    yield Result("Durable sends on PostgreSQL, 16 connections", measured, "0.4 × SQLite", ratio >= 0.4)


def _sends(hub):
    hub.agent("li")
    return lambda: hammer(hub.port, [request("POST", "/v1/messages", hub.owner_token, TASK)] * 16, 2)


if __name__ == "__main__":
    raise SystemExit(report(run()))
