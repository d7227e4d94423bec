"""A goal's tree, with how each part stands and what it has cost."""

from collections import defaultdict
from typing import Any

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.views import names_in, when
from postbell.hub.mail import gates
from postbell.hub.mail.messages import readable_message
from postbell.store.tables.mail import GateRow, MessageRow
from postbell.wire.base import abridge
from postbell.wire.errors import Invalid
from postbell.wire.plans import Goal, Part

_MAX_TASKS = 5000
_REASON_CHARS = 300
_MOST_TELLING = ("failed", "cancelled", "claimed", "pending", "blocked", "done")


@reads(Capability.READ, name="show", names_message=True)
def show_goal(act: Act, message_id: str) -> Goal:
    return tree_of(act, readable_message(act, message_id))


def tree_of(act: Act, goal: MessageRow) -> Goal:
    """For a caller that may read the goal. A task without parts is a tree of one."""
    tasks = act.tx.rows(
        "WITH RECURSIVE tree(seq) AS (SELECT seq FROM messages WHERE seq = :seq UNION "
        "SELECT m.seq FROM tree CROSS JOIN gates g CROSS JOIN messages m "
        "WHERE g.seq = tree.seq AND g.kind = 'part' AND m.id = g.target) "
        f"SELECT m.seq, m.id, m.subject FROM (SELECT seq FROM tree LIMIT {_MAX_TASKS + 1}) t "
        "CROSS JOIN messages m WHERE m.seq = t.seq ORDER BY m.seq",
        seq=goal.seq,
    )
    by_id, seqs = {task.id: task for task in tasks}, [task.seq for task in tasks]
    own: dict[int, list[GateRow]] = defaultdict(list)
    for gate in act.tx.select(GateRow, "WHERE seq IN :seqs ORDER BY target", seqs=seqs):
        own[gate.seq].append(gate)
    deliveries: dict[int, list[Any]] = defaultdict(list)
    current = (
        "SELECT seq, recipient, sender, state, held_by, in_review, aside, reason, closed_at, updated_at "
        "FROM deliveries WHERE seq IN :seqs AND reassigned_to IS NULL ORDER BY recipient"
    )
    for row in act.tx.rows(current, seqs=seqs):
        deliveries[row.seq].append(row)
    by_task, by_agent = _costs(act, tasks, own)

    parts: list[Part] = []
    above = gates.goal_of(act, goal.id)
    ahead: list[tuple[Any, str | None, int, bool]] = [(by_id[goal.id], above.id if above else None, 0, False)]
    while ahead:
        task, parent, depth, waived = ahead.pop()
        if not (rows := deliveries[task.seq]):
            raise Invalid(f"{task.id} is a comment that went to nobody, so it has no parts.")
        telling = min(rows, key=lambda row: _MOST_TELLING.index(row.state))
        # Why a task waits quotes the step before it, which only its own parties may read.
        may_read = telling.closed_at or act.caller.admin or act.caller.member in (telling.sender, telling.recipient)
        parts.append(
            Part(
                id=task.id,
                subject=task.subject,
                part_of=parent,
                depth=depth,
                to=[row.recipient for row in rows],
                state=telling.state,
                held_by=names_in(telling.held_by),
                in_review=bool(telling.in_review),
                waived=waived,
                reason=abridge(telling.reason, _REASON_CHARS) if telling.reason and may_read else None,
                after=[gate.target for gate in own[task.seq] if gate.kind in ("after", "after_end")],
                updated_at=when(max(row.updated_at for row in rows)),
                cost_usd=by_task[task.id],
                set_aside=bool(telling.aside),
            )
        )
        below = [gate for gate in own[task.seq] if gate.kind == "part" and gate.target in by_id]
        below.sort(key=lambda gate: -by_id[gate.target].seq)
        ahead += [(by_id[gate.target], task.id, depth + 1, bool(gate.waived_by)) for gate in below]
    return Goal(parts[0], parts[1:], sum(by_agent.values()), by_agent, cut=len(tasks) > _MAX_TASKS)


def _costs(act: Act, tasks: list[Any], own: dict[int, list[GateRow]]) -> tuple[dict[str, float], dict[str, float]]:
    """By task and by agent. A review's cost is its task's."""
    payer = {gate.target: task.id for task in tasks for gate in own[task.seq] if gate.kind == "review"}
    payer |= {task.id: task.id for task in tasks}
    spent = act.tx.rows(
        "SELECT lead, agent, cost_usd FROM runs WHERE lead IN :ids AND cost_usd > 0 UNION ALL "
        "SELECT message, member, cost_usd FROM jobs WHERE message IN :ids AND cost_usd > 0",
        ids=[*payer],
    )
    by_task: dict[str, float] = defaultdict(float)
    by_agent: dict[str, float] = {}
    for message_id, agent, cost in spent:
        by_task[payer[message_id]] += cost
        by_agent[agent] = by_agent.get(agent, 0) + cost
    return by_task, by_agent
