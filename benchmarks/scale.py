"""A million messages beside ten thousand, with 1,000 agents, on SQLite.

Filling takes five to ten minutes and 1.5 GB. Set BENCH_STORES to a folder to keep the stores between runs.
"""

import os
import random
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import psutil

from benchmarks.fill import agent_name, fill
from benchmarks.measure import Result, percentile, report, timed
from postbell.wire.mail import InboxQuery
from tests.harness import POSTBELL, HubProcess

AGENTS = 1000
SMALL, LARGE = 10_000, 1_000_000


def run():
    with tempfile.TemporaryDirectory() as scratch:
        stores = Path(os.environ.get("BENCH_STORES", scratch))
        for size in (SMALL, LARGE):
            if not (stores / str(size)).exists():
                fill(stores / str(size), size, AGENTS)
        with (
            HubProcess(stores / str(SMALL), rate_limit=0, escalate_after_secs=1e7) as small,
            HubProcess(stores / str(LARGE), rate_limit=0, escalate_after_secs=1e7) as large,
        ):
            yield from _everyday(small, large)
            yield from _filters(large)
            for name, args in [
                ("`audit verify`", ["audit", "verify"]),
                ("`audit export`", ["audit", "export"]),
                ("`backup`", ["backup", Path(scratch, "backup")]),
            ]:
                (_, few), (seconds, many) = (_peak_memory(hub, args, Path(scratch, "backup")) for hub in (small, large))
                measured = f"{seconds:.0f} s; hub and command peak at {many:.0f} MB, against {few:.0f} MB at 10,000"
                yield Result(f"{name}, 1,000,000 messages", measured, "flat memory", many < 1.5 * few)


def _everyday(small, large):
    chance = random.Random(7)
    times = {(verb, hub): [] for verb in ("Send", "Inbox page", "`done`") for hub in (small, large)}
    for number in chance.sample(range(AGENTS), 300):
        for hub in (small, large):
            with hub.session(name := agent_name(number)) as agent:
                agent.whoami()
                began = time.perf_counter()
                task = hub.owner.send(name, "Check the backup", "Part of the weekly routine.").id
                times["Send", hub].append(time.perf_counter() - began)
                times["Inbox page", hub].append(timed(lambda: agent.inbox(InboxQuery(limit=20))))
                times["`done`", hub].append(timed(lambda task=task: agent.done(task, "Checked")))
    for verb in ("Send", "Inbox page", "`done`"):
        few, many = (statistics.median(times[verb, hub]) for hub in (small, large))
        measured = f"{many * 1000:.1f} ms, {many / few:.2f} × its time at 10,000"
        yield Result(f"{verb}, 1,000,000 messages", measured, "within 1.5 ×", many / few <= 1.5)


def _filters(hub):
    week_ago = (datetime.now(UTC) - timedelta(days=7)).isoformat()
    name, agent = agent_name(500), hub.session(agent_name(500)).token
    message = hub.owner.search("ticket500").items[0].id
    words = ("weekly", "quarterly", "ticket123456", "renew certificate", "cert", "tick", "123", "absent")
    searches = [({"q": text}, token) for text in words for token in (None, agent)]
    searches += [(filters, None) for filters in ({"to": name}, {"state": "open"}, {"q": "weekly", "state": "failed"})]
    audits = [{"action": "done"}, {"action": "denied"}, {"member": "owner"}, {"member": name}, {"message": message}]
    audits += [{"session_kind": "main"}, {"member": "owner", "session_kind": "heartbeat"}, {"since": week_ago}]
    audits += [{"member": name, "action": "done", "until": week_ago}]
    audits = [({**filters, "order": order}, None) for filters in audits for order in ("oldest", "newest")]
    for what, path, cases in (
        ("Search", "/v1/messages", searches),
        ("Audit filters", "/v1/audit", [*audits, ({}, agent)]),
    ):
        worst = max(_p95(hub, f"{path}?{urlencode(query)}", token) for query, token in cases)
        measured = f"p95 {worst:.0f} ms for the slowest of {len(cases)} queries"
        yield Result(f"{what}, 1,000,000 messages", measured, "p95 under 100 ms", worst < 100)


def _p95(hub, path, token):
    def ask():
        assert hub.http("GET", path, token=token).status == 200

    return percentile([timed(ask) for _ in range(21)], 0.95) * 1000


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
    raise SystemExit(report(run()))
