"""A heartbeat's one way to speak: the hub turns each finding into one note, and into another when it is news again."""

from postbell.hub.alerts import alerts
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, writes
from postbell.hub.mail.messages import cause_of
from postbell.hub.states import transitions
from postbell.hub.states.deadlines import PERSON_TOLD
from postbell.hub.states.new_mail import store_message
from postbell.hub.waking import seats
from postbell.store.tables.mail import DeliveryRow, MessageRow, ReportRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import DAY, clip
from postbell.wire.errors import Conflict, Invalid
from postbell.wire.mail import PRIORITIES, Report, Reported, Send
from postbell.wire.runs import TICK_FAILED

_NEW_AGAIN_SECS = 7 * DAY
_TO_TAKE_URGENT_SECS = 120
_MAX_OPEN = 100


@writes(Capability.REPORT)
def report(act: Act, request: Report) -> Reported:
    member, key, text = act.caller.member, request.key.strip(), request.text.strip()
    if not key or not text:
        raise Invalid("A report needs a `key` that names the finding, and `text` that says what was seen.")
    reported = file(act, member, Report(key, text, request.urgent))
    unhandled = "SELECT count(*) FROM deliveries JOIN reports USING (seq) WHERE recipient = :me AND closed_at IS NULL"
    # A heap of small findings must not shut out an urgent one.
    if reported.count == 1 and act.tx.value(unhandled, me=member) > _MAX_OPEN * (1 + request.urgent):
        raise Conflict(
            f"{member} already has {_MAX_OPEN} findings that nobody has handled. Reuse a key for the same finding.",
            "too_many_reports",
        )
    return reported


def file(act: Act, member: str, finding: Report, evidence: str = "") -> Reported:
    """`evidence` goes into a new note, but never makes a finding news."""
    newest = "WHERE member = :member AND key = :key ORDER BY seq DESC"
    if known := act.tx.first(ReportRow, newest, member=member, key=finding.key):
        delivery = act.tx.need(DeliveryRow, known.seq, member)
        differs = _gist(finding.key, finding.text) != _gist(known.key, known.text) or known.rearmed_at is not None
        if finding.urgent and PRIORITIES[delivery.rank] != "urgent":
            if delivery.state == "pending":
                transitions.withdraw(act, delivery, "The finding has become urgent, and has a new note.")
        elif delivery.closed_at is None or not (differs or act.now - known.last_at > _NEW_AGAIN_SECS):
            # A main session that was rung may have read the note already, and would close it without seeing this.
            unseen = differs and (delivery.rung_at or delivery.claimed_at)
            changes = {"last_at": act.now, "text": finding.text, "rearmed_at": act.now if unseen else None}
            act.tx.update(known, count=known.count + 1, **changes)
            return Reported(known.message, known.count + 1)
    return Reported(_new_note(act, act.tx.need(MemberRow, member), finding, evidence).id, 1)


def rearm(act: Act, member: str, since: float) -> None:
    """A whole tick, which began at `since`, has looked. What it did not report has ended, and is news if it returns."""
    act.tx.execute(
        "UPDATE reports SET rearmed_at = :now WHERE member = :member AND last_at < :since AND rearmed_at IS NULL",
        now=act.now,
        member=member,
        since=since,
    )


def _gist(key: str, text: str) -> list[str]:
    # A program's error is not worded for this comparison: curl says "after 3 ms", and a provider gives a request id.
    return [word for word in text.casefold().split() if key != TICK_FAILED or not any(map(str.isdigit, word))]


def _new_note(act: Act, member: MemberRow, finding: Report, evidence: str) -> MessageRow:
    request = Send(
        subject=f"Heartbeat finding ({finding.key}): {clip(finding.text.splitlines()[0], 200)}",
        body=f"{finding.text}\n\n{evidence}".strip(),
        kind="note",
        priority="urgent" if finding.urgent else "normal",
    )
    note = store_message(act.by_hub(), request, [member], depth=0)
    act.tx.insert(
        ReportRow,
        seq=note.seq,
        message=note.id,
        member=member.name,
        key=finding.key,
        last_at=act.now,
        text=finding.text,
    )
    act.record(Action.REPORT, note, recipient=member.name, key=finding.key, urgent=finding.urgent or None)
    if finding.urgent and member.kind == "agent":
        _hurry(act, member, note)
    return note


def _hurry(act: Act, agent: MemberRow, note: MessageRow) -> None:
    delivery = act.tx.need(DeliveryRow, note.seq, agent.name)
    busy = f"{agent.name} is busy with other work." if seats.working_sessions(act, agent.name) else None
    if (obstacle := seats.why_unwakeable(act, agent, "note") or busy) is None:
        soon = act.now + _TO_TAKE_URGENT_SECS
        transitions.set_escalation(act, delivery, delivery.escalation, min(soon, delivery.escalate_at or soon))
        return
    transitions.set_escalation(act, delivery, PERSON_TOLD, None)
    text, remedy = f'Urgent: "{note.subject}". {obstacle}', f"Read it with `postbell show {note.id}`."
    alerts.raise_alert(act, cause_of(delivery), "urgent", text, remedy, member=agent.name, about=delivery)
