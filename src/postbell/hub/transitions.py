"""Every change to a delivery passes through here, so that its audit event and its deadlines commit with it."""

from collections.abc import Mapping, Sequence
from typing import Any

from postbell.hub import alerts, chain, dependencies, outbox
from postbell.hub.announcing import tell_person
from postbell.hub.deadlines import escalation_time
from postbell.hub.messages import cause_of, get_message
from postbell.hub.operation import Act, to_json
from postbell.hub.views import names_in
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.transaction import changed, draft
from postbell.wire.mail import OPEN_STATES

_UNCLAIMED = {"holder": None, "lease_secs": None, "lease_until": None, "estimate_at": None}
_UNCLOSED = dict.fromkeys(
    ("summary", "closed_at", "closed_by", "closed_session", "closed_session_kind", "closed_opened_by", "reassigned_to")
)


def create(
    act: Act, message: MessageRow, recipient: str, waiting_on: Sequence[str] = (), *, calm: bool = False, **values: Any
) -> DeliveryRow:
    """Put a message in an inbox. The caller's audit event seals it. A `calm` one escalates only when it is due."""
    delivery = draft(
        DeliveryRow,
        **{"due": message.due, **values},
        seq=message.seq,
        recipient=recipient,
        message=message.id,
        sender=message.sender,
        kind=message.kind,
        rank=message.rank,
        starts_at=message.starts_at,
        state="pending",
        updated_at=act.now,
        ring_at=max(act.now, message.starts_at),
    )
    if waiting_on:
        start = _start_after(act, delivery, waiting_on)
        delivery = changed(delivery, **start)
        if delivery.state == "blocked":
            delivery = changed(delivery, ring_at=None)
            dependencies.link(act, delivery, names_in(delivery.waiting_on))
    act.touch(recipient, message.sender)
    return act.tx.add(changed(delivery, escalate_at=delivery.due if calm else escalation_time(act, delivery)))


def move(
    act: Act,
    delivery: DeliveryRow,
    action: str,
    state: str,
    detail: Mapping[str, Any] | None = None,
    *,
    answered: bool = True,
    **changes: Any,
) -> DeliveryRow:
    """Put a delivery in `state`. A move that is not `answered` cannot put off or end an escalation."""
    changes = _implied(act, delivery, state) | changes
    after = changed(delivery, **changes)
    deadline = escalation_time(act, after)
    if relieved := deadline is None or (answered and deadline > act.now):
        changes = {"escalate_at": deadline, "escalation": 0, "warning": None} | changes
    elif deadline is not None and not delivery.escalation:
        changes["escalate_at"] = min(deadline, delivery.escalate_at or deadline)
    after = act.tx.update(delivery, **changes)

    seal = (delivery.recipient, chain.delivery_digest(delivery), chain.delivery_digest(after))
    act.record(action, after, seals=[seal], attempt=after.attempt, **(detail or {}))
    act.touch(after.recipient, after.sender)
    if after.waiting_on != delivery.waiting_on:
        dependencies.unlink(act, delivery)
        dependencies.link(act, after, names_in(after.waiting_on))
    if after.closed_at is not None:
        if after.starts_at > act.now:
            outbox.withdraw(act, cause_of(after))
        if after.reassigned_to is None:
            settle_waiters(act, after.message)
    if relieved and delivery.escalation:
        _stand_down(act, delivery)
        return act.tx.need(DeliveryRow, after.seq, after.recipient)
    return after


def lapse(act: Act, delivery: DeliveryRow, reason: str) -> None:
    """A claim has ended without an outcome. Its progress is kept."""
    move(act.by_hub(), delivery, "release", "pending", {"reason": reason}, answered=False, reason=reason)


def unblock(act: Act, delivery: DeliveryRow, reason: str) -> DeliveryRow:
    delivery = move(act.by_hub(), delivery, "unblock", "pending", {"reason": reason}, reason=reason)
    tell_person(act, delivery)
    return delivery


def withdraw(act: Act, note: DeliveryRow, reason: str) -> None:
    """Take back an automatic note whose news is out of date."""
    move(act.by_hub(), note, "cancel", "cancelled", {"reason": reason}, reason=reason)


def revive(
    act: Act, delivery: DeliveryRow, action: str, waiting_on: Sequence[str], detail: Mapping[str, Any], **changes: Any
) -> DeliveryRow:
    """Open a closed delivery for another attempt."""
    fresh = {"attempt": delivery.attempt + 1, "attachments": "[]", "claimed_at": None, "rung_at": None, "nudged": False}
    changes = {"state": "pending", **_UNCLOSED, **fresh, **changes, **_start_after(act, delivery, waiting_on)}
    return move(act, delivery, action, changes.pop("state"), detail, **changes)


def settle_waiters(act: Act, target: str) -> None:
    """A message or job has reached an outcome: release what no longer has to wait."""
    for waiter in dependencies.waiting_for(act, target):
        settle(act, act.tx.need(DeliveryRow, waiter.seq, waiter.recipient))


def settle(act: Act, waiter: DeliveryRow) -> DeliveryRow:
    if not (targets := names_in(waiter.waiting_on)):
        return waiter
    standing = dependencies.standing(act, targets, waiter)
    if standing.broken or not standing.open:
        return unblock(act, waiter, standing.broken or f"What it waited for is done: {', '.join(targets)}.")
    return waiter


def _start_after(act: Act, delivery: DeliveryRow, targets: Sequence[str]) -> dict[str, Any]:
    standing = dependencies.standing(act, targets, delivery)
    if standing.broken:
        return {"reason": standing.broken}
    if standing.open:
        reason = f"It starts after {', '.join(standing.open)}."
        return {"state": "blocked", "waiting_on": to_json(standing.open), "reason": reason}
    return {}


def _implied(act: Act, delivery: DeliveryRow, state: str) -> dict[str, Any]:
    """What being in a state means for the other columns."""
    implied: dict[str, Any] = {"state": state, "updated_at": act.now, "ring_at": None, "waiting_on": "[]"}
    if state != "claimed":
        implied |= _UNCLAIMED
    if state == "pending":
        implied |= {"ring_at": max(act.now, delivery.starts_at), "rings": 0}
    if state not in OPEN_STATES:
        caller = act.caller
        implied |= {"closed_at": act.now, "closed_by": caller.member, "closed_session": caller.session}
        implied |= {"closed_session_kind": caller.kind, "closed_opened_by": caller.opened_by}
    return implied


def _stand_down(act: Act, delivery: DeliveryRow) -> None:
    """The cause of an escalation has ended, so nobody should still be woken or reminded about it."""
    alerts.end_alert(act, cause_of(delivery))
    if delivery.warning and (note := get_message(act, delivery.warning)):
        for unread in act.tx.select(DeliveryRow, "WHERE seq = :seq AND state = 'pending'", seq=note.seq):
            withdraw(act, unread, f"{delivery.message} has moved since this was written.")
