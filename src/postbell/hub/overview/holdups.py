"""Waiting work, traced back to the things that will not move by themselves."""

from collections import defaultdict
from typing import Any

from postbell.hub.core.ids import JOB_PREFIX
from postbell.hub.core.operation import Act
from postbell.hub.core.views import names_in
from postbell.hub.mail import gates
from postbell.hub.mail.messages import find_message, may_view
from postbell.hub.overview.needs import gist, my_mail
from postbell.hub.states.deadlines import PERSON_TOLD
from postbell.wire.digest import Holdup, Stoppage

_MAX_WAITING = 2000
_MAX_CAUSES = 100


def trace(act: Act) -> tuple[list[Holdup], bool]:
    """Those that hold most come first. Also returns whether some were left out."""
    where = my_mail(act).add("d.state = 'blocked' AND d.kind = 'task' AND d.waiting_on <> '[]'")
    waiting = act.tx.rows(
        "SELECT d.message, d.waiting_on, d.held_by, (SELECT subject FROM messages m WHERE m.seq = d.seq) AS subject "
        f"FROM deliveries d {where} ORDER BY d.seq DESC LIMIT {_MAX_WAITING + 1}",
        **where.params,
    )
    waiters: dict[str, list[str]] = defaultdict(list)
    for row in waiting:
        for target in names_in(row.waiting_on):
            waiters[target].append(row.message)
    causes = _causes(act, [*waiters], {target for row in waiting for target in names_in(row.held_by)})
    subjects = {row.message: row.subject for row in reversed(waiting)}
    for cause in causes[:_MAX_CAUSES]:
        behind, ahead = set[str](), [cause.id]
        while ahead:
            fresh = {*waiters.get(ahead.pop(), ())} - behind
            behind |= fresh
            ahead += fresh
        cause.holds = {task: subject for task, subject in subjects.items() if task in behind}
    found = sorted(causes[:_MAX_CAUSES], key=lambda cause: -len(cause.holds))
    return found, len(waiting) > _MAX_WAITING or len(causes) > _MAX_CAUSES


def _causes(act: Act, targets: list[str], holding: set[str]) -> list[Holdup]:
    causes = {
        job: Holdup(job, "failed", None, None, f"It waits for {gates.ending(act, job, shared=False)}", {})
        for job in sorted(holding)
        if job.startswith(JOB_PREFIX)
    }
    rows = act.tx.rows(
        "SELECT m.id, m.subject, d.sender, d.recipient, d.state, d.reason, d.aside, d.waiting_on, d.escalation, "
        "d.closed_at, d.closed_by, (SELECT kind FROM members WHERE name = d.recipient) AS holder, "
        "(SELECT held FROM reviews r WHERE r.seq = m.seq) AS check_held FROM messages m CROSS JOIN deliveries d "
        "WHERE m.id IN :ids AND d.seq = m.seq AND d.reassigned_to IS NULL AND d.state || '' <> 'done' "
        "ORDER BY d.closed_at IS NULL, m.seq DESC",
        ids=targets or [""],
    )
    for row in rows:
        if row.id in causes or (why := _why(row)) is None or (row.closed_at and row.id not in holding):
            continue
        is_party = act.caller.admin or act.caller.member in (row.sender, row.recipient)
        if is_party or (row.closed_at and may_view(act, find_message(act, row.id))):
            reason = None if why == "person" else gist(row.reason) or None
            causes[row.id] = Holdup(row.id, why, row.subject, row.recipient, reason, {})
        elif row.id in holding:
            causes[row.id] = Holdup(row.id, row.state if row.closed_at else why, None, None, None, {})
    return [*causes.values()]


def _why(row: Any) -> Stoppage | None:
    """None for what is moving, or only waits for something else."""
    if row.state == "cancelled":
        return "cancelled"
    if row.state == "failed":
        return "refused" if row.holder == "human" and row.closed_by == row.recipient else "failed"
    if row.aside:
        return "check" if row.check_held else "set_aside"
    if row.state == "blocked":
        return "question" if row.waiting_on == "[]" else None
    return "person" if row.holder == "human" else "late" if row.escalation >= PERSON_TOLD else None
