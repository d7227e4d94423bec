"""One row for each finished task: who asked, who approved, who accepted, and what did the work."""

from typing import Any

from postbell.hub.audit import audit
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import sender_named
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.paging import page
from postbell.hub.core.views import view_of
from postbell.hub.gating import approvals
from postbell.store.tables.mail import GateRow
from postbell.wire.audit import FinishedQuery, FinishedTask
from postbell.wire.base import Page

# Approvals and reviews have an `about` gate. They are told of in the row of the task that they are about.
# The delivery is no join, or PostgreSQL would expect so few rows as to find them all and sort them.
_ROWS = (
    "SELECT e.seq, e.message_seq, e.detail, m.id, m.subject, m.sender AS asked_by, m.created_at AS asked_at, "
    "e.member AS done_by, e.at AS done_at, e.session, e.opened_by, r.id AS run, r.runtime, r.model "
    "FROM (SELECT * FROM audit_events {where}) e JOIN messages m ON m.seq = e.message_seq "
    "LEFT JOIN sessions s ON s.id = e.session LEFT JOIN runs r ON r.id = s.run "
    "WHERE m.kind = 'task' AND (:all OR :me IN (m.sender, e.recipient)) AND (SELECT 1 FROM deliveries d "
    "WHERE d.seq = m.seq AND d.recipient = e.recipient AND d.state || '' = 'done') IS NOT NULL "
    "AND NOT EXISTS (SELECT 1 FROM gates g WHERE g.seq = m.seq AND g.kind = 'about') "
    "AND NOT EXISTS (SELECT 1 FROM audit_events later WHERE later.message_seq = m.seq AND later.seq > e.seq "
    "AND later.action || '' = 'done' AND later.recipient = e.recipient) ORDER BY e.{order} LIMIT :limit"
)


@reads(Capability.AUDIT, name="audit_tasks")
def list_finished(act: Act, query: FinishedQuery) -> Page[FinishedTask]:
    """A task that was reopened has a row only once it is done again, for that last `done`."""
    where = audit.bounds(act, query).equal(action="done", member=sender_named(act, query.member))
    rows = act.tx.rows(
        _ROWS.format(where=where, order="seq DESC" if query.order == "newest" else "seq"),
        all=act.caller.audits,
        me=act.caller.member,
        limit=query.limit + 1,
        **where.params,
    )
    behind: dict[int, list[GateRow]] = {row.message_seq: [] for row in rows}
    for gate in act.tx.select(GateRow, "WHERE seq IN :seqs ORDER BY target", seqs=[*behind]) if rows else ():
        behind[gate.seq].append(gate)
    return page(rows, query.limit, lambda row: _view(act, row, behind[row.message_seq]), lambda row: str(row.seq))


def _view(act: Act, row: Any, gates: list[GateRow]) -> FinishedTask:
    own = [gate for gate in gates if gate.recipient in ("", row.done_by)]
    asked = approvals.requests(act, [gate.target for gate in own if gate.kind in ("approve", "on")])
    waived = {gate.target: gate.waived_by for gate in own if gate.waived_by}
    granted = [request for request in asked if request.state == "done" and request.id not in waived]
    accepted = audit.detail_of(row).get("accepted_by") or []
    return view_of(
        FinishedTask,
        row,
        approved_by=[request.recipient for request in granted],
        accepted_by=[acceptor["member"] for acceptor in accepted],
        waived_by=[*dict.fromkeys(waived.values())],
        through="run" if row.run else "session",
        evidence=[*(request.id for request in granted), *(acceptor["review"] for acceptor in accepted)],
    )
