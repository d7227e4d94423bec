"""Mail that has waited too long goes to its sender, then to a person. Neither seat nor breaker holds this up."""

from postbell.hub import alerts
from postbell.hub.deadlines import patience
from postbell.hub.members import answerable_for
from postbell.hub.operation import Act
from postbell.hub.posting import hub_note
from postbell.hub.transitions import cause_of
from postbell.hub.views import span
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import clip

_SENDER_TOLD, _PERSON_TOLD = 1, 2


def escalate_late(act: Act) -> None:
    for delivery in act.tx.select(DeliveryRow, "WHERE escalate_at <= :now ORDER BY escalate_at LIMIT 200", now=act.now):
        _escalate(act, delivery)


def _escalate(act: Act, delivery: DeliveryRow) -> None:
    message = act.tx.need(MessageRow, delivery.seq)
    sender, recipient = answerable_for(act, delivery.sender), act.tx.need(MemberRow, delivery.recipient)
    kind, trouble = _trouble(act, delivery)
    text = f'{delivery.kind.capitalize()} {message.id} "{clip(message.subject, 120)}" from {message.sender} {trouble}.'
    choices = f"`postbell reassign {message.id} NAME` or `postbell cancel {message.id}`"
    between_agents = sender and sender.kind == recipient.kind == "agent" and sender.name != recipient.name
    if sender and between_agents and not delivery.escalation:
        body = f"{text} You can wait, or use {choices}. If nothing changes, a person is told."
        note = hub_note(act, sender, f"Stuck: {message.subject}", body, parent=message, depth=delivery.depth, calm=True)
        act.tx.update(delivery, escalation=_SENDER_TOLD, escalate_at=patience(act, delivery, act.now), warning=note.id)
        act.record("escalate", delivery, to=sender.name, kind=kind)
        return
    person: str | None
    if recipient.kind == "human":
        person, remedy = (
            recipient.name,
            f"Read it with `postbell show {message.id}`, then answer with `done` or `fail`.",
        )
    else:
        person = sender.name if sender and sender.kind == "human" else None
        remedy = f"`postbell status` shows whether {recipient.name} can be woken. Otherwise use {choices}."
    act.tx.update(delivery, escalation=_PERSON_TOLD, escalate_at=None)
    act.record("escalate", delivery, to=person or "admins", kind=kind)
    alerts.raise_alert(
        act, cause_of(delivery), kind, text, remedy, member=recipient.name, about=delivery, person=person
    )


def _trouble(act: Act, delivery: DeliveryRow) -> tuple[str, str]:
    name, waited = delivery.recipient, span(act.now - max(delivery.updated_at, delivery.starts_at))
    if delivery.due <= act.now:
        return "overdue", f"is overdue, and still {delivery.state} with {name}"
    if delivery.state == "claimed":
        return "overdue", f"has passed the estimate that {name} gave; its last word was {waited} ago"
    if delivery.state == "blocked":
        return "blocked", f"has been blocked with {name} for {waited}: {clip(delivery.reason or '', 200).rstrip('.')}"
    rung = f"after {delivery.rings} ring{'s' * (delivery.rings > 1)}" if delivery.rings else "and nothing could be rung"
    is_agent = act.tx.need(MemberRow, name).kind == "agent"
    return "unanswered", f"has had no answer from {name} for {waited}" + (f", {rung}" if is_agent else "")
