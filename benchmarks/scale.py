"""A million messages beside ten thousand, with 1,000 agents, on both stores.

`python -m benchmarks.scale [PART...]` runs some of: sqlite, sqlite-search, postgres, postgres-search, memory.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import psutil

from benchmarks.history import PLANNER, agent_name
from benchmarks.measure import Result, percentile, report, timed
from benchmarks.stores import AGENTS, filled
from postbell.wire.base import DAY
from postbell.wire.mail import InboxQuery
from tests.harness import POSTBELL
from tests.server.console.visitor import Visitor

PARTS = ("sqlite", "sqlite-search", "postgres", "postgres-search", "memory")

_TASKS, _LOADS, _ASKS = 300, 61, 21
_WORDS = (
    *("weekly", "quarterly", "ticket123456", "renew certificate", "absent", "cert", "tick"),
    *("rotate renew", "weekly absent"),  # No message has both words.
    *("pro", "sub", "123", "2027", "pro quarterly"),  # Prefixes of 500 to 50,000 words.
    *("figures.csv", "proofread"),  # A file's name, and a summary.
)
_LONG_AGO = "2026"
"""It starts 50,000 words, and none of them is in the newer half of the mail."""
_APART = {"q": "proofread", "state": "failed"}


def run(parts=PARTS):
    with filled() as stores:
        for part, store, hubs, measure in (
            ("sqlite", "SQLite", stores.on_sqlite, _everyday),
            ("sqlite-search", "SQLite", stores.on_sqlite, _filters),
            ("postgres", "PostgreSQL", stores.on_postgres, _everyday),
            ("postgres-search", "PostgreSQL", stores.on_postgres, _filters),
        ):
            if part in parts:
                with hubs() as (small, large):
                    for result in measure(small, large, stores.until):
                        yield replace(result, what=f"{result.what}, 1,000,000 messages, {store}")
        if "memory" in parts:
            with stores.on_sqlite() as (small, large):
                yield from _whole_history(small, large)


def _everyday(small, large, until):
    times, hubs = defaultdict(lambda: {small: [], large: []}), (small, large)
    for name, loads in _pages(hubs, until).items():
        for _ in range(_LOADS):
            for hub, load in zip(hubs, loads, strict=True):
                times[name][hub].append(timed(load))
    for number in random.Random(7).sample(range(AGENTS), _TASKS):
        for hub in hubs:
            with hub.session(name := agent_name(number)) as agent:
                agent.whoami()
                began = time.perf_counter()
                task = hub.owner.send(name, "Check the backup", "Part of the weekly routine.").id
                times["Send"][hub].append(time.perf_counter() - began)
                times["Inbox page"][hub].append(timed(lambda: agent.inbox(InboxQuery(limit=20))))
                times["`done`"][hub].append(timed(lambda task=task: agent.done(task, "Checked")))
    for name, taken in times.items():
        few, many = (statistics.median(taken[hub]) for hub in hubs)
        yield Result(
            name, f"{many * 1000:.1f} ms, {many / few:.2f} × its time at 10,000", "within 1.5 ×", many / few <= 1.5
        )


def _pages(hubs, until):
    """For each page, how to load it from each hub. The digests are of the last day of work, which is alike in both."""
    pages, day, sizes = defaultdict(list), "/v1/digest?" + urlencode({"since": _moment(until - DAY - 60)}), set()
    for hub in hubs:
        planner, console = hub.session(PLANNER), Visitor(hub).sign_in()
        digest = hub.http("GET", day, token=planner.token).json
        sizes.add((len(digest["done"]), len(digest["goals"]), digest["cost_usd"]))
        pages["Digest"].append(_getting(hub, day))
        pages["Digest, not as an admin"].append(_getting(hub, day, token=planner.token))
        events = urlencode({"member": PLANNER, "action": "done", "order": "oldest", "limit": 1})
        oldest = hub.http("GET", f"/v1/audit?{events}").json["items"][0]["message"]
        for name, goal in (("The newest goal's page", digest["goals"][0]["id"]), ("The oldest goal's page", oldest)):
            path = f"/messages/{goal}"
            assert "Write chapter 5" in console.read(path)
            pages[name].append(_getting(hub, path, token="", headers=console.credentials()))
    assert len(sizes) == 1, sizes
    return pages


def _filters(_small, hub, until):
    week_ago = _moment(until - 7 * DAY)
    name, agent = agent_name(500), hub.session(agent_name(500)).token
    message = hub.owner.search("ticket500").items[-1].id
    searches = [({"q": text}, token) for text in (*_WORDS, message) for token in (None, agent)]
    searches += [(filters, None) for filters in ({"to": name}, {"state": "open"}, {"to": name, "state": "failed"})]
    searches += [({"q": text, "state": "failed"}, None) for text in ("weekly", "quarterly", "pro")]
    searches += [({"q": text, "state": state}, None) for text in ("ticket500", "weekly") for state in ("done", "open")]
    audits = [{"action": "done"}, {"action": "denied"}, {"member": "owner"}, {"member": name}, {"message": message}]
    audits += [{"session_kind": "main"}, {"member": "owner", "session_kind": "heartbeat"}, {"since": week_ago}]
    audits += [{"member": name, "action": "done", "until": week_ago}]
    audits = [({**filters, "order": order}, None) for filters in audits for order in ("oldest", "newest")]
    for what, path, cases in (
        ("Search", "/v1/messages", searches),
        (
            "Search for a prefix of 50,000 old words",
            "/v1/messages",
            [({"q": _LONG_AGO}, token) for token in (None, agent)],
        ),
        ("Search of 20,000 failures for a common word that none has", "/v1/messages", [(_APART, None)]),
        ("Audit filters", "/v1/audit", [*audits, ({}, agent)]),
        ("Finished tasks", "/v1/audit/tasks", [({"order": order}, None) for order in ("oldest", "newest")]),
    ):
        worst, query = max((_p95(hub, f"{path}?{urlencode(query)}", token), urlencode(query)) for query, token in cases)
        measured = f"p95 {worst:.0f} ms for the slowest of {len(cases)} queries (`{query}`)"
        yield Result(what, measured, "p95 under 100 ms", worst < 100)


def _whole_history(small, large):
    with tempfile.TemporaryDirectory() as scratch:
        for name, args in [
            ("`audit verify`", ["audit", "verify"]),
            ("`audit export`", ["audit", "export"]),
            ("`backup`", ["backup", Path(scratch, "backup")]),
        ]:
            (_, few), (seconds, many) = (_peak_memory(hub, args, Path(scratch, "backup")) for hub in (small, large))
            measured = f"{seconds:.0f} s; hub and command peak at {many:.0f} MB, against {few:.0f} MB at 10,000"
            yield Result(f"{name}, 1,000,000 messages, SQLite", measured, "flat memory", many < 1.5 * few)


def _moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _getting(hub, path, **options):
    def get():
        assert hub.http("GET", path, **options).status == 200, path

    return get


def _p95(hub, path, token):
    return percentile([timed(_getting(hub, path, token=token)) for _ in range(_ASKS)], 0.95) * 1000


def _peak_memory(hub, args, leftover):
    """Seconds, and the largest sum of the hub's and the command's memory, in MB."""
    server, peak, began = psutil.Process(hub.process.pid), 0, time.perf_counter()
    command = psutil.Popen([*POSTBELL, *args], env=hub.environment(), stdout=subprocess.DEVNULL)
    while command.poll() is None:
        peak = max(peak, server.memory_info().rss + command.memory_info().rss)
        time.sleep(0.05)
    assert command.returncode == 0
    leftover.unlink(missing_ok=True)
    return time.perf_counter() - began, peak / 1e6


if __name__ == "__main__":
    if unknown := {*sys.argv[1:]} - {*PARTS}:
        sys.exit(f"There is no part {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
    raise SystemExit(report(run(sys.argv[1:] or PARTS)))
