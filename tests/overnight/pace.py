"""How long a night without faults took, against the least that any scheduler would need."""

import subprocess
import tempfile
import time
from typing import NamedTuple

from tests.overnight.plan import POOLS
from tests.overnight.stage import RUN_TESTS, git

TARGET = 1.25


class Bounds(NamedTuple):
    critical_path: float
    workers: float
    checks: float


def seconds_taken(morning):
    finished = max(one.closed_at for id in morning.ids.values() for one in morning.messages[id].deliveries)
    return (finished - morning.messages[morning.goal].created_at).total_seconds()


def check_secs(repository):
    """The check's command alone, on the finished package: the best of five, each without bytecode."""
    with tempfile.TemporaryDirectory() as folder:
        git(folder, "clone", "--shared", repository, ".")
        times = []
        for _ in range(5):
            git(folder, "clean", "-fdx")
            began = time.monotonic()
            subprocess.run(RUN_TESTS, cwd=folder, capture_output=True, check=True)
            times.append(time.monotonic() - began)
    return min(times)


def bounds(morning, task_secs):
    check, ends = check_secs(morning.repository), {}
    for task in morning.tasks:
        ends[task.key] = max(map(ends.get, task.after), default=0) + task_secs + check
    loads = [sum(task.pool == pool for task in morning.tasks) / len(agents) for pool, agents in POOLS.items()]
    return Bounds(max(ends.values()), max(loads) * task_secs, check * len(morning.tasks))
