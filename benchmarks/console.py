"""Every page of the console with 100,000 messages and 200 agents: its time, and how many queries it makes."""

import statistics
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks.fill import fill
from benchmarks.history import agent_name
from benchmarks.measure import Result, report, timed
from postbell.store.sqlite import SQLiteConnection
from postbell.wire.jobs import StartJob
from postbell.wire.runner_protocol import PROTOCOL
from tests.harness import ThreadHub
from tests.server.console.visitor import Visitor

MESSAGES, AGENTS = 100_000, 200
MOST_SECS, MOST_QUERIES = 0.2, 60

_LOADS = 7


def run():
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), MESSAGES, AGENTS, time.time())
        yield from measure(Path(folder))


def measure(home):
    # In this process, so that its queries can be counted. No sweep adds its own.
    hub = ThreadHub(home, sweep_secs=1e8, max_parallel_runs=0).start()
    try:
        pages, owner = _pages(hub), Visitor(hub).sign_in()
        member = Visitor(hub).sign_in(hub.human("ann").token)
        for name, path in pages.items():
            yield _page(name, owner, path)
        for name in ("Home", "team's mail", "audit"):
            yield _page(f"{name}, not as an admin", member, pages[name])
    finally:
        hub.stop()


def _page(name, visitor, path):
    def load():
        assert visitor.hub.http("GET", path, token="", headers=visitor.credentials()).status == 200, path

    with _counting() as queries:
        load()
    seconds = statistics.median(timed(load) for _ in range(_LOADS))
    return Result(
        f"Console: {name}",
        f"{seconds * 1000:.0f} ms, {len(queries)} queries",
        f"under {MOST_SECS * 1000:.0f} ms, at most {MOST_QUERIES} queries",
        seconds < MOST_SECS and len(queries) <= MOST_QUERIES,
    )


@contextmanager
def _counting():
    queries, real = [], SQLiteConnection.run

    def counted(connection, sql, params):
        if "writer" not in threading.current_thread().name:
            queries.append(sql)
        return real(connection, sql, params)

    with patch.object(SQLiteConnection, "run", counted):
        yield queries


def _pages(hub):
    """Give the pages something to show: every agent runs and works, and some fail, ask and start jobs."""
    names, runner = [agent_name(number) for number in range(AGENTS)], hub.session("owner", "runner").token
    call = {"protocol": PROTOCOL, "runner": "bench"}
    agents = [{"name": name, "runtime": "command"} for name in names]
    hub.http("POST", "/v1/runner/register", {**call, "agents": agents}, runner)
    runs = hub.http("POST", "/v1/runner/take", {**call, "timeout_seconds": 0}, runner).json["runs"]
    for number, order in enumerate(runs):
        with hub.client(order["token"]) as agent:
            task, failed, asked, *_ = order["ring"]["messages"]
            agent.progress(task, "Half way.")
            if number < 30:
                agent.fail(failed, "No access.")
                agent.block(asked, "Which one?")
                agent.send("owner", "May I?")
                job = agent.jobs.start(StartJob("Index the archive"))
    goal = hub.owner.search("Ship the handbook").items[0].id
    return {
        "Home": "/",
        "Home, with a week's digest": "/?hours=168",
        "assign": "/assign",
        "inbox": "/mail",
        "sent": "/mail/sent",
        "team's mail": "/mail/team",
        "one agent's finished mail": f"/mail/team?state=done&to={names[7]}",
        "search for a common word": "/mail/team?state=all&q=weekly",
        "search for a rare word": "/mail/team?state=all&q=ticket77",
        "a message": f"/messages/{task}",
        "a goal": f"/messages/{goal}",
        "finished tasks": "/audit/tasks",
        "audit": "/audit",
        "audit, filtered": f"/audit?action=done&session_kind=main&member={names[7]}",
        "agents": "/agents",
        "an agent": f"/agents/{runs[0]['agent']}",
        "runs": "/runs",
        "a run": f"/runs/{runs[0]['run']}",
        "jobs": "/jobs",
        "a job": f"/jobs/{job.id}",
        "schedules": "/schedules",
        "sessions": "/sessions",
    }


if __name__ == "__main__":
    raise SystemExit(report(run()))
