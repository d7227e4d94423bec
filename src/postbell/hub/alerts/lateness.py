"""Saying how a delivery is late, as of now."""

from postbell.hub.core.operation import Act
from postbell.hub.core.views import span
from postbell.hub.mail.messages import cause_of, get_message
from postbell.store.tables.alerts import AlertRow
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import clip


def describe(act: Act, delivery: DeliveryRow, message: MessageRow) -> tuple[str, str]:
    """The kind of alert that it makes, and a sentence."""
    kind, trouble = _trouble(act, delivery)
    subject = clip(message.subject, 120)
    return kind, f'{delivery.kind.capitalize()} {message.id} "{subject}" from {message.sender} {trouble}.'


def present_text(act: Act, alert: AlertRow) -> str:
    """An open alert about late mail gives the age that it has now, not the one that it was raised at."""
    if alert.ended_at is None and alert.message and alert.kind in ("unanswered", "blocked", "overdue"):
        message = get_message(act, alert.message)
        delivery = act.tx.get(DeliveryRow, message.seq, alert.member) if message else None
        if message and delivery and alert.cause == cause_of(delivery) and act.tx.get(MemberRow, alert.member):
            return describe(act, delivery, message)[1]
    return alert.text


def _trouble(act: Act, delivery: DeliveryRow) -> tuple[str, str]:
    name, waited = delivery.recipient, span(act.now - max(delivery.updated_at, delivery.starts_at))
    if delivery.due <= act.now:
        return "overdue", f"is overdue, and still {delivery.state} with {name}"
    if delivery.state == "claimed":
        return "overdue", f"has passed the estimate that {name} gave; its last word was {waited} ago"
    if delivery.state == "blocked":
        return "blocked", f"has been blocked with {name} for {waited}: {clip(delivery.reason or '', 200).rstrip('.')}"
    if act.tx.need(MemberRow, name).kind == "pool":
        return "unanswered", f"has waited in the pool {name} for {waited}, and no agent that could take it can be woken"
    rung = f"after {delivery.rings} ring{'s' * (delivery.rings > 1)}" if delivery.rings else "and nothing could be rung"
    is_agent = act.tx.need(MemberRow, name).kind == "agent"
    return "unanswered", f"has had no answer from {name} for {waited}" + (f", {rung}" if is_agent else "")
