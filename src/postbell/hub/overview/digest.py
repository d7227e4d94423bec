"""The digest. An admin's covers the whole team, and anyone else's the tasks that they sent or received."""

from collections import defaultdict
from typing import Any

from msgspec import structs

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.views import view_of, when
from postbell.hub.overview import holdups, needs
from postbell.hub.states import breakers
from postbell.wire.base import DAY
from postbell.wire.digest import Digest, DigestQuery, Ended, GoalProgress, Need

_LONGEST_SECS = 31 * DAY
_MAX_ENDED = 1000
_MAX_NEEDS = 100
_MAX_GOALS = 100
_MAX_PAID_FOR = 5000
_MAX_NESTING = 20
_LANDED = (
    "SELECT max(r.landing) FROM gates g CROSS JOIN messages review CROSS JOIN reviews r CROSS JOIN deliveries verdict "
    "WHERE g.seq = d.seq AND g.kind = 'review' AND review.id = g.target AND r.seq = review.seq "
    "AND r.change = d.change AND verdict.seq = r.seq AND verdict.verdict = 'accept'"
)
_MINE = "(m.sender = :me OR EXISTS (SELECT 1 FROM deliveries p WHERE p.seq = m.seq AND p.recipient = :me))"


@reads(Capability.OVERSEE)
def digest(act: Act, query: DigestQuery) -> Digest:
    found, (waiting, more) = of_work.run(act, query), _needs(act)
    return structs.replace(found, needs=waiting, cut=found.cut or more)


@reads(Capability.OVERSEE, name="digest")
def of_work(act: Act, query: DigestQuery) -> Digest:
    """Without `needs`, which Home shows in more detail."""
    since = max(query.since.timestamp() if query.since else act.now - DAY, act.now - _LONGEST_SECS)
    done, failed, spent = _ended(act, "done", since), _ended(act, "failed", since), _spent(act, since)
    held, more_held = holdups.trace(act)
    by_task: dict[str, float] = {task.id: 0 for task in (*done, *failed)}
    by_task |= {task: 0 for holdup in held for task in holdup.holds}
    by_agent: dict[str, float] = defaultdict(float)
    for row in spent:
        by_task[row.task] = by_task.get(row.task, 0) + row.cost
        by_agent[row.agent] += row.cost
    if act.caller.admin:
        by_agent = breakers.costs(act, since)
    goals = _goals(act, by_task)
    cut = max(len(done), len(failed)) > _MAX_ENDED or len(spent) > _MAX_PAID_FOR or len(goals) > _MAX_GOALS
    return Digest(
        since=when(since),
        until=when(act.now),
        done=done[:_MAX_ENDED],
        failed=failed[:_MAX_ENDED],
        held=held,
        needs=[],
        goals=goals[:_MAX_GOALS],
        cost_usd=sum(by_agent.values()),
        cost_by_agent={name: cost for name, cost in sorted(by_agent.items(), key=lambda each: -each[1]) if cost},
        cut=cut or more_held,
    )


def _ended(act: Act, state: str, since: float) -> list[Ended]:
    """Newest first. A review that was given is part of its task, and no work of its own."""
    # The concatenation keeps SQLite off the index of states.
    where = needs.my_mail(act).add("d.closed_at >= :since AND d.kind = 'task' AND d.verdict IS NULL", since=since)
    where.add("d.state || '' = :state", state=state)
    rows = act.tx.rows(
        "SELECT d.message AS id, d.recipient AS member, d.closed_at AS at, d.summary, d.reason, "
        f"CASE WHEN d.state = 'done' AND d.change IS NOT NULL THEN ({_LANDED}) END AS landed, "
        "(SELECT subject FROM messages m WHERE m.seq = d.seq) AS subject "
        f"FROM deliveries d {where} ORDER BY d.closed_at DESC LIMIT {_MAX_ENDED + 1}",
        **where.params,
    )
    return [view_of(Ended, row, text=needs.gist(row.summary if state == "done" else row.reason)) for row in rows]


def _spent(act: Act, since: float) -> list[Any]:
    """By task and agent, dearest first. What was spent on no task has an empty one."""
    mine = f"WHERE agent = :me OR EXISTS (SELECT 1 FROM messages m WHERE m.id = spent.task AND {_MINE})"
    return act.tx.rows(
        "SELECT task, agent, sum(cost_usd) AS cost FROM ("
        "SELECT coalesce(lead, '') AS task, agent, cost_usd FROM runs WHERE started_at >= :since AND cost_usd > 0 "
        "UNION ALL SELECT coalesce(message, ''), member, cost_usd FROM jobs WHERE started_at >= :since AND cost_usd > 0"
        f") AS spent {'' if act.caller.admin else mine} GROUP BY task, agent "
        f"ORDER BY cost DESC LIMIT {_MAX_PAID_FOR + 1}",
        since=since,
        me=act.caller.member,
    )


def _goals(act: Act, by_task: dict[str, float]) -> list[GoalProgress]:
    """The outermost goals of these tasks that the caller may read, newest first. A review's cost is its task's."""
    readable = "" if act.caller.admin else f"AND {_MINE}"
    costs: dict[str, float] = defaultdict(float)
    for _ in range(_MAX_NESTING):
        if not by_task:
            break
        above = "SELECT g.target, m.id FROM gates g CROSS JOIN messages m WHERE g.target IN :ids AND m.seq = g.seq"
        kinds = f"AND g.kind IN ('part', 'review') {readable}"
        parents = dict(act.tx.rows(f"{above} {kinds}", ids=[*by_task], me=act.caller.member))
        rising: dict[str, float] = defaultdict(float)
        for task, cost in by_task.items():
            (rising if task in parents else costs)[parents.get(task, task)] += cost
        by_task = rising
    rows = act.tx.rows(
        "SELECT m.id, m.subject, count(*) AS parts, "
        "count(CASE WHEN g.outcome = 'met' OR g.waived_by IS NOT NULL THEN 1 END) AS finished "
        f"FROM messages m CROSS JOIN gates g WHERE m.id IN :ids AND g.seq = m.seq AND g.kind = 'part' {readable} "
        f"GROUP BY m.seq, m.id, m.subject ORDER BY m.seq DESC LIMIT {_MAX_GOALS + 1}",
        ids=[*costs] or [""],
        me=act.caller.member,
    )
    return [view_of(GoalProgress, row, cost_usd=costs[row.id]) for row in rows]


def _needs(act: Act) -> tuple[list[Need], bool]:
    """Failures and what they hold are left out, since the digest has lists of those."""
    found = needs.attention.run(act, _MAX_NEEDS)
    waiting = [Need(fault.id, fault.kind, fault.text, fault.remedy) for fault in found.faults]
    waiting += [
        Need(each.message, each.why, each.subject, each.text) for each in found.concerns if each.why != "failed"
    ]
    if act.caller.admin:
        paused = act.tx.rows("SELECT name, breaker_reason FROM agents WHERE breaker = 'paused' ORDER BY name")
        waiting += [Need(name, "paused", "It is not being woken", reason or "") for name, reason in paused]
    return waiting, len(waiting) >= _MAX_NEEDS
