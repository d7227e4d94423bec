"""Held work, gathered under what holds it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from postbell.hub.core.ids import JOB_PREFIX
from postbell.hub.core.operation import Act
from postbell.hub.core.paging import Where
from postbell.hub.core.views import when
from postbell.hub.gating import holds
from postbell.hub.mail import gates
from postbell.hub.mail.messages import deliveries_of, find_message, hold_of, may_view


@dataclass(frozen=True)
class Hold:
    """`cause` failed or was cancelled, and `tasks` are the subjects of all that it holds, by id.

    `first` waits for it directly, with `recipient`. `subject` is the cause's, if the caller may read it, and
    `lost_by` is whose part of it the caller may reopen or reassign. `notes` told the caller of this, and are unread.
    """

    cause: str
    subject: str | None
    ending: str
    lost_by: str | None
    tasks: dict[str, str]
    first: str
    recipient: str
    since: datetime
    notes: list[str]
    failure_note: str | None = None
    overdue: bool = False


def oldest(act: Act, limit: int) -> list[Hold]:
    """Of the tasks that the caller sent, or of all for an admin: nobody else has a way out."""
    where = Where("d.state = 'blocked' AND d.held_by <> '[]' AND g.outcome = 'broken' AND g.kind <> 'on'", gates.SHUT)
    if not act.caller.admin:
        where.add("d.sender || '' = :me")
    causes = act.tx.rows(
        "SELECT g.target, min(d.seq) AS seq, min(d.updated_at) AS since "
        f"FROM deliveries d CROSS JOIN gates g {where} GROUP BY g.target ORDER BY since, g.target LIMIT {limit}",
        me=act.caller.member,
    )
    return [_hold(act, cause) for cause in causes]


def _hold(act: Act, cause: Any) -> Hold:
    me, admin = act.caller.member, act.caller.admin
    tasks = [task for sent in holds.behind(act, cause.target).values() for task in sent if admin or task.sender == me]
    first = next(row for row in deliveries_of(act, cause.seq) if cause.target in row.held_by)
    subject = lost_by = None
    if not cause.target.startswith(JOB_PREFIX) and may_view(act, message := find_message(act, cause.target)):
        subject = message.subject
        if admin or message.sender == me:
            current = [row for row in deliveries_of(act, message.seq) if not row.reassigned_to]
            lost_by = next((row.recipient for row in current if row.state in ("failed", "cancelled")), None)
    unread = "SELECT message FROM deliveries WHERE about = :hold AND closed_at IS NULL AND recipient || '' = :me"
    return Hold(
        cause=cause.target,
        subject=subject,
        ending=gates.ending(act, cause.target, shared=subject is not None),
        lost_by=lost_by,
        tasks={task.id: task.subject for task in tasks},
        first=first.message,
        recipient=first.recipient,
        since=when(cause.since),
        notes=act.tx.column(unread, hold=hold_of(cause.target), me=me),
    )
