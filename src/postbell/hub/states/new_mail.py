"""Writing a message into inboxes. Members' sends, bridges, schedules and the hub's own notes all come here."""

from collections.abc import Sequence
from typing import Any

from postbell.hub.alerts.mail_notices import notify_recipient
from postbell.hub.core import chain
from postbell.hub.core.actions import Action
from postbell.hub.core.ids import new_id
from postbell.hub.core.operation import Act, to_json
from postbell.hub.mail import attachments, gates, words
from postbell.hub.states import breakers, transitions
from postbell.store.tables.mail import GateRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.transaction import changed
from postbell.wire.base import MAX_BODY_BYTES, MAX_SUBJECT_CHARS, clip
from postbell.wire.errors import Invalid, TooLarge
from postbell.wire.mail import PRIORITIES, Attachment, Send

_PREVIEW_CHARS = 120


def store_message(
    act: Act,
    request: Send,
    recipients: Sequence[MemberRow],
    *,
    sender: str | None = None,
    parent: MessageRow | None = None,
    origin: str | None = None,
    source: str | None = None,
    depth: int | None = None,
    late_only_when_due: bool = False,
    announce: bool = True,
    behind: Sequence[GateRow] = (),
    files: Sequence[Attachment] = (),
    about: str | None = None,
) -> MessageRow:
    """Store a message whose recipients and parent are already resolved and allowed.

    `source` is unique for ever. `depth` is its distance from a person; by default, one more than the sender's.
    `announce` tells human recipients on their channels. `behind` are its gates, and `files` are attached unchecked.
    `about` names what a note tells of, so that it can be withdrawn when that ends.
    """
    sender = sender or act.caller.member
    starts_at, due = _times(act, request)
    # A character is at most four bytes, so most bodies need no encoding to be measured.
    if len(request.body) * 4 > MAX_BODY_BYTES and len(request.body.encode()) > MAX_BODY_BYTES:
        raise TooLarge("The body is over 1 MiB. Send it as an attachment instead.")
    seq, message_id = chain.head(act.tx)[0] + 1, new_id()
    message = act.tx.insert(
        MessageRow,
        seq=seq,
        id=message_id,
        sender=sender,
        origin=origin,
        source=source,
        kind=kind_of(request),
        rank=PRIORITIES.index(request.priority),
        subject=_subject(request, parent),
        preview=clip(" ".join(request.body[: _PREVIEW_CHARS * 2].split()), _PREVIEW_CHARS),
        created_at=act.now,
        starts_at=starts_at,
        due=due,
        thread=parent.thread if parent else message_id,
        reply_to=parent.id if parent else None,
        after=to_json([gate.target for gate in behind if gate.kind == "after" and gate.active]),
        expect=to_json([*dict.fromkeys(map(attachments.checked_name, request.expect))]),
        attachments=to_json(attachments.use(act, request.attachments, seq) + attachments.share(act, files, seq)),
        notify=request.notify,
        body=request.body,
        once=request.once,
    )
    by_member = depth is None
    if depth is None:
        depth = breakers.next_depth(act, act.tx.need(MemberRow, sender))
    names = [recipient.name for recipient in recipients]
    start: dict[str, Any] = {"depth": depth, "due_given": request.due is not None, "about": about}
    if behind:
        own = [act.tx.add(changed(gate, seq=seq)) for gate in behind]
        start |= gates.blocking(act, gates.shut(own, "", started=False))
    deliveries = [
        transitions.create(act, message, name, late_only_when_due=late_only_when_due, **start) for name in names
    ]
    seals: list[chain.Seal] = [(delivery.recipient, None, chain.delivery_digest(delivery)) for delivery in deliveries]
    act.record(
        Action.SEND,
        message,
        recipient=names[0] if len(names) == 1 else None,
        seals=[("", None, chain.message_digest(message)), *seals],
        to=names,
        sender=None if sender == act.caller.member else sender,
        origin=origin,
        after_end=request.after_end or None,
        approve=request.approve,
        once=request.once or None,
        part_of=request.part_of,
        review=request.review or None,
    )
    words.index(act, message, deliveries)
    for recipient, delivery in zip(recipients, deliveries, strict=True):
        if announce:
            notify_recipient(act, delivery)
        if by_member:
            breakers.check_chain(act, recipient, depth)
    return message


def hub_note(act: Act, to: MemberRow, subject: str, body: str, *, depth: int = 0, **options: Any) -> MessageRow:
    """A note from the hub itself. It takes the options of `store_message`."""
    note = Send(subject=clip(subject, MAX_SUBJECT_CHARS), body=body, kind="note")
    return store_message(act.by_hub(), note, [to], depth=depth, **options)


def kind_of(request: Send) -> str:
    return request.kind or ("note" if request.reply_to else "task")


def _subject(request: Send, parent: MessageRow | None) -> str:
    if subject := " ".join((request.subject or "").splitlines()).strip():
        return subject
    if parent is None:
        raise Invalid("A message needs a subject. Say in one line what it is about.")
    return clip(f"Re: {parent.subject.removeprefix('Re: ')}", MAX_SUBJECT_CHARS)


def _times(act: Act, request: Send) -> tuple[float, float]:
    starts_at = max(request.at.timestamp(), act.now) if request.at else act.now
    due = request.due.timestamp() if request.due else starts_at + act.settings.due_after_secs
    if due < starts_at and starts_at > act.now:
        raise Invalid("`due` is before `at`, so it would be overdue on arrival. Move one of them.")
    return starts_at, due
