"""A goal depends on its parts. It has a gate on each, which stops its `done` and spares it rings, but not its work."""

from collections.abc import Sequence

from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act
from postbell.hub.core.views import commit_in
from postbell.hub.gating import releasing
from postbell.hub.mail import gates
from postbell.hub.mail.messages import deliveries_of, find_message, get_message
from postbell.hub.states import transitions
from postbell.hub.states.new_mail import hub_note
from postbell.hub.waking import leads
from postbell.store.tables.mail import DeliveryRow, GateRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.transaction import changed
from postbell.wire.base import clip
from postbell.wire.errors import Conflict, Forbidden, Invalid

MAX_PARTS = 500
"""Counted once for each recipient, since cancelling a goal moves every delivery in one transaction."""
_NAMED = 10


def to_join(act: Act, goal_id: str, behind: Sequence[GateRow] = (), *, adding: int = 1) -> MessageRow:
    """The goal, if the caller may give it this many parts, which wait behind these gates."""
    goal = find_message(act, goal_id)
    holders = _holders(act, goal)
    if not (act.caller.admin or act.caller.member in (goal.sender, *(each.recipient for each in holders))):
        raise Forbidden(f"Only the sender of {goal.id}, whoever holds it, or an admin can give it parts.", "not_yours")
    if goal.kind != "task":
        raise Invalid(f"{goal.id} is a note, and only a task can have parts.")
    if not holders:
        raise Conflict(f"{goal.id} is closed, so it takes no more parts. Reopen it first.", "closed")
    if any(holder.in_review for holder in holders):
        raise Conflict(f"{goal.id} is in review, so it takes no more parts unless it is sent back.", "in_review")
    has = act.tx.value(
        "SELECT count(*) FROM gates g CROSS JOIN messages m CROSS JOIN deliveries d WHERE g.seq = :seq "
        "AND g.kind = 'part' AND m.id = g.target AND d.seq = m.seq AND d.reassigned_to IS NULL",
        seq=goal.seq,
    )
    if has + adding > MAX_PARTS:
        raise Conflict(
            f"{goal.id} has {has} parts, counting each recipient, and can have {MAX_PARTS}. Start another goal.",
            "too_many_parts",
        )
    refuse_cycle(act, goal, behind)
    return goal


def refuse_cycle(act: Act, goal: MessageRow, behind: Sequence[GateRow]) -> None:
    if gates.leads_to(act, [gate.target for gate in behind if gate.outcome != "met"], goal.id):
        raise Conflict(
            f"A part of {goal.id} cannot wait for that: {goal.id} waits for its parts, so neither would ever start.",
            "dependency_cycle",
        )


def join(act: Act, goal: MessageRow, part: MessageRow) -> None:
    """`releasing.settle_task` then makes the goal wait, unless it is claimed."""
    act.tx.add(changed(gates.on_new_task(part.id, "part"), seq=goal.seq, unsettled=True))
    if own := act.tx.get(DeliveryRow, goal.seq, act.caller.member):
        leads.note_move(act, own)


def hand_down(act: Act, goal: MessageRow) -> None:
    """The caller has sent a plan for this goal, so its claim would only keep its seat from other work."""
    own = act.tx.get(DeliveryRow, goal.seq, act.caller.member)
    if own and own.holder == act.caller.session:
        transitions.lapse(act, own, "Its parts have been sent.")
    releasing.settle_task(act, goal.seq)


def require_parts_done(goal: DeliveryRow, own: Sequence[GateRow]) -> None:
    if not (parts := gates.unfinished_parts(own)):
        return
    lost = [gate.target for gate in parts if gate.outcome == "broken"]
    named = lost or [gate.target for gate in parts]
    listed = ", ".join(named[:_NAMED]) + f" and {len(named) - _NAMED} more" * (len(named) > _NAMED)
    if lost:
        advice = f"These failed or were cancelled: {listed}. Reopen, reassign or `waive` them, or use `fail`."
    else:
        advice = f"Still open: {listed}. You will be rung when they are done, or if one fails."
    raise Conflict(f"{goal.message} cannot be done before its parts are. {advice}", "parts_open")


def parts_changed_code(act: Act, goal: MessageRow) -> bool:
    """If so, the goal need change nothing itself."""
    delivered = act.tx.column(
        "SELECT d.change FROM gates g CROSS JOIN messages m CROSS JOIN deliveries d WHERE g.seq = :seq "
        "AND g.kind = 'part' AND m.id = g.target AND d.seq = m.seq AND d.state || '' = 'done'",
        seq=goal.seq,
    )
    return any(commit and not commit.empty for commit in map(commit_in, delivered))


def is_callers_own_part(act: Act, goal: MessageRow, part_id: str) -> bool:
    """Whoever holds a goal may do without a part that it added, as it was free not to add it."""
    part, whole = get_message(act, part_id), gates.goal_of(act, part_id)
    holds_it = any(holder.recipient == act.caller.member for holder in _holders(act, goal))
    return bool(holds_it and part and part.sender == act.caller.member and whole and whole.id == goal.id)


def after_loss(act: Act, part: MessageRow) -> None:
    """Whoever holds its goal hears of it. An agent is woken, since it may find another way."""
    if (goal := gates.goal_of(act, part.id, active=True)) is None:
        return
    own, sender = gates.of_task(act, goal.seq), answerable_for(act, part.sender)
    cause = releasing.lost_part_reason(act, part.id)
    for holder in _holders(act, goal):
        member = act.tx.need(MemberRow, holder.recipient)
        shut = gates.shut(own, member.name, started=holder.started)
        if member.kind != "human" and shut and all(gate.kind in ("part", "on") for gate in shut):
            transitions.unblock(act, holder, cause, started=True)
        elif holder.started and member.name not in (act.caller.member, sender and sender.name):
            hub_note(act, member, f"Part lost: {clip(part.subject, 200)}", f"{goal.id} cannot be done. {cause}")


def open_parts(act: Act, goal: MessageRow) -> list[DeliveryRow]:
    """Of its parts and theirs, newest first. A part that was waived is no longer the goal's business."""
    below = (
        "WITH RECURSIVE below(seq) AS (SELECT seq FROM messages WHERE seq = :seq UNION "
        "SELECT m.seq FROM below CROSS JOIN gates g CROSS JOIN messages m "
        "WHERE g.seq = below.seq AND g.kind = 'part' AND g.active AND m.id = g.target) SELECT seq FROM below"
    )
    unfinished = f"WHERE seq IN ({below}) AND seq <> :seq AND closed_at IS NULL ORDER BY seq DESC"
    return [] if _holders(act, goal) else act.tx.select(DeliveryRow, unfinished, seq=goal.seq)


def _holders(act: Act, goal: MessageRow) -> list[DeliveryRow]:
    return [delivery for delivery in deliveries_of(act, goal.seq) if delivery.closed_at is None]
