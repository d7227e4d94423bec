"""Moving the tasks behind gates that have changed: releasing them, holding them, or asking for their approval."""

from collections.abc import Sequence

from postbell.hub.core import portions
from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act
from postbell.hub.gating import approvals, holds
from postbell.hub.mail import gates
from postbell.hub.mail.messages import get_message, is_party
from postbell.hub.states import transitions
from postbell.store.tables.mail import DeliveryRow, GateRow, MessageRow
from postbell.store.tables.members import MemberRow

_DELIVERIES_PER_STEP = portions.ROOM // portions.MOVE


def settle(act: Act) -> bool:
    """One bounded step. Returns whether more may be left, which the sweep goes on with."""
    room = _DELIVERIES_PER_STEP
    for seq in act.tx.column(f"SELECT DISTINCT seq FROM gates WHERE unsettled ORDER BY seq LIMIT {room}"):
        room -= max(1, settle_task(act, seq, room))
        if room <= 0:
            return True
    return False


def settle_task(act: Act, seq: int, room: int = _DELIVERIES_PER_STEP) -> int:
    """Returns how many of its deliveries moved. Those beyond `room` are left to the next step."""
    waiters = act.tx.select(DeliveryRow, "WHERE seq = :seq AND closed_at IS NULL", seq=seq)
    if not all(waiter.started for waiter in waiters):
        approvals.keep_in_step(act, seq)
    own = gates.of_task(act, seq)
    moved = 0
    # A caller that has just blocked is answered with its own delivery, so that one goes first.
    for waiter in sorted(waiters, key=lambda waiter: waiter.recipient != act.caller.member):
        if moved == room:
            act.tx.execute("UPDATE gates SET unsettled = TRUE WHERE seq = :seq AND NOT unsettled", seq=seq)
            return moved
        moved += _settle(act.by_hub(), waiter, own)
    act.tx.execute("UPDATE gates SET unsettled = FALSE WHERE seq = :seq AND unsettled", seq=seq)
    return moved


def _settle(act: Act, waiter: DeliveryRow, own: Sequence[GateRow]) -> bool:
    """Returns whether it moved."""
    parts = gates.unfinished_parts(own)
    # An agent is woken for a part that was lost. Otherwise a goal that nobody is working on waits for its parts.
    lost_part = next((gate for gate in parts if gate.outcome == "broken" and not _is_person(act, waiter)), None)
    started = waiter.started and not (parts and not lost_part and waiter.state == "pending")
    shut = gates.shut(own, waiter.recipient, started=started)
    if lost_part:
        shut = [gate for gate in shut if gate.kind != "part"]
    if lost := next((gate for gate in shut if gate.kind == "on" and gate.outcome == "broken"), None):
        # Whoever blocked its own work is woken with the cause, since it may find another way.
        transitions.end_own_gates(act, waiter)
        shut = [gate for gate in shut if gate.kind != "on"]
    if not shut:
        if _is_gated(waiter) and lost_part:
            transitions.unblock(act, waiter, lost_part_reason(act, lost_part.target), started=True)
        elif _is_gated(waiter):
            transitions.unblock(act, waiter, _why_released(act, waiter, own, lost))
        return _is_gated(waiter)
    columns = gates.blocking(act, shut)
    columns["started"] = started
    if (columns["waiting_on"], columns["held_by"]) != (waiter.waiting_on, waiter.held_by):
        if started and not waiter.in_review:
            columns |= {"reason": waiter.reason, "block_note": waiter.block_note}
        elif not waiter.due_given:  # A due time that had passed would keep a new hold from ever escalating.
            columns |= {"due": max(act.now, waiter.starts_at) + act.settings.due_after_secs}
        held = columns["held_by"] not in ("[]", waiter.held_by)
        detail = {"reason": columns["reason"], "on": [gate.target for gate in shut]}
        if held:
            transitions.move(act, waiter, Action.HOLD, columns.pop("state"), detail, **columns)
            if (
                waiter.state == "pending" and not parts
            ):  # Store 0002 let a failure release it, so nobody has heard of a hold.
                holds.tell_newcomer(act, act.tx.need(MessageRow, waiter.seq))
        else:
            transitions.move(act, waiter, Action.WAIT, columns.pop("state"), detail, **columns)
        return True
    return False


def lost_part_reason(act: Act, part_id: str) -> str:
    return f"It has the part {gates.ending(act, part_id, shared=True)}"


def _is_person(act: Act, waiter: DeliveryRow) -> bool:
    return act.tx.need(MemberRow, waiter.recipient).kind == "human"


def _is_gated(waiter: DeliveryRow) -> bool:
    return waiter.state == "blocked" and waiter.waiting_on != "[]" and not waiter.in_review


def _why_released(act: Act, waiter: DeliveryRow, own: Sequence[GateRow], lost: GateRow | None) -> str:
    awaited = [gate for gate in own if gate.target in waiter.waiting_on]
    if lost is None and (any_end := [gate.target for gate in awaited if gate.kind == "after_end"]):
        ended = gates.standings(act, any_end)
        lost = next((gate for gate in awaited if gate.target in ended and ended[gate.target].lost), None)
    if lost:
        shared = lost.shared and (lost.kind != "on" or _sender_may_read(act, waiter, lost.target))
        return f"It waited for {gates.ending(act, lost.target, shared=shared)}"
    if waived := next((gate for gate in awaited if gate.waived_by), None):
        return f"{waived.waived_by} let it go without {waived.target}: {waived.waived_reason}"
    if awaited and all(gate.kind == "part" for gate in awaited):
        return "All its parts are done."
    return f"What it waited for is done: {', '.join(gate.target for gate in awaited)}."


def _sender_may_read(act: Act, waiter: DeliveryRow, target: str) -> bool:
    """A delivery's reason is read by its sender too. The recipient finds the cause among its inputs either way."""
    message = get_message(act, target)
    return act.tx.need(MemberRow, waiter.sender).admin or bool(message and is_party(act, waiter.sender, message))
