"""One short read that restores a member's work: what it holds, what waits, and what it is owed."""

from typing import Any

from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.members import self_unless_admin
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.views import view_of
from postbell.hub.gating import approvals
from postbell.hub.mail import attempts, gates, inputs
from postbell.hub.mail.inbox import message_view
from postbell.hub.waking import leads
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import DeliveryRow, GateRow, MessageRow
from postbell.store.tables.reviews import ReviewRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import clip
from postbell.wire.mail import PRIORITIES
from postbell.wire.resume import RESUME_ITEMS, SIMPLE_CHARS, Lead, Resume, RunningJob, Totals, Work

_MAX_TEXT_CHARS = 300
_MAX_NOTES = 20
_MAX_INPUTS = 10
_INPUT_CHARS = 3000
_MINE = "d.recipient = :member AND d.closed_at IS NULL AND d.starts_at <= :now"
_DELEGATED = "d.sender = :member AND d.closed_at IS NULL AND d.kind = 'task' AND d.recipient <> :member"


@reads(Capability.READ)
def resume(act: Act, member: str | None = None) -> Resume:
    return resume_of(act, self_unless_admin(act, member))


@reads(Capability.READ, name="resume")
def next_lead(act: Act, member: str | None = None) -> Lead:
    agent = act.tx.get(AgentRow, name := self_unless_admin(act, member))
    ready = "WHERE recipient = :name AND ring_at IS NOT NULL AND starts_at <= :now"
    pending = act.tx.select(DeliveryRow, ready, name=name, now=act.now)
    due = [delivery for delivery in pending if (delivery.ring_at or 0) <= act.now]
    if agent is None or (lead := leads.choose(agent, due or pending)) is None:
        return Lead()
    return Lead(message_view(act.by(Caller(name)), act.tx.need(MessageRow, lead.seq)), work_of(act, lead))


def resume_of(act: Act, member: str) -> Resume:
    params = {"member": member, "now": act.now}
    counts = dict(act.tx.rows(f"SELECT d.state, count(*) FROM deliveries d WHERE {_MINE} GROUP BY d.state", **params))
    delegated = act.tx.value(f"SELECT count(*) FROM deliveries d WHERE {_DELEGATED}", member=member)
    jobs = act.tx.select(JobRow, "WHERE member = :member AND lease_until IS NOT NULL", member=member)

    def listed(count: int, condition: str, order: str) -> list[Any]:
        if not count:
            return []
        return act.tx.rows(
            "SELECT d.*, m.subject, m.origin, m.expect, m.once FROM "
            f"(SELECT * FROM deliveries d WHERE {condition} ORDER BY {order} LIMIT {RESUME_ITEMS}) d "
            f"JOIN messages m ON m.seq = d.seq ORDER BY {order}",
            **params,
        )

    def mine(state: str, order: str = "d.rank, d.seq") -> list[Work]:
        rows = listed(counts.get(state, 0), f"{_MINE} AND d.state || '' = '{state}'", order)
        own = (
            act.tx.select(GateRow, "WHERE seq IN :seqs ORDER BY target", seqs=[row.seq for row in rows]) if rows else []
        )
        return [_own_work(act, row, [gate for gate in own if gate.seq == row.seq]) for row in rows]

    return Resume(
        member=member,
        claimed=mine("claimed", "d.updated_at DESC"),
        pending=mine("pending", "d.progress IS NULL, d.rank, d.seq"),
        blocked=mine("blocked"),
        delegated=[_work(row) for row in listed(delegated, _DELEGATED, "d.seq DESC")],
        jobs=[view_of(RunningJob, job) for job in sorted(jobs, key=lambda job: job.started_at)[:RESUME_ITEMS]],
        totals=Totals(
            counts.get("claimed", 0), counts.get("pending", 0), counts.get("blocked", 0), delegated, len(jobs)
        ),
    )


def work_of(act: Act, delivery: DeliveryRow) -> Work:
    """For a run's lead, whose next step is not cut as short as in a list."""
    mine = "SELECT d.*, m.subject, m.origin, m.expect, m.once FROM deliveries d JOIN messages m ON m.seq = d.seq "
    row = act.tx.rows(f"{mine}WHERE d.seq = :seq AND d.recipient = :to", seq=delivery.seq, to=delivery.recipient)[0]
    work = _own_work(act, row, gates.of_task(act, delivery.seq))
    work.progress, work.reason = delivery.progress, delivery.reason
    work.simple = _is_simple(act, delivery, work)
    return work


@reads(Capability.READ, name="resume")
def only_answers(act: Act) -> bool:
    """Whether the caller is a small model's run with a simple lead, which it needs only to answer or give up."""
    lead = leads.has_small_model(act) and leads.of_run(act, act.tx.need(RunRow, act.caller.run))
    return bool(lead and work_of(act, lead).simple)


def _is_simple(act: Act, delivery: DeliveryRow, work: Work) -> bool:
    """No file to read or write, no verdict to give, no parts to look after, and no reply to take into account."""
    if work.expect or work.refusal or any(result.attachments for gate in work.inputs for result in gate.results):
        return False
    plain = (
        "SELECT 1 FROM messages m WHERE m.seq = :seq AND m.attachments = '[]' AND length(m.body) <= :chars "
        "AND NOT EXISTS (SELECT 1 FROM messages r CROSS JOIN deliveries d WHERE r.thread = m.thread "
        "AND r.reply_to IS NOT NULL AND d.seq = r.seq AND d.recipient = :me AND d.kind = 'note' "
        "AND d.closed_at IS NULL)"
    )
    is_plain = act.tx.value(plain, seq=delivery.seq, chars=SIMPLE_CHARS, me=delivery.recipient)
    return bool(is_plain) and not (act.tx.get(ReviewRow, delivery.seq) or gates.has_parts(act, delivery.seq))


def _work(row: Any) -> Work:
    return view_of(
        Work,
        row,
        id=row.message,
        to=row.recipient,
        priority=PRIORITIES[row.rank],
        progress=row.progress and clip(row.progress, _MAX_TEXT_CHARS),
        reason=row.reason and clip(row.reason, _MAX_TEXT_CHARS),
        held=row.held_by != "[]",
    )


def _own_work(act: Act, row: Any, own: list[GateRow]) -> Work:
    """With what its earlier attempts left behind, and the results that it starts from."""
    work = _work(row)
    # A task that was reassigned is at its new holder's first attempt, and has a reason.
    if row.progress or row.attempt > 1 or row.reason:
        earlier = attempts.of_task(act, row.seq, row.recipient)
        notes = [note for attempt in earlier for note in attempt.progress][:-1]
        work.earlier_progress = [clip(note, _MAX_TEXT_CHARS) for note in notes[-_MAX_NOTES:]]
        sent_back = next((attempt.sent_back for attempt in reversed(earlier) if attempt.sent_back_by), None)
        work.sent_back = sent_back and clip(sent_back, _INPUT_CHARS)
    if row.state != "blocked":
        mine = [gate for gate in own if gate.recipient in (gates.EVERY_RECIPIENT, row.recipient)]
        ended = [gate for gate in mine if gate.shared and gate.outcome != "open" and not gate.waived_by]
        ended = [gate for gate in ended if gate.kind != "review"]
        work.inputs = inputs.views(act, ended[:_MAX_INPUTS], _INPUT_CHARS)
        if request := approvals.withheld(act, own, row.recipient):
            work.refusal = (said := approvals.refusal(request)) and clip(said, _INPUT_CHARS)
    return work
