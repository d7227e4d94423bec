"""What follows when a task closes: who hears of it, and what it releases or holds."""

from collections.abc import Sequence
from typing import Any

from postbell.hub.alerts import outbox, rooms
from postbell.hub.alerts.mail_notices import telling
from postbell.hub.core.capabilities import THE_HUB
from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act
from postbell.hub.core.views import attachments_in
from postbell.hub.gating import approvals, goals, holds, releasing
from postbell.hub.states.new_mail import store_message
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.reviews import ReviewRow
from postbell.wire.base import MAX_SUBJECT_CHARS, clip
from postbell.wire.mail import PRIORITIES, Attachment, Send


def after_done(act: Act, message: MessageRow, delivery: DeliveryRow) -> None:
    if message.notify and (sender := other_side(act, message)):
        if sender.kind == "human":
            title = f"Done by {delivery.recipient}: {message.subject}"
            chat = telling(
                delivery.summary, delivery.attachments, rooms.Post(message.id), rooms.origin(act, message.id)
            )
            outbox.notify(act, sender.name, title, f"{delivery.summary}\n\n`postbell show {message.id}`", chat=chat)
        else:
            write_note(act, message, [sender], "Done", delivery.summary or "", attachments_in(delivery.attachments))


def after_loss(act: Act, message: MessageRow, delivery: DeliveryRow) -> None:
    """It failed or was cancelled. Its sender reads in one note both that, and what it holds."""
    approvals.withdraw_requests(act, delivery)
    goals.after_loss(act, message)
    behind = holds.behind(act, message.id)
    is_review = act.tx.get(ReviewRow, message.seq) is not None
    if sender := other_side(act.by_hub() if is_review else act, message):
        body = delivery.reason or f"{act.caller.member} cancelled it for {delivery.recipient}."
        if is_review:
            ways = f"`postbell reopen {message.id}` or `postbell reassign {message.id} NAME`"
            body += f"\n\n{message.reply_to} is held until it is reviewed. The ways out: {ways}."
        if held := behind.pop(sender.name, None):
            body += f"\n\n{holds.explanation(act, message.id, held)}"
        write_note(act, message, [sender], delivery.state.capitalize(), body)
    # A private chat gets that note, unless the loss was its own person's act.
    if (origin := rooms.origin(act, message.id)) and not (sender and rooms.Room.of(origin.channel).private):
        outbox.to_origin(act, origin, f"{delivery.state.capitalize()}: {message.subject}", delivery.reason or "")
    holds.tell(act, message.id, behind)
    releasing.settle(act)


def other_side(act: Act, message: MessageRow) -> MemberRow | None:
    """Who hears what the caller did with a task. Nobody hears of their own act, or of what became of a note."""
    sender = answerable_for(act, message.sender)
    return sender if message.kind == "task" and sender and sender.name != act.caller.member else None


def write_note(
    act: Act,
    task: MessageRow,
    to: Sequence[MemberRow],
    outcome: str,
    body: str,
    files: Sequence[Attachment] = (),
    **options: Any,
) -> MessageRow:
    subject = clip(f"{outcome}: {task.subject}", MAX_SUBJECT_CHARS)
    note = Send(subject=subject, body=body, kind="note", priority=PRIORITIES[task.rank])
    depth = 0 if act.caller is THE_HUB else None
    return store_message(act, note, to, parent=task, files=files, depth=depth, **options)
