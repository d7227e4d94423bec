"""A task's gates as its parties see them, each with the result of what it waited for."""

from collections.abc import Sequence
from typing import Any

from postbell.hub.core.ids import JOB_PREFIX
from postbell.hub.core.operation import Act
from postbell.hub.core.views import as_literal, attachments_in, commit_in, view_of
from postbell.hub.mail import gates
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import GateRow
from postbell.wire.base import clip
from postbell.wire.mail import Gate, Result

_MAX_RESULTS = 300
_MIN_TEXT_CHARS = 200
_JOB_STATES = {"running": "claimed", "completed": "done", "cancelled": "cancelled"}


def views(act: Act, rows: Sequence[GateRow], room: int) -> list[Gate]:
    """The results share `room` characters of text. Showing a target itself gives the whole of it."""
    rows = [gate for gate in rows if gate.active or gate.kind != "commit"]  # It has no result to be kept for.
    shared = [gate.target for gate in rows if gate.shared]
    results = _results(act, shared) if shared else []
    chars = max(_MIN_TEXT_CHARS, room // max(1, len(results)))
    found = {}
    for row in rows:
        target = None if row.target.startswith(gates.UNASKED) else row.target
        found[row.target] = view_of(Gate, row, id=target, state="waived" if row.waived_by else row.outcome)
        if row.shared and row.target.startswith(JOB_PREFIX):
            job, gate = act.tx.need(JobRow, row.target), found[row.target]
            gate.subject = job.summary
            gate.results = [
                Result(job.member, as_literal(_JOB_STATES.get(job.status, "failed")), job.summary_text, job.note)
            ]
    for row in results:
        summary, reason = (text and clip(text, chars) for text in (row.summary, row.closed_at and row.reason))
        found[row.id].subject = row.subject
        delivered = attachments_in(row.attachments), commit_in(row.change)
        found[row.id].results.append(Result(row.recipient, row.state, summary, reason, *delivered))
    return [*found.values()]


def _results(act: Act, ids: list[str]) -> list[Any]:
    return act.tx.rows(
        "SELECT m.id, m.subject, d.recipient, d.state, d.summary, d.reason, d.attachments, d.change, d.closed_at "
        "FROM messages m CROSS JOIN deliveries d WHERE m.id IN :ids AND d.seq = m.seq AND d.reassigned_to IS NULL "
        f"LIMIT {_MAX_RESULTS}",
        ids=ids,
    )
