"""One short read that restores a member's work: what it holds, what waits, and what it is owed."""

from typing import Any

from postbell.hub.capabilities import Capability
from postbell.hub.members import self_unless_admin
from postbell.hub.operation import Act, reads
from postbell.hub.views import names_in, when
from postbell.store.tables.jobs import JobRow
from postbell.wire.base import clip
from postbell.wire.mail import PRIORITIES
from postbell.wire.resume import RESUME_ITEMS, Resume, RunningJob, Totals, Work

_MAX_TEXT_CHARS = 300
_MINE = "d.recipient = :member AND d.closed_at IS NULL AND d.starts_at <= :now"
_DELEGATED = "d.sender = :member AND d.closed_at IS NULL AND d.kind = 'task' AND d.recipient <> :member"


@reads(Capability.READ)
def resume(act: Act, member: str | None = None) -> Resume:
    return resume_of(act, self_unless_admin(act, member))


def resume_of(act: Act, member: str) -> Resume:
    params = {"member": member, "now": act.now}
    counts = dict(act.tx.rows(f"SELECT d.state, count(*) FROM deliveries d WHERE {_MINE} GROUP BY d.state", **params))
    delegated = act.tx.value(f"SELECT count(*) FROM deliveries d WHERE {_DELEGATED}", member=member)
    jobs = act.tx.select(JobRow, "WHERE member = :member AND lease_until IS NOT NULL", member=member)

    def listed(count: int, condition: str, order: str) -> list[Work]:
        if not count:
            return []
        rows = act.tx.rows(
            "SELECT d.*, m.subject, m.origin, m.expect FROM "
            f"(SELECT * FROM deliveries d WHERE {condition} ORDER BY {order} LIMIT {RESUME_ITEMS}) d "
            f"JOIN messages m ON m.seq = d.seq ORDER BY {order}",
            **params,
        )
        return [_work(row) for row in rows]

    def mine(state: str, order: str = "d.rank, d.seq") -> list[Work]:
        return listed(counts.get(state, 0), f"{_MINE} AND d.state || '' = '{state}'", order)

    return Resume(
        member=member,
        claimed=mine("claimed", "d.updated_at DESC"),
        pending=mine("pending", "d.progress IS NULL, d.rank, d.seq"),
        blocked=mine("blocked"),
        delegated=listed(delegated, _DELEGATED, "d.seq DESC"),
        jobs=[
            RunningJob(job.id, job.summary, job.message, when(job.started_at))
            for job in sorted(jobs, key=lambda job: job.started_at)[:RESUME_ITEMS]
        ],
        totals=Totals(
            counts.get("claimed", 0), counts.get("pending", 0), counts.get("blocked", 0), delegated, len(jobs)
        ),
    )


def _work(row: Any) -> Work:
    return Work(
        id=row.message,
        sender=row.sender,
        to=row.recipient,
        subject=row.subject,
        kind=row.kind,
        priority=PRIORITIES[row.rank],
        state=row.state,
        due=when(row.due),
        origin=row.origin,
        progress=row.progress and clip(row.progress, _MAX_TEXT_CHARS),
        reason=row.reason and clip(row.reason, _MAX_TEXT_CHARS),
        waiting_on=names_in(row.waiting_on),
        expect=names_in(row.expect),
    )
