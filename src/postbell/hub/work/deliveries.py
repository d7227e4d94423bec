"""What a recipient's main session does with its mail: claim, progress, block, done, fail."""

from typing import Any

from msgspec import structs

from postbell.hub.core import chain, portions, views
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, Step, required_text, to_json, writes
from postbell.hub.core.provenance import run_behind
from postbell.hub.core.views import when
from postbell.hub.gating import approvals, goals, outcomes, releasing, reviews, strikes
from postbell.hub.mail import attachments, gates, words
from postbell.hub.mail.messages import deliveries_of, find_message
from postbell.hub.states import breakers, transitions
from postbell.hub.states.deadlines import LONGEST_LEASE_SECS
from postbell.hub.waking import leads, rests
from postbell.hub.work import finishing
from postbell.store.tables.mail import ClaimRow, DeliveryRow, GateRow, MessageRow
from postbell.store.transaction import changed
from postbell.wire.base import Page
from postbell.wire.errors import Conflict, Forbidden, Invalid
from postbell.wire.mail import Block, Claim, Delivery, Done, DoneNotes, Fail, Finished, Progress
from postbell.wire.members import HUB


@writes(Capability.WORK, names_message=True)
def claim(act: Act, message_id: str, request: Claim) -> Delivery:
    _, delivery = _own(act, message_id)
    return views.delivery(_take(act, delivery, request))


@writes(Capability.WORK, names_message=True)
def progress(act: Act, message_id: str, request: Progress) -> Delivery:
    """Without a claim, it takes one."""
    _, delivery = _own(act, message_id)
    note = required_text(request.note, "Say in `note` what is finished and what the next step is.")
    if delivery.holder != act.caller.session:
        _require_current(act, delivery)
        delivery = _take(act, delivery, Claim())
    until = act.now + (delivery.lease_secs or act.settings.claim_lease_secs)
    changes: dict[str, Any] = {
        "progress": note,
        "lease_until": until,
        "moved": leads.is_new_progress(act, delivery, note),
    }
    return views.delivery(_answer(act, delivery, Action.PROGRESS, "claimed", {"note": note}, **changes))


@writes(Capability.WORK, names_message=True)
def block(act: Act, message_id: str, request: Block) -> Delivery:
    message, delivery = _own(act, message_id)
    reason = required_text(request.reason, "Say in `reason` what this is waiting for.")
    _require_current(act, delivery)
    strikes.require_not_aside(act, delivery)
    own = gates.of_task(act, message.seq)
    shut = gates.shut(own, delivery.recipient, started=delivery.started)
    if delivery.in_review or any(gate.outcome == "broken" and gate.kind != "on" for gate in shut):
        _require_released(act, delivery, own)
    added = gates.drafted(act, gates.named(request.on, "on"), delivery.recipient) if request.on else []
    targets = [*dict.fromkeys(gate.target for gate in (*shut, *added) if not gate.target.startswith(gates.UNASKED))]
    gates.refuse_cycle(act, delivery, [gate.target for gate in added if gate.outcome == "open"])
    for gate in added:
        if earlier := act.tx.get(GateRow, message.seq, gate.recipient, gate.target):
            act.tx.update(earlier, active=True)
        else:
            act.tx.add(changed(gate, seq=message.seq))
    outlook = {gate.outcome for gate in (*shut, *added)}
    note = None
    if message.kind == "task" and (not targets or ("open" in outlook and "broken" not in outlook)):
        ending = f"It waits for {', '.join(targets)}." if targets else "A reply to this note releases it."
        to = [sender] if (sender := outcomes.other_side(act, message)) else []
        if to or not targets:
            note = outcomes.write_note(act, message, to, "Blocked", f"{reason}\n\n{ending}", announce=not targets).id
    changes: dict[str, Any] = {"reason": reason, "waiting_on": to_json(targets), "block_note": note}
    changes["moved"] = not targets or "open" in outlook
    started = all(gate.kind == "on" for gate in shut)
    _answer(
        act, delivery, Action.BLOCK, "blocked", {"reason": reason, "on": targets or None}, started=started, **changes
    )
    if targets:
        releasing.settle_task(act, message.seq)
    answer = views.delivery(act.tx.need(DeliveryRow, message.seq, delivery.recipient))
    if answer.state == "pending":
        answer.reason = f"There is nothing to wait for, so go on with it. {answer.reason}"
    return answer


@writes(Capability.WORK, names_message=True)
def done(act: Act, message_id: str, request: Done) -> Finished:
    delivery = _finish(act, *_own(act, message_id), request)
    releasing.settle(act)
    return Finished(**structs.asdict(views.delivery(delivery)), next=leads.what_is_next(act))


def _note_steps(act: Act, request: DoneNotes) -> list[Step]:
    """Every note is checked before the first is closed."""
    ids = [*dict.fromkeys(request.ids)]
    if len(parts := portions.cut(ids, lambda _: portions.MOVE)) == 1:
        return []
    for message_id in ids:
        if not _is_finished(act, delivery := _own_note(act, message_id)[1]):
            _require_current(act, delivery)
            own = gates.of_task(act, delivery.seq)
            _require_released(act, delivery, own)
            approvals.require_granted(act, own, delivery)
    return portions.paged(done_notes, [*map(DoneNotes, parts)])


@writes(Capability.WORK, name="done", steps=_note_steps)
def done_notes(act: Act, request: DoneNotes) -> Page[Delivery]:
    closed = []
    for message_id in dict.fromkeys(request.ids):
        closed.append(views.delivery(_finish(act, *_own_note(act, message_id), Done())))
    releasing.settle(act)
    return Page(closed)


@writes(Capability.WORK, names_message=True)
def fail(act: Act, message_id: str, request: Fail) -> Delivery:
    message, delivery = _own(act, message_id)
    reason = required_text(request.reason, "Say in `reason` why this could not, or will not, be done.")
    if delivery.state != "failed":
        _require_current(act, delivery)
        if delivery.in_review:
            reviews.require_not_landing(act, delivery)
        delivery = _close(act, delivery, Action.FAIL, "failed", {"reason": reason}, reason=reason)
        outcomes.after_loss(act, message, delivery)
    return views.delivery(delivery)


def end_lapsed_claims(act: Act) -> None:
    for delivery in act.tx.select(DeliveryRow, "WHERE lease_until <= :now LIMIT 500", now=act.now):
        strikes.lapse(act, delivery, "Its claim ran out without being renewed.")


def _own(act: Act, message_id: str) -> tuple[MessageRow, DeliveryRow]:
    message = find_message(act, message_id)
    if delivery := act.tx.get(DeliveryRow, message.seq, act.caller.member):
        leads.require_allowed(act, message)
        return message, delivery
    if not (act.caller.admin or message.sender == act.caller.member):
        raise Forbidden(f"{message.id} is not in your inbox. Only its recipient can work on it.", "not_recipient")
    names = ", ".join(row.recipient for row in deliveries_of(act, message.seq)) or "nobody"
    raise Forbidden(
        f"{message.id} is for {names}, and only a recipient's own main session can work on it or mark it done. "
        f"To take it back, use `postbell cancel {message.id}` or `postbell reassign {message.id}`.",
        "not_recipient",
    )


def _own_note(act: Act, message_id: str) -> tuple[MessageRow, DeliveryRow]:
    message, delivery = _own(act, message_id)
    if message.kind == "task":
        raise Invalid(
            f"{message.id} is a task, so nothing was closed. Tasks are finished one at a time, each with "
            f'its own summary: `postbell done {message.id} --summary "…"`.',
            "not_a_note",
        )
    return message, delivery


def _is_finished(act: Act, delivery: DeliveryRow) -> bool:
    """By this session, or by the hub, which may withdraw its own note while that is being read."""
    withdrawn = delivery.closed_by == HUB and delivery.kind == "note"
    return withdrawn or (delivery.state == "done" and delivery.closed_session == act.caller.session)


def _take(act: Act, delivery: DeliveryRow, request: Claim) -> DeliveryRow:
    _require_free(act, delivery)
    _require_released(act, delivery, gates.of_task(act, delivery.seq))
    renewal = delivery.holder == act.caller.session
    attempt = delivery.attempt + (
        not renewal and delivery.claimed_at is not None and not rests.cut_short(act, delivery)
    )
    lease = min(request.lease_seconds or delivery.lease_secs or act.settings.claim_lease_secs, LONGEST_LEASE_SECS)
    since = chain.head(act.tx)[0]
    if (earlier := act.tx.get(ClaimRow, delivery.seq, act.caller.session)) is None:
        act.tx.insert(ClaimRow, seq=delivery.seq, session=act.caller.session, attempt=attempt, since=since)
    else:
        # A lease that ran out did not interrupt the work, so a reply from before that is still news.
        afresh = not renewal and finishing.last_ready(act, delivery) > earlier.since
        act.tx.update(earlier, attempt=attempt, since=since if afresh else earlier.since)
    breakers.note_answer(act, delivery)
    return transitions.move(
        act,
        delivery,
        Action.CLAIM,
        "claimed",
        {"estimate_seconds": request.estimate_seconds},
        attempt=attempt,
        holder=act.caller.session,
        started=True,
        reason=None,
        lease_secs=lease,
        lease_until=act.now + lease,
        estimate_at=act.now + request.estimate_seconds if request.estimate_seconds else delivery.estimate_at,
        claimed_at=delivery.claimed_at or act.now,
    )


def _finish(act: Act, message: MessageRow, delivery: DeliveryRow, request: Done) -> DeliveryRow:
    if request.attempt is not None and request.attempt != delivery.attempt:
        raise _stale(delivery, request.attempt)
    if _is_finished(act, delivery):
        return delivery
    _require_current(act, delivery)
    summary, own = request.summary.strip(), gates.of_task(act, message.seq)
    _require_released(act, delivery, own)
    goals.require_parts_done(delivery, own)
    approvals.require_granted(act, own, delivery)
    files = attachments.use(act, request.attachments, message.seq)
    reviews.require_verdict(act, message, request)
    summary = summary or ("Accepted." if request.verdict == "accept" else "")
    if message.kind == "task":
        required_text(
            summary, "A task needs a summary of what was done. If it was not done, use `fail` with the reason."
        )
        if not files and request.verdict != "send_back":
            finishing.require_a_result(act, message, summary)
        finishing.require_deliverables(act, message, delivery, files)
        finishing.require_replies_read(act, message, delivery)
    detail = {"summary": summary or None, "attachments": [file.name for file in files] or None}
    detail |= {"files": [file.id for file in files] or None, "kind": "note" if message.kind == "note" else None}
    if act.caller.run:
        detail |= run_behind(act, act.caller.session)
    changes = {"summary": summary or None, "attachments": to_json(files), "reason": None}
    breakers.note_finished(act, message)
    if reviews.is_needed(act, message):
        delivery = _close(act, delivery, Action.SUBMIT, "blocked", detail, in_review=True, **changes)
        words.index(act, message)
        return reviews.submit(act, message, delivery)
    detail["verdict"] = changes["verdict"] = request.verdict
    delivery = _close(act, delivery, Action.DONE, "done", detail, **changes)
    if summary or files:
        words.index(act, message)
    outcomes.after_done(act, message, delivery)
    if request.verdict:
        reviews.after_verdict(act, delivery, request)
    return delivery


def _close(
    act: Act, delivery: DeliveryRow, action: Action, state: str, detail: dict[str, Any], **changes: Any
) -> DeliveryRow:
    if own := act.tx.get(ClaimRow, delivery.seq, act.caller.session):
        act.tx.delete(own)
    return _answer(act, delivery, action, state, detail, claimed_at=delivery.claimed_at or act.now, **changes)


def _answer(
    act: Act,
    delivery: DeliveryRow,
    action: Action,
    state: str,
    detail: dict[str, Any],
    *,
    moved: bool = True,
    **changes: Any,
) -> DeliveryRow:
    """A repeated note, or a block on finished work, is an answer that has not `moved` anything."""
    breakers.note_answer(act, delivery)
    if moved:
        leads.note_move(act, delivery)
        changes |= {"strikes": 0, "setback": None}
    return transitions.move(act, delivery, action, state, detail, **{"started": True, "redirects": 0, **changes})


def _require_free(act: Act, delivery: DeliveryRow) -> None:
    message_id = delivery.message
    if delivery.reassigned_to:
        raise Conflict(f"{message_id} was reassigned to {delivery.reassigned_to}. Stop working on it.", "reassigned")
    if delivery.closed_by == HUB and delivery.reason:
        raise Conflict(f"{message_id} was withdrawn, so no answer to it counts. {delivery.reason}", "closed")
    if delivery.closed_at is not None:
        raise Conflict(
            f"{message_id} was already marked {delivery.state} by {delivery.closed_by}. Nothing more is needed; "
            "its sender can reopen it.",
            "closed",
        )
    if delivery.starts_at > act.now:
        raise Conflict(
            f"{message_id} does not start until {when(delivery.starts_at):%Y-%m-%d %H:%M} UTC. You will be rung then.",
            "not_started",
        )
    if delivery.holder not in (None, act.caller.session) and (delivery.lease_until or 0) > act.now:
        raise Conflict(
            f"Another session, {delivery.holder}, holds the claim on {message_id}. Leave it to that one; "
            f"it is free again in {views.span((delivery.lease_until or 0) - act.now)} unless renewed.",
            "claimed",
        )


def _require_current(act: Act, delivery: DeliveryRow) -> None:
    _require_free(act, delivery)
    if (own := act.tx.get(ClaimRow, delivery.seq, act.caller.session)) and own.attempt != delivery.attempt:
        raise _stale(delivery, own.attempt)


def _require_released(act: Act, delivery: DeliveryRow, own: list[GateRow]) -> None:
    """Judged by the gates themselves, since after a large release the delivery may be a moment behind them."""
    strikes.require_not_aside(act, delivery)
    if delivery.in_review:
        raise Conflict(
            f"{delivery.message} is in review, so it cannot change. You will be rung if it is sent back.", "in_review"
        )
    shut = [gate for gate in gates.shut(own, delivery.recipient, started=delivery.started) if gate.kind != "part"]
    if broken := [gate for gate in shut if gate.outcome == "broken" and gate.kind != "on"]:
        cause = gates.ending(act, broken[0].target, shared=broken[0].shared)
        raise Conflict(
            f"{delivery.message} is held, so do not work on it. Its sender has been told, and you will be rung if it "
            f"is released. It waits for {cause}",
            "held",
        )
    if waiting := [gate.target.replace(gates.UNASKED, "a yes from ") for gate in shut if gate.outcome == "open"]:
        raise Conflict(
            f"{delivery.message} is waiting for {', '.join(waiting)}. You will be rung when that is done.",
            "dependency_open",
        )


def _stale(delivery: DeliveryRow, attempt: int) -> Conflict:
    return Conflict(
        f"{delivery.message} is on attempt {delivery.attempt}, and this is from attempt {attempt}. "
        f"Read it again, then claim it if it still needs doing.",
        "stale_attempt",
    )
