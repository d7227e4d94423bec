"""What a sender or an admin does with mail that is out: cancel, reassign, reopen, waive, edit, dismiss.

A recipient may also reassign its own task, which is handing it over.
"""

from typing import Any

from postbell.hub.alerts.mail_notices import notify_recipient
from postbell.hub.core import chain, views
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import fold_id
from postbell.hub.core.members import active_member, answerable_for, find_member
from postbell.hub.core.operation import Act, required_text, writes
from postbell.hub.gating import approvals, goals, holds, outcomes, releasing, reviewers, reviews
from postbell.hub.mail import gates, words
from postbell.hub.mail.inbox import message_view
from postbell.hub.mail.messages import deliveries_of, find_message, inherits, is_erased
from postbell.hub.states import breakers, transitions
from postbell.hub.states.deadlines import SENDER_TOLD
from postbell.hub.waking import leads
from postbell.hub.work.sending import addressed
from postbell.store.tables.mail import DeliveryRow, GateRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.transaction import changed
from postbell.wire.base import fold_name
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound
from postbell.wire.mail import PRIORITIES, Delivery, Direct, Edit, Message, Reassign, Waive

_REDIRECTS_BEFORE_A_PERSON = 3


@writes(Capability.DIRECT, names_message=True)
def cancel(act: Act, message_id: str, request: Direct) -> Delivery:
    message, delivery = _directed(act, message_id, request.recipient)
    if delivery.state == "cancelled":
        return views.delivery(delivery)
    if delivery.closed_at is not None:
        raise Conflict(f"{delivery.message} is already {delivery.state}, so there is nothing to cancel.", "closed")
    reviews.require_not_landing(act, delivery)
    reason = request.reason or None
    delivery = transitions.move(act, delivery, Action.CANCEL, "cancelled", {"reason": reason}, reason=reason)
    _cancel_parts(act, message, reason)
    outcomes.after_loss(act, message, delivery)
    return views.delivery(delivery)


@writes(Capability.DIRECT, names_message=True)
def reopen(act: Act, message_id: str, request: Direct) -> Delivery:
    message, delivery = _directed(act, message_id, request.recipient)
    _require_text(message)
    if delivery.reassigned_to:
        raise Conflict(
            f"{message.id} was reassigned to {delivery.reassigned_to}. Reassign it back instead.", "reassigned"
        )
    if causes := ", ".join(views.names_in(delivery.held_by)):
        raise Conflict(f"{message.id} is held by {causes}. Reopen that instead.", "open")
    if delivery.closed_at is None and not delivery.aside:
        raise Conflict(f"{message.id} is still {delivery.state}, so there is nothing to reopen.", "open")
    reason = request.reason or None
    active_member(act, delivery.recipient)
    reviewers.require_current(act, message)
    reviews.require_another_chance(act, delivery)
    was_done = delivery.state == "done"
    changes = {"reason": reason, "due": _due(act, delivery), "depth": _step(act, delivery.recipient)}
    if delivery.state == "cancelled" or delivery.aside:
        changes |= _still_unanswered(act, delivery, SENDER_TOLD)
    changes |= _behind_its_gates(act, delivery, delivery.recipient)
    delivery = transitions.revive(act, delivery, Action.REOPEN, {"reason": reason}, **changes)
    if was_done:
        holds.recall(act, message)
    return _opened(act, message, delivery)


@writes(Capability.DIRECT, names_message=True)
def reassign(act: Act, message_id: str, request: Reassign) -> Delivery:
    message = find_message(act, message_id)
    own = None if directs(act, message) else _own_task(act, message, request.recipient)
    old = own or _directed(act, message_id, request.recipient)[1]
    _require_text(message)
    name = (to := addressed(act, [request.to])[0]).name
    if own:
        _require_may_hand_over(act, message, own, to)
    earlier = act.tx.get(DeliveryRow, message.seq, name)
    if old.reassigned_to:
        raise Conflict(f"{message.id} already went from {old.recipient} to {old.reassigned_to}.", "reassigned")
    if old.state == "done":
        raise Conflict(f"{message.id} is already done. Reopen it first if it must be done again.", "closed")
    if earlier and not earlier.reassigned_to:
        raise Conflict(f"{name} is already a recipient of {message.id}. Reopen or cancel instead.", "already_recipient")
    approvals.require_may_pass(act, old, to)
    reviews.require_not_landing(act, old)
    reviews.require_another_chance(act, old)
    reviewers.require_current(act, message)
    reviewers.before_reassign(act, old, to)
    reason = f"Reassigned from {old.recipient} to {name}" + (f": {request.reason}" if request.reason else ".")
    carried: dict[str, Any] = {"due": _due(act, old), "depth": _step(act, name), "pool": None}
    carried |= _still_unanswered(act, old, min(old.escalation, SENDER_TOLD))
    if old.recipient == act.caller.member:
        leads.note_move(act, old)
    new = pass_on(act, message, old, name, reason, request.reason, **carried)
    left = old.recipient == act.caller.member or act.tx.need(MemberRow, old.recipient).removed_at is not None
    if left and (sender := outcomes.other_side(act, message)) and sender.name != name:
        outcomes.write_note(act, message, [sender], "Handed over", reason)
    return new


def pass_on(
    act: Act, message: MessageRow, old: DeliveryRow, name: str, reason: str, given: str | None, **carried: Any
) -> Delivery:
    """A reassignment that has been allowed. `given` is the caller's own reason for it."""
    earlier, by_a_pool = act.tx.get(DeliveryRow, message.seq, name), bool(carried["pool"])
    for gate in act.tx.select(
        GateRow, "WHERE seq = :seq AND recipient = :to AND kind = 'on'", seq=old.seq, to=old.recipient
    ):
        if earlier_gate := act.tx.get(GateRow, gate.seq, name, gate.target):
            act.tx.delete(earlier_gate)
        # Or a sender could read what its recipient blocked on, by taking the task itself.
        shared = bool(earlier_gate and earlier_gate.shared) or (
            gate.shared and (by_a_pool or gates.may_know(act, gate.target))
        )
        act.tx.add(changed(gate, recipient=name, shared=shared))
    carried |= {"due_given": old.due_given, "progress": old.progress, "reason": reason}
    carried["setback"] = "interrupted" if old.holder else old.setback
    carried |= _behind_its_gates(act, old, name)
    if earlier:
        new = transitions.revive(act, earlier, Action.DELIVER, {"previous": old.recipient}, **carried)
    else:
        new = transitions.create(act, message, name, **carried)
        act.record(Action.DELIVER, new, seals=[(name, None, chain.delivery_digest(new))], previous=old.recipient)
        words.index(act, message)
    transitions.move(
        act,
        old,
        Action.REASSIGN,
        "cancelled",
        {"to": name, "reason": given},
        reason=reason,
        reassigned_to=name,
    )
    gates.refresh(act, message.id)
    return _opened(act, message, new)


@writes(Capability.DIRECT, names_message=True)
def waive(act: Act, message_id: str, request: Waive) -> Message:
    message, target = find_message(act, message_id), fold_id(request.on)
    if not goals.is_callers_own_part(act, message, target):
        _sent_by_caller(act, message_id)
    reason = required_text(request.reason, f"Say in `reason` why {message.id} can go on without {target}.")
    if all(delivery.closed_at for delivery in deliveries_of(act, message.seq)):
        raise Conflict(f"{message.id} is closed, so it waits for nothing. Reopen it first.", "closed")
    unmet = [gate for gate in gates.of_task(act, message.seq) if gate.outcome != "met" and gate.kind != "about"]
    if not (chosen := [gate for gate in unmet if target.removeprefix(gates.UNASKED) in (gate.target, gate.person)]):
        others = ", ".join(dict.fromkeys(_name(gate) for gate in unmet if not gate.waived_by)) or "nothing"
        raise Conflict(f"{message.id} is not waiting for {target}. It waits for {others}.", "not_waiting")
    if chosen[0].kind in ("review", "commit"):
        raise Conflict(f"A review cannot be waived. Reopen or reassign {target}, or cancel {message.id}.", "in_review")
    by_person = act.tx.need(MemberRow, act.caller.member).kind == "human"
    if not by_person and (chosen[0].kind == "approve" or approvals.requests(act, [target])):
        raise Forbidden(
            f"Only a person can waive what is asked of a person. Ask an admin, or cancel {message.id}.",
            "asked_of_a_person",
        )
    if chosen := [gate for gate in chosen if gate.active or not gate.waived_by]:
        act.record(Action.WAIVE, message, on=target, reason=reason)
    for gate in chosen:
        gate = act.tx.update(gate, active=False, waived_by=act.caller.member, waived_reason=reason)
        if gate.kind in ("approve", "on"):
            approvals.withdraw_request(act, gate, f"{act.caller.member} waived this: {reason}")
    releasing.settle_task(act, message.seq)
    return message_view(act, message)


@writes(Capability.DIRECT, names_message=True)
def edit(act: Act, message_id: str, request: Edit) -> Message:
    old = _sent_by_caller(act, message_id)
    deliveries = deliveries_of(act, old.seq)
    if request.priority is None and request.due is None:
        raise Invalid("There is nothing to change. Give a `priority`, a `due` time, or both.")
    if all(delivery.closed_at for delivery in deliveries):
        raise Conflict(f"{old.id} is closed, so it cannot be edited. Reopen it first.", "closed")
    rank = PRIORITIES.index(request.priority) if request.priority else old.rank
    due = request.due.timestamp() if request.due else None
    if due is not None and due < old.starts_at > act.now:
        raise Invalid(f"That `due` is before {old.id} arrives. Give a later one.")
    message = act.tx.update(old, rank=rank, due=due or old.due)
    seal: chain.Seal = ("", chain.message_digest(old), chain.message_digest(message))
    act.record(Action.EDIT, message, seals=[seal], priority=request.priority, due=request.due)
    for delivery in deliveries:
        transitions.amend(act, delivery, rank, due)
    words.index(act, message)
    return message_view(act, message)


@writes(Capability.DIRECT, names_message=True)
def dismiss(act: Act, message_id: str, request: Direct) -> Delivery:
    """Leave a failure as it is, so that it no longer asks for anyone's attention."""
    sender = answerable_for(act, find_message(act, message_id).sender)
    # Whoever answers for a bridge is shown the failures of what it sent.
    is_steward = sender is not None and sender.name == act.caller.member
    message = find_message(act, message_id) if is_steward else _sent_by_caller(act, message_id)
    if (delivery := _chosen(act, message, request.recipient)).state != "failed":
        raise Conflict(f"{message.id} is {delivery.state}, so there is no failure to dismiss.", "open")
    if not delivery.dismissed:
        transitions.dismiss(act, delivery)
    return views.delivery(delivery)


def _cancel_parts(act: Act, goal: MessageRow, why: str | None) -> None:
    """All are closed before anyone is told, so the only news is of work outside the goal. A landing goes on."""
    reason = f"Its goal {goal.id} was cancelled" + (f": {why}" if why else ".")
    if not (parts := goals.open_parts(act, goal)):
        return
    stoppable = [part for part, commit in zip(parts, reviews.landings(act, parts), strict=True) if not commit]
    cancelled = transitions.cancel_all(act, stoppable, reason)
    approvals.withdraw_requests(act, *cancelled)
    holds.tell_of_all(act, [part.message for part in cancelled])


def _name(gate: GateRow) -> str:
    """What `waive` takes. An approval goes by its person's name too, since it has no id until they are asked."""
    return gate.target.removeprefix(gates.UNASKED)


def directs(act: Act, message: MessageRow) -> bool:
    return act.caller.admin or message.sender == act.caller.member or inherits(act, act.caller.member, message)


def _own_task(act: Act, message: MessageRow, recipient: str | None) -> DeliveryRow | None:
    is_mine = message.kind == "task" and fold_name(recipient or act.caller.member) == act.caller.member
    return act.tx.get(DeliveryRow, message.seq, act.caller.member) if is_mine else None


def _require_may_hand_over(act: Act, task: MessageRow, own: DeliveryRow, to: MemberRow) -> None:
    """A recipient passes on what it could still do itself, and no further than its sender meant it to go."""
    leads.require_allowed(act, task)
    if own.closed_at is not None:
        raise Conflict(f"{task.id} is {own.state} for you, so it is not yours to hand over. Ask its sender.", "closed")
    if own.in_review:
        raise Conflict(f"{task.id} is in review. Hand it over if it is sent back.", "in_review")
    is_person = act.tx.need(MemberRow, own.recipient).kind == "human"
    if own.aside or (task.once and not is_person):
        why = "set aside" if own.aside else "sent with `once`"
        raise Forbidden(f"{task.id} was {why}, so only its sender can reassign it. Reply, or use `fail`.", "not_sender")
    if is_person and to.kind != "human":
        approvals.require_not_awaited(act, own, to)


def _sent_by_caller(act: Act, message_id: str) -> MessageRow:
    if not directs(act, message := find_message(act, message_id)):
        raise Forbidden(
            f"Only the sender of {message.id} or an admin can cancel, reassign, reopen or edit it, or waive what "
            "it waits for. A recipient that cannot do a task hands it over with `reassign`, or uses `fail`.",
            "not_sender",
        )
    return message


def _directed(act: Act, message_id: str, recipient: str | None) -> tuple[MessageRow, DeliveryRow]:
    message = _sent_by_caller(act, message_id)
    return message, _chosen(act, message, recipient)


def _require_text(message: MessageRow) -> None:
    if is_erased(message):
        raise Conflict(f"{message.id} was erased, so nobody could do it. Send a new task.", "erased")


def _chosen(act: Act, message: MessageRow, recipient: str | None) -> DeliveryRow:
    if recipient is not None:
        name = find_member(act, recipient).name
        if delivery := act.tx.get(DeliveryRow, message.seq, name):
            return delivery
        raise NotFound(f"{message.id} was not sent to {name}. `postbell show {message.id}` lists its recipients.")
    current = [row for row in deliveries_of(act, message.seq) if row.reassigned_to is None]
    if not current:
        raise Conflict(f"{message.id} is a comment that went to nobody, so there is nothing to change.", "closed")
    if len(current) > 1:
        names = ", ".join(row.recipient for row in current)
        raise Invalid(f"{message.id} went to {names}. Say which one with `recipient`.", "recipient_required")
    return current[0]


def _behind_its_gates(act: Act, delivery: DeliveryRow, recipient: str) -> dict[str, Any]:
    """A new attempt has not started, so it waits for whatever is no longer done."""
    approvals.ask_again(act, delivery)
    shut = gates.shut(gates.of_task(act, delivery.seq), recipient, started=False)
    gates.refuse_cycle(act, delivery, [gate.target for gate in shut])
    return gates.blocking(act, shut)


def _opened(act: Act, message: MessageRow, delivery: DeliveryRow) -> Delivery:
    notify_recipient(act, delivery)
    if delivery.state == "blocked":
        releasing.settle_task(act, message.seq)
        holds.tell_newcomer(act, message)
    releasing.settle(act)
    return views.delivery(act.tx.need(DeliveryRow, delivery.seq, delivery.recipient))


def _still_unanswered(act: Act, delivery: DeliveryRow, escalation: int) -> dict[str, Any]:
    """An agent that passes stuck work round and round must not keep it from ever reaching a person."""
    if act.tx.need(MemberRow, act.caller.member).kind == "human":
        return {"redirects": 0}
    kept = {"due": delivery.due, "escalation": escalation, "redirects": delivery.redirects + 1}
    if delivery.redirects + 1 >= _REDIRECTS_BEFORE_A_PERSON:
        kept |= {"escalation": SENDER_TOLD, "escalate_at": act.now}
    return kept


def _due(act: Act, delivery: DeliveryRow) -> float:
    """A new attempt keeps its due time, unless that would make it overdue from the start."""
    return delivery.due if delivery.due > act.now else act.now + act.settings.due_after_secs


def _step(act: Act, recipient: str) -> int:
    """Reopening or reassigning wakes someone as a send does, so it is a step in a chain too."""
    depth = breakers.next_depth(act, act.tx.need(MemberRow, act.caller.member))
    breakers.check_chain(act, act.tx.need(MemberRow, recipient), depth)
    return depth
