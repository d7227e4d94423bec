"""What a sender or an admin does with mail that is out: cancel, reassign, reopen."""

from typing import Any

from postbell.hub import breakers, chain, dependencies, transitions, views, words
from postbell.hub.announcing import tell_person
from postbell.hub.capabilities import Capability
from postbell.hub.escalation import SENDER_TOLD
from postbell.hub.members import find_member
from postbell.hub.messages import deliveries_of, find_message
from postbell.hub.operation import Act, writes
from postbell.hub.sending import addressed
from postbell.hub.views import names_in
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound
from postbell.wire.mail import Delivery, Direct, Reassign


@writes(Capability.DIRECT)
def cancel(act: Act, message_id: str, request: Direct) -> Delivery:
    _, delivery = _directed(act, message_id, request.recipient)
    if delivery.state == "cancelled":
        return views.delivery(delivery)
    if delivery.closed_at is not None:
        raise Conflict(f"{delivery.message} is already {delivery.state}, so there is nothing to cancel.", "closed")
    reason = request.reason or None
    return views.delivery(transitions.move(act, delivery, "cancel", "cancelled", {"reason": reason}, reason=reason))


@writes(Capability.DIRECT)
def reopen(act: Act, message_id: str, request: Direct) -> Delivery:
    message, delivery = _directed(act, message_id, request.recipient)
    if delivery.reassigned_to:
        raise Conflict(
            f"{message.id} was reassigned to {delivery.reassigned_to}. Reassign it back instead.", "reassigned"
        )
    if delivery.closed_at is None:
        raise Conflict(f"{message.id} is still {delivery.state}, so there is nothing to reopen.", "open")
    reason = request.reason or None
    waiting_on = _unfinished_start(act, message, delivery)
    delivery = transitions.revive(
        act,
        delivery,
        "reopen",
        waiting_on,
        {"reason": reason},
        reason=reason,
        due=_due(act, delivery),
        depth=_step(act, delivery.recipient),
    )
    tell_person(act, delivery)
    return views.delivery(delivery)


@writes(Capability.DIRECT)
def reassign(act: Act, message_id: str, request: Reassign) -> Delivery:
    message, old = _directed(act, message_id, request.recipient)
    name = addressed(act, [request.to])[0].name
    earlier = act.tx.get(DeliveryRow, message.seq, name)
    if old.reassigned_to:
        raise Conflict(f"{message.id} already went from {old.recipient} to {old.reassigned_to}.", "reassigned")
    if old.state == "done":
        raise Conflict(f"{message.id} is already done. Reopen it first if it must be done again.", "closed")
    if earlier and not earlier.reassigned_to:
        raise Conflict(f"{name} is already a recipient of {message.id}. Reopen or cancel instead.", "already_recipient")
    waiting_on = names_in(old.waiting_on) if old.closed_at is None else _unfinished_start(act, message, old)
    reason = f"Reassigned from {old.recipient} to {name}" + (f": {request.reason}" if request.reason else ".")
    transitions.move(
        act, old, "reassign", "cancelled", {"to": name, "reason": request.reason}, reason=reason, reassigned_to=name
    )
    carried: dict[str, Any] = {
        "due": _due(act, old),
        "progress": old.progress,
        "reason": reason,
        "depth": _step(act, name),
    }
    if act.tx.need(MemberRow, act.caller.member).kind != "human":
        # An agent that passes stuck work round and round must not keep it from ever reaching a person.
        carried |= {"due": old.due, "escalation": min(old.escalation, SENDER_TOLD)}
    if earlier:
        new = transitions.revive(act, earlier, "deliver", waiting_on, {"previous": old.recipient}, **carried)
    else:
        new = transitions.create(act, message, name, waiting_on, **carried)
        act.record("deliver", new, seals=[(name, None, chain.delivery_digest(new))], previous=old.recipient)
        act.tx.index(message.seq, words.indexed(message, [row.recipient for row in deliveries_of(act, message.seq)]))
    tell_person(act, new)
    return views.delivery(new)


def _directed(act: Act, message_id: str, recipient: str | None) -> tuple[MessageRow, DeliveryRow]:
    message = find_message(act, message_id)
    if not (act.caller.admin or message.sender == act.caller.member):
        raise Forbidden(
            f"Only the sender of {message.id} or an admin can cancel, reassign or reopen it. "
            "A recipient that cannot do it uses `fail`, with the reason.",
            "not_sender",
        )
    if recipient is not None:
        name = find_member(act, recipient).name
        if delivery := act.tx.get(DeliveryRow, message.seq, name):
            return message, delivery
        raise NotFound(f"{message.id} was not sent to {name}. `postbell show {message.id}` lists its recipients.")
    current = [row for row in deliveries_of(act, message.seq) if row.reassigned_to is None]
    if not current:
        raise Conflict(f"{message.id} is a comment that went to nobody, so there is nothing to change.", "closed")
    if len(current) > 1:
        names = ", ".join(row.recipient for row in current)
        raise Invalid(f"{message.id} went to {names}. Say which one with `recipient`.", "recipient_required")
    return message, current[0]


def _unfinished_start(act: Act, message: MessageRow, delivery: DeliveryRow) -> list[str]:
    """What a closed delivery must still wait for when it is opened again."""
    waiting_on = dependencies.standing(act, names_in(message.after), delivery).open
    dependencies.refuse_cycle(act, message.id, waiting_on)
    return waiting_on


def _due(act: Act, delivery: DeliveryRow) -> float:
    """A new attempt keeps its due time, unless that would make it overdue from the start."""
    return delivery.due if delivery.due > act.now else act.now + act.settings.due_after_secs


def _step(act: Act, recipient: str) -> int:
    """Reopening or reassigning wakes someone as a send does, so it is a step in a chain too."""
    depth = breakers.next_depth(act, act.tx.need(MemberRow, act.caller.member))
    breakers.check_chain(act, act.tx.need(MemberRow, recipient), depth)
    return depth
