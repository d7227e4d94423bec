"""What a recipient's main session does with its mail: claim, progress, block, done, fail."""

from collections.abc import Sequence
from typing import Any

from postbell.hub import attachments, breakers, dependencies, outbox, transitions, views
from postbell.hub.capabilities import Capability
from postbell.hub.ids import new_id
from postbell.hub.members import answerable_for
from postbell.hub.messages import BLOCK_NOTE, deliveries_of, find_message
from postbell.hub.operation import Act, to_json, writes
from postbell.hub.posting import post
from postbell.hub.views import names_in, when
from postbell.store.tables.mail import ClaimRow, DeliveryRow, MessageRow
from postbell.wire.base import MAX_SUBJECT_CHARS, Page, clip
from postbell.wire.errors import Conflict, Forbidden, Invalid
from postbell.wire.mail import PRIORITIES, Block, Claim, Delivery, Done, DoneNotes, Fail, Progress, Send
from postbell.wire.members import HUB


@writes(Capability.WORK)
def claim(act: Act, message_id: str, request: Claim) -> Delivery:
    _, delivery = _own(act, message_id)
    return views.delivery(_take(act, delivery, request))


@writes(Capability.WORK)
def progress(act: Act, message_id: str, request: Progress) -> Delivery:
    """Without a claim, it takes one."""
    _, delivery = _own(act, message_id)
    note = _required(request.note, "Say in `note` what is finished and what the next step is.")
    if delivery.holder != act.caller.session:
        _require_current(act, delivery)
        delivery = _take(act, delivery, Claim())
    until = act.now + (delivery.lease_secs or act.settings.claim_lease_secs)
    return views.delivery(
        _answer(act, delivery, "progress", "claimed", {"note": note}, progress=note, lease_until=until)
    )


@writes(Capability.WORK)
def block(act: Act, message_id: str, request: Block) -> Delivery:
    message, delivery = _own(act, message_id)
    reason = _required(request.reason, "Say in `reason` what this is waiting for.")
    _require_current(act, delivery)
    targets = [*dict.fromkeys([*_open_dependencies(act, delivery), *dependencies.checked(act, request.on)])]
    dependencies.refuse_cycle(act, message.id, targets)
    detail = {"reason": reason, "on": targets or None}
    delivery = _answer(act, delivery, "block", "blocked", detail, reason=reason, waiting_on=to_json(targets))
    delivery = transitions.settle(act, delivery)
    if delivery.state == "blocked":
        ending = f"It waits for {', '.join(targets)}." if targets else "A reply to this note releases it."
        _tell_sender(
            act, message, "Blocked", f"{reason}\n\n{ending}", announce=not targets, source=f"{BLOCK_NOTE}{new_id()}"
        )
    return views.delivery(delivery)


@writes(Capability.WORK)
def done(act: Act, message_id: str, request: Done) -> Delivery:
    return views.delivery(_finish(act, *_own(act, message_id), request))


@writes(Capability.WORK, name="done")
def done_notes(act: Act, request: DoneNotes) -> Page[Delivery]:
    closed = []
    for message_id in dict.fromkeys(request.ids):
        message, delivery = _own(act, message_id)
        if message.kind == "task":
            raise Invalid(
                f"{message.id} is a task, so nothing was closed. Tasks are finished one at a time, each with "
                f'its own summary: `postbell done {message.id} --summary "…"`.',
                "not_a_note",
            )
        closed.append(views.delivery(_finish(act, message, delivery, Done())))
    return Page(closed)


@writes(Capability.WORK)
def fail(act: Act, message_id: str, request: Fail) -> Delivery:
    message, delivery = _own(act, message_id)
    reason = _required(request.reason, "Say in `reason` why this could not, or will not, be done.")
    if delivery.state != "failed":
        _require_current(act, delivery)
        delivery = _close(act, delivery, "fail", "failed", {"reason": reason}, reason=reason)
        _tell_sender(act, message, "Failed", reason)
    return views.delivery(delivery)


def end_lapsed_claims(act: Act) -> None:
    for delivery in act.tx.select(DeliveryRow, "WHERE lease_until <= :now LIMIT 500", now=act.now):
        transitions.lapse(act, delivery, "Its claim ran out without being renewed.")


def _own(act: Act, message_id: str) -> tuple[MessageRow, DeliveryRow]:
    message = find_message(act, message_id)
    if delivery := act.tx.get(DeliveryRow, message.seq, act.caller.member):
        return message, delivery
    if not (act.caller.admin or message.sender == act.caller.member):
        raise Forbidden(f"{message.id} is not in your inbox. Only its recipient can work on it.", "not_recipient")
    names = ", ".join(row.recipient for row in deliveries_of(act, message.seq)) or "nobody"
    raise Forbidden(
        f"{message.id} is for {names}, and only a recipient's own main session can work on it or mark it done. "
        f"To take it back, use `postbell cancel {message.id}` or `postbell reassign {message.id}`.",
        "not_recipient",
    )


def _take(act: Act, delivery: DeliveryRow, request: Claim) -> DeliveryRow:
    _require_free(act, delivery)
    _require_unblocked(act, delivery)
    renewal = delivery.holder == act.caller.session
    attempt = delivery.attempt + (not renewal and delivery.claimed_at is not None)
    lease = request.lease_seconds or delivery.lease_secs or act.settings.claim_lease_secs
    if earlier := act.tx.get(ClaimRow, delivery.seq, act.caller.session):
        act.tx.update(earlier, attempt=attempt)
    else:
        act.tx.insert(ClaimRow, seq=delivery.seq, session=act.caller.session, attempt=attempt)
    breakers.note_answer(act, delivery, moved=False)
    return transitions.move(
        act,
        delivery,
        "claim",
        "claimed",
        {"estimate_seconds": request.estimate_seconds},
        attempt=attempt,
        holder=act.caller.session,
        reason=None,
        lease_secs=lease,
        lease_until=act.now + lease,
        estimate_at=act.now + request.estimate_seconds if request.estimate_seconds else delivery.estimate_at,
        claimed_at=delivery.claimed_at or act.now,
    )


def _finish(act: Act, message: MessageRow, delivery: DeliveryRow, request: Done) -> DeliveryRow:
    if request.attempt is not None and request.attempt != delivery.attempt:
        raise _stale(delivery, request.attempt)
    if delivery.state == "done" and delivery.closed_session == act.caller.session:
        return delivery
    if delivery.closed_by == HUB:
        return delivery  # The hub withdrew its own note while it was being read, which is no fault of the reader's.
    _require_current(act, delivery)
    _require_unblocked(act, delivery)
    summary = request.summary.strip()
    if message.kind == "task":
        _required(summary, "A task needs a summary of what was done. If it was not done, use `fail` with the reason.")
    files = attachments.use(act, request.attachments, message.seq)
    delivered = {file.name.casefold() for file in files}
    if missing := [name for name in names_in(message.expect) if name.casefold() not in delivered]:
        raise Conflict(
            f"{message.id} asks for {', '.join(missing)}, which is not attached, so it is still {delivery.state}. "
            f"Attach it (`--attach {missing[0]}`), or use `fail` with the reason.",
            "missing_deliverable",
        )
    detail = {"summary": summary or None, "attachments": [file.name for file in files] or None}
    if message.kind == "note":
        detail["kind"] = "note"
    changes = {"summary": summary or None, "attachments": to_json(files), "reason": None}
    delivery = _close(act, delivery, "done", "done", detail, **changes)
    sender = answerable_for(act, message.sender)
    if message.notify and message.kind == "task" and sender and sender.name != act.caller.member:
        if sender.kind == "human":
            title = f"Done by {act.caller.member}: {message.subject}"
            outbox.notify(act, sender.name, title, f"{summary}\n\n`postbell show {message.id}`")
        else:
            _tell_sender(act, message, "Done", summary, files=[file.id for file in files])
    return delivery


def _close(
    act: Act, delivery: DeliveryRow, action: str, state: str, detail: dict[str, Any], **changes: Any
) -> DeliveryRow:
    if own := act.tx.get(ClaimRow, delivery.seq, act.caller.session):
        act.tx.delete(own)
    return _answer(act, delivery, action, state, detail, claimed_at=delivery.claimed_at or act.now, **changes)


def _answer(
    act: Act, delivery: DeliveryRow, action: str, state: str, detail: dict[str, Any], **changes: Any
) -> DeliveryRow:
    breakers.note_answer(act, delivery, moved=True)
    return transitions.move(act, delivery, action, state, detail, **changes)


def _tell_sender(
    act: Act, message: MessageRow, outcome: str, body: str, *, files: Sequence[str] = (), **options: Any
) -> None:
    sender = answerable_for(act, message.sender)
    if message.kind == "task" and sender and sender.name != act.caller.member:
        note = Send(
            subject=clip(f"{outcome}: {message.subject}", MAX_SUBJECT_CHARS),
            body=body,
            kind="note",
            priority=PRIORITIES[message.rank],
            attachments=[*files],
        )
        post(act, note, [sender], parent=message, **options)


def _required(text: str, advice: str) -> str:
    if not text.strip():
        raise Invalid(advice, "text_required")
    return text.strip()


def _require_free(act: Act, delivery: DeliveryRow) -> None:
    message_id = delivery.message
    if delivery.reassigned_to:
        raise Conflict(f"{message_id} was reassigned to {delivery.reassigned_to}. Stop working on it.", "reassigned")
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


def _require_unblocked(act: Act, delivery: DeliveryRow) -> None:
    if waiting := _open_dependencies(act, delivery):
        raise Conflict(
            f"{delivery.message} is waiting for {', '.join(waiting)}. You will be rung when that ends.",
            "dependency_open",
        )


def _open_dependencies(act: Act, delivery: DeliveryRow) -> list[str]:
    return dependencies.standing(act, names_in(delivery.waiting_on), delivery).open


def _stale(delivery: DeliveryRow, attempt: int) -> Conflict:
    return Conflict(
        f"{delivery.message} is on attempt {delivery.attempt}, and this is from attempt {attempt}. "
        f"Read it again, then claim it if it still needs doing.",
        "stale_attempt",
    )
