"""Every change to a delivery passes through here, so that its audit event and its deadlines commit with it."""

from collections.abc import Mapping, Sequence
from typing import Any

from postbell.hub.alerts import alerts, outbox
from postbell.hub.alerts.mail_notices import notify_recipient
from postbell.hub.core import chain
from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act
from postbell.hub.core.views import names_in
from postbell.hub.mail import gates
from postbell.hub.mail.messages import cause_of, get_message, hold_of
from postbell.hub.states import stops
from postbell.hub.states.deadlines import PERSON_TOLD, SENDER_TOLD, escalation_time, patience
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.transaction import changed, draft
from postbell.wire.mail import OPEN_STATES

_Move = tuple[DeliveryRow, DeliveryRow]
"""A delivery before and after."""

_UNCLAIMED = {"holder": None, "lease_secs": None, "lease_until": None, "estimate_at": None}
_UNCLOSED = dict.fromkeys(
    ("summary", "closed_at", "closed_by", "closed_session", "closed_session_kind", "closed_opened_by", "reassigned_to")
)


def create(
    act: Act, message: MessageRow, recipient: str, *, late_only_when_due: bool = False, **values: Any
) -> DeliveryRow:
    """Put a message in an inbox. The caller's audit event seals it."""
    # A message that was not put off has arrived, even if the clock has been set back since it was sent.
    starts_at = message.starts_at if message.starts_at > message.created_at else min(message.starts_at, act.now)
    delivery = draft(
        DeliveryRow,
        **{"due": message.due, "state": "pending", **values},
        seq=message.seq,
        recipient=recipient,
        message=message.id,
        sender=message.sender,
        kind=message.kind,
        rank=message.rank,
        starts_at=starts_at,
        updated_at=act.now,
        ring_at=None if values.get("state") == "blocked" else max(act.now, starts_at),
    )
    act.signal_change(recipient, message.sender)
    deadline = delivery.escalate_at or (delivery.due if late_only_when_due else escalation_time(act, delivery))
    return act.tx.add(changed(delivery, escalate_at=deadline))


def move(
    act: Act,
    delivery: DeliveryRow,
    action: Action,
    state: str,
    detail: Mapping[str, Any] | None = None,
    *,
    answered: bool = True,
    **changes: Any,
) -> DeliveryRow:
    """Put a delivery in `state`. A move that is not `answered` cannot put off or end an escalation."""
    changes, relieved = _with_deadline(act, delivery, _implied(act, delivery, state) | changes, answered=answered)
    after = act.tx.update(delivery, **changes)
    _follow(act, [(delivery, after)], action, detail or {})
    if relieved and delivery.escalation:
        _end_escalation(act, delivery)
        return act.tx.need(DeliveryRow, after.seq, after.recipient)
    return after


def cancel_all(act: Act, deliveries: Sequence[DeliveryRow], reason: str) -> list[DeliveryRow]:
    """As a `move` of each, with one statement for all that change alike."""
    moves: list[_Move] = []
    relieved = []
    alike: dict[tuple[str, tuple[tuple[str, Any], ...]], list[int]] = {}
    for delivery in deliveries:
        changes, is_relieved = _with_deadline(act, delivery, _implied(act, delivery, "cancelled") | {"reason": reason})
        moves.append((delivery, changed(delivery, **changes)))
        if is_relieved and delivery.escalation:
            relieved.append(delivery)
        alike.setdefault((delivery.recipient, (*changes.items(),)), []).append(delivery.seq)
    for (recipient, values), seqs in alike.items():
        assignments = ", ".join(f"{name} = :{name}" for name, _ in values)
        update = f"UPDATE deliveries SET {assignments} WHERE seq IN :seqs AND recipient = :to"
        act.tx.execute(update, seqs=seqs, to=recipient, **dict(values))
    _follow(act, moves, Action.CANCEL, {"reason": reason})
    for delivery in relieved:
        _end_escalation(act, delivery)
    return [after for _, after in moves]


def lapse(act: Act, delivery: DeliveryRow, reason: str) -> DeliveryRow:
    changes: dict[str, Any] = {"reason": reason, "setback": "interrupted"}
    return move(act.by_hub(), delivery, Action.RELEASE, "pending", {"reason": reason}, answered=False, **changes)


def strike(act: Act, delivery: DeliveryRow, cause: str) -> DeliveryRow:
    """The gap counts from now and doubles by strikes, since a claim or a block has reset the count of rings."""
    gap = max(ring_gap(act, delivery.strikes), (delivery.ring_at or 0) - act.now)
    changes: dict[str, Any] = {"strikes": delivery.strikes + 1, "rings": delivery.rings, "ring_at": act.now + gap}
    detail = {"reason": cause, "strikes": delivery.strikes + 1}
    return move(act.by_hub(), delivery, Action.STRIKE, "pending", detail, answered=False, reason=cause, **changes)


def keep_strikes(act: Act, delivery: DeliveryRow, strikes: int) -> None:
    act.tx.update(delivery, strikes=strikes)


def note_setback(act: Act, delivery: DeliveryRow, setback: str | None) -> DeliveryRow:
    return act.tx.update(delivery, setback=setback)


def ring_gap(act: Act, doublings: int) -> float:
    first = act.settings.ring_backoff_secs
    return min(first * (1 << min(doublings, 20)), max(act.settings.ring_backoff_max_secs, first))


def unblock(act: Act, delivery: DeliveryRow, reason: str, **changes: Any) -> DeliveryRow:
    """A task that was given no due time gets one from now, when it can first be started."""
    starts = max(act.now, delivery.starts_at)
    due = delivery.due if delivery.due_given or delivery.started else starts + act.settings.due_after_secs
    delivery = move(
        act.by_hub(), delivery, Action.UNBLOCK, "pending", {"reason": reason}, reason=reason, due=due, **changes
    )
    notify_recipient(act, delivery)
    return delivery


def withdraw(act: Act, note: DeliveryRow, reason: str) -> None:
    """Take back an automatic note whose news is out of date."""
    move(act.by_hub(), note, Action.CANCEL, "cancelled", {"reason": reason}, reason=reason)


def revive(act: Act, delivery: DeliveryRow, action: Action, detail: Mapping[str, Any], **changes: Any) -> DeliveryRow:
    """Open a closed delivery for another attempt."""
    fresh = {"attempt": delivery.attempt + 1, "attachments": "[]", "claimed_at": None, "rung_at": None, "nudged": False}
    if act.now < delivery.starts_at <= delivery.updated_at:  # It had arrived, and the clock has been set back.
        changes = {"starts_at": act.now, **changes}
    changes = {"state": "pending", "started": False, "change": None, **_UNCLOSED, **fresh, **changes}
    return move(act, delivery, action, changes.pop("state"), detail, **changes)


def amend(act: Act, delivery: DeliveryRow, rank: int, due: float | None) -> None:
    """Its state stays. So does its escalation, unless that was for a due time which has now been put off."""
    changes: dict[str, Any] = {"rank": rank}
    relieved = False
    if due is not None and delivery.closed_at is None:
        changes |= {"due": due, "due_given": True}
        deadline = escalation_time(act, changed(delivery, **changes)) or due
        if relieved := bool(delivery.escalation) and delivery.due <= act.now < due:
            changes |= {"escalate_at": deadline, "escalation": 0, "warning": None}
        elif delivery.escalate_at is not None:
            was_the_due_time = delivery.escalate_at == delivery.due
            changes["escalate_at"] = deadline if was_the_due_time else min(delivery.escalate_at, due)
    after = act.tx.update(delivery, **changes)
    act.record(Action.EDIT, after, seals=[_seal(delivery, after)])
    act.signal_change(after.recipient, after.sender)
    if relieved:
        _end_escalation(act, delivery)


def reword(act: Act, delivery: DeliveryRow, texts: Mapping[str, Any]) -> chain.Seal:
    """For an erasure, whose event takes the seal."""
    act.signal_change(delivery.recipient, delivery.sender)
    return _seal(delivery, act.tx.update(delivery, **texts))


def dismiss(act: Act, delivery: DeliveryRow) -> None:
    act.record(Action.DISMISS, act.tx.update(delivery, dismissed=True))


def set_escalation(act: Act, delivery: DeliveryRow, step: int, next_at: float | None, note: str | None = None) -> None:
    """`note` is the one that has just told its sender."""
    act.tx.update(delivery, escalation=step, escalate_at=next_at, warning=note or delivery.warning)


def count_ring(act: Act, member: str) -> None:
    """All that was due has been rung for. The gap before the next ring doubles."""
    act.tx.execute(
        "UPDATE deliveries SET rings = rings + 1, rung_at = coalesce(rung_at, :now), ring_at = :now + "
        "CASE WHEN rings > 20 OR :first * (1 << rings) > :longest THEN :longest ELSE :first * (1 << rings) END "
        "WHERE recipient = :member AND ring_at <= :now",
        member=member,
        now=act.now,
        first=float(act.settings.ring_backoff_secs),
        longest=float(max(act.settings.ring_backoff_max_secs, act.settings.ring_backoff_secs)),
    )


def ring_again(act: Act, member: str, message_ids: Sequence[str] | None = None) -> None:
    """These, or all of the member's pending mail, need not sit out the gap between rings."""
    which = "recipient = :member" if message_ids is None else "recipient = :member AND message IN :ids"
    due_now = f"UPDATE deliveries SET ring_at = :now WHERE {which} AND ring_at > :now AND starts_at <= :now"
    act.tx.execute(due_now, member=member, now=act.now, ids=list(message_ids or ()))
    act.signal_change(member)


def nudge(act: Act, delivery: DeliveryRow) -> None:
    """As `ring_again`, but only once in an attempt."""
    if not delivery.nudged:
        act.tx.update(delivery, nudged=True)
        ring_again(act, delivery.recipient, [delivery.message])


def forget_chains(act: Act, member: str) -> None:
    act.tx.execute("UPDATE deliveries SET depth = 0 WHERE recipient = :member AND closed_at IS NULL", member=member)


def correct_times(act: Act, delivery: DeliveryRow, times: Mapping[str, Any]) -> None:
    """After the clock was set back."""
    moved = act.tx.update(delivery, **times)
    act.record(Action.CLOCK, moved, seals=[_seal(delivery, moved)])
    act.signal_change(moved.recipient)


def bring_timers_back(act: Act) -> None:
    """After the clock was set back, no timer is further off than it could have been set."""
    latest = act.now + act.settings.escalate_after_secs
    for change in (
        "ring_at = :now WHERE ring_at > :now AND starts_at <= :now",
        "lease_until = :now + lease_secs WHERE lease_until > :now + lease_secs",
        "escalate_at = :patience WHERE escalate_at > :patience AND escalation = 1",
    ):
        act.tx.execute(f"UPDATE deliveries SET {change}", now=act.now, patience=latest)


def end_own_gates(act: Act, *deliveries: DeliveryRow) -> None:
    """They stay on the task, for their results and for what a person has not granted."""
    ended = "UPDATE gates SET active = FALSE, unsettled = FALSE WHERE seq IN :seqs AND recipient = :to"
    for name in {delivery.recipient for delivery in deliveries}:
        act.tx.execute(ended, seqs=[each.seq for each in deliveries if each.recipient == name], to=name)


def _with_deadline(
    act: Act, delivery: DeliveryRow, changes: dict[str, Any], *, answered: bool = True
) -> tuple[dict[str, Any], bool]:
    """Also returns whether the changes relieve it of any escalation."""
    deadline = escalation_time(act, changed(delivery, **changes))
    if relieved := deadline is None or (answered and deadline > act.now):
        changes = {"escalate_at": deadline, "escalation": 0, "warning": None} | changes
    elif deadline is not None and not delivery.escalation:
        changes = {"escalate_at": min(deadline, delivery.escalate_at or deadline)} | changes
    elif delivery.escalation == PERSON_TOLD and not alerts.is_open(act, cause_of(delivery)):
        # That person was told of a hold, whose alert may end with this move. Late mail then needs one of its own.
        changes = {"escalate_at": patience(act, delivery, act.now), "escalation": SENDER_TOLD} | changes
    return changes, relieved


def _follow(act: Act, moves: Sequence[_Move], action: Action, detail: Mapping[str, Any]) -> None:
    """The events and consequences of moves that have been stored."""
    withdrawn: dict[str, list[DeliveryRow]] = {}
    turned = []
    for before, after in moves:
        act.record(action, after, seals=[_seal(before, after)], attempt=after.attempt, **detail)
        act.signal_change(after.recipient, after.sender)
        if after.state == "cancelled" and before.closed_at is None and before.kind == "task":
            withdrawn.setdefault("reassigned" if after.reassigned_to else "cancelled", []).append(before)
        if (after.closed_at is None) != (before.closed_at is None) and after.reassigned_to is None:
            turned.append(after.message)
    for how, tasks in withdrawn.items():
        stops.after_withdrawal(act, tasks, how)
    _leave_blocks(act, [(before, after) for before, after in moves if before.state == "blocked"])
    for _, after in moves:
        if after.closed_at is not None and after.starts_at > act.now:
            outbox.withdraw(act, cause_of(after))
    if turned:
        gates.refresh(act, *turned)


def _seal(before: DeliveryRow, after: DeliveryRow) -> chain.Seal:
    return before.recipient, chain.delivery_digest(before), chain.delivery_digest(after)


def _implied(act: Act, delivery: DeliveryRow, state: str) -> dict[str, Any]:
    """What being in a state means for the other columns."""
    implied: dict[str, Any] = {"state": state, "updated_at": act.now, "ring_at": None}
    implied |= {"waiting_on": "[]", "held_by": "[]", "block_note": None, "aside": None}
    if delivery.aside or state not in OPEN_STATES:
        implied["strikes"] = 0
    if delivery.dismissed:
        implied["dismissed"] = False
    if state != "blocked":
        implied["in_review"] = False
    if state != "claimed":
        implied |= _UNCLAIMED
    if state == "pending":
        implied |= {"ring_at": max(act.now, delivery.starts_at), "rings": 0}
    if state not in OPEN_STATES:
        caller = act.caller
        implied |= {"closed_at": act.now, "closed_by": caller.member, "closed_session": caller.session}
        implied |= {"closed_session_kind": caller.kind, "closed_opened_by": caller.opened_by}
    return implied


def _leave_blocks(act: Act, moves: Sequence[_Move]) -> None:
    """What was said about a block or a hold must not outlast it."""
    end_own_gates(act, *(before for before, after in moves if after.state != "blocked" and before.waiting_on != "[]"))
    freed: dict[str, set[str]] = {}
    for before, after in moves:
        if before.in_review and not after.in_review:
            for review in (get_message(act, target) for target in names_in(before.waiting_on)):
                unfinished = "WHERE seq = :seq AND closed_at IS NULL"
                for delivery in act.tx.select(DeliveryRow, unfinished, seq=review.seq) if review else ():
                    now = "reassigned" if after.reassigned_to else after.state
                    withdraw(act, delivery, f"{before.message}, which this reviews, is {now}.")
        if before.block_note != after.block_note:
            _withdraw_unread(act, before.block_note, f"{before.message} is no longer blocked on this.")
        for target in {*names_in(before.held_by)} - {*names_in(after.held_by)}:
            freed.setdefault(target, set()).add(before.sender)
    for target, senders in freed.items():
        still_held = _senders_held_by(act, target)
        for sender in sorted(senders - still_held):
            alerts.end_alert(act, f"{hold_of(target)} {sender}")
        if not still_held:
            for note in act.tx.select(DeliveryRow, "WHERE about = :hold AND closed_at IS NULL", hold=hold_of(target)):
                withdraw(act, note, f"{target} no longer holds anything.")


def _senders_held_by(act: Act, target: str) -> set[str]:
    """Its standing is asked first, which spares a release from reading all its gates again for each waiter."""
    if not gates.standings(act, [target])[target].lost:
        return set()
    held = (
        "SELECT DISTINCT d.sender FROM gates g CROSS JOIN deliveries d "
        f"WHERE g.target = :target AND g.outcome = 'broken' AND {gates.SHUT}"
    )
    return {*act.tx.column(held, target=target)}


def _end_escalation(act: Act, delivery: DeliveryRow) -> None:
    """The cause of an escalation has ended, so nobody should still be woken or reminded about it."""
    alerts.end_alert(act, cause_of(delivery))
    _withdraw_unread(act, delivery.warning, f"{delivery.message} has moved since this was written.")


def _withdraw_unread(act: Act, note_id: str | None, reason: str) -> None:
    if note_id and (note := get_message(act, note_id)):
        for unread in act.tx.select(DeliveryRow, "WHERE seq = :seq AND state || '' = 'pending'", seq=note.seq):
            withdraw(act, unread, reason)
