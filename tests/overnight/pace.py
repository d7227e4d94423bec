"""How long a night without faults took, against the least that any scheduler would need."""

from typing import NamedTuple

from tests.overnight.plan import CHECKER, POOLS

TARGET = 1.25


class Bounds(NamedTuple):
    critical_path: float
    workers: float
    checks: float


def seconds_taken(morning):
    finished = max(one.closed_at for id in morning.ids.values() for one in morning.messages[id].deliveries)
    return (finished - morning.messages[morning.goal].created_at).total_seconds()


def bounds(morning, task_secs):
    """A check counts for as long as it holds the checker's one seat: merging, testing and pushing."""
    checks = dict.fromkeys(morning.ids.values(), 0)
    for run in morning.runs:
        if run.agent == CHECKER and run.lead:
            checks[morning.messages[run.lead].review_of] += (run.ended_at - run.started_at).total_seconds()
    ends = {}
    for task in morning.tasks:
        ends[task.key] = max(map(ends.get, task.after), default=0) + task_secs + checks[morning.ids[task.key]]
    loads = [sum(task.pool == pool for task in morning.tasks) / len(agents) for pool, agents in POOLS.items()]
    return Bounds(max(ends.values()), max(loads) * task_secs, sum(checks.values()))
