"""Mail that has waited too long goes to its sender, then to a person. Neither seat nor breaker holds this up."""

from postbell.hub import alerts, transitions
from postbell.hub.deadlines import patience
from postbell.hub.members import answerable_for
from postbell.hub.messages import BLOCK_NOTE, cause_of, get_message
from postbell.hub.operation import Act
from postbell.hub.posting import hub_note
from postbell.hub.views import span
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import clip

SENDER_TOLD, PERSON_TOLD = 1, 2


def escalate_late(act: Act) -> None:
    for late in act.tx.select(DeliveryRow, "WHERE escalate_at <= :now ORDER BY escalate_at LIMIT 200", now=act.now):
        delivery = act.tx.need(DeliveryRow, late.seq, late.recipient)  # An earlier one may have moved it.
        if (delivery.escalate_at or act.now + 1) > act.now:
            continue
        message, recipient = act.tx.get(MessageRow, delivery.seq), act.tx.get(MemberRow, delivery.recipient)
        if message is None or recipient is None:
            act.tx.update(delivery, escalation=PERSON_TOLD, escalate_at=None)
            text = f"Part of {delivery.message} for {delivery.recipient} is missing from the store."
            alerts.raise_alert(act, cause_of(delivery), "store", text, "Run `postbell audit verify`.")
        elif _tells_of_an_ended_block(act, message, delivery):
            transitions.withdraw(act, delivery, f"{message.reply_to} is no longer blocked.")
        else:
            _escalate(act, delivery, message, recipient)


def _escalate(act: Act, delivery: DeliveryRow, message: MessageRow, recipient: MemberRow) -> None:
    sender = answerable_for(act, delivery.sender)
    other = sender if sender and sender.name != recipient.name else None
    kind, trouble = _trouble(act, delivery)
    text = f'{delivery.kind.capitalize()} {message.id} "{clip(message.subject, 120)}" from {message.sender} {trouble}.'
    choices = f"`postbell reassign {message.id} NAME` or `postbell cancel {message.id}`"

    def tell_sender(to: MemberRow, outlook: str) -> str:
        act.record("escalate", delivery, to=to.name, kind=kind)
        body = f"{text} You can wait, or use {choices}. {outlook}"
        return hub_note(act, to, f"Stuck: {message.subject}", body, parent=message, depth=delivery.depth, calm=True).id

    def tell_person(person: str | None, remedy: str) -> None:
        act.record("escalate", delivery, to=person or "admins", kind=kind)
        alerts.raise_alert(
            act, cause_of(delivery), kind, text, remedy, member=recipient.name, about=delivery, person=person
        )

    if recipient.kind == "human":
        if delivery.escalation != PERSON_TOLD:
            tell_person(
                recipient.name, f"Read it with `postbell show {message.id}`, then answer with `done` or `fail`."
            )
        # People take their time, so whoever asked is not troubled until the task is due.
        if other is None or delivery.kind == "note":
            act.tx.update(delivery, escalation=PERSON_TOLD, escalate_at=None)
        elif delivery.due > act.now:
            act.tx.update(delivery, escalation=PERSON_TOLD, escalate_at=delivery.due)
        else:
            note = tell_sender(other, f"{recipient.name} is being reminded.")
            act.tx.update(delivery, escalation=PERSON_TOLD, escalate_at=None, warning=note)
    elif other and other.kind == "agent" and not delivery.escalation:
        note = tell_sender(other, "If nothing changes, a person is told.")
        act.tx.update(delivery, escalation=SENDER_TOLD, escalate_at=patience(act, delivery, act.now), warning=note)
    else:
        act.tx.update(delivery, escalation=PERSON_TOLD, escalate_at=None)
        remedy = f"`postbell status` shows whether {recipient.name} can be woken. Otherwise use {choices}."
        tell_person(other.name if other and other.kind == "human" else None, remedy)


def _tells_of_an_ended_block(act: Act, note: MessageRow, delivery: DeliveryRow) -> bool:
    if delivery.state != "pending" or not (note.source or "").startswith(BLOCK_NOTE):
        return False
    task = get_message(act, note.reply_to or "")
    work = act.tx.get(DeliveryRow, task.seq, note.sender) if task else None
    return work is not None and work.state != "blocked"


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
