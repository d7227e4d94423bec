"""Writing a message into inboxes. Members' sends, bridges, schedules and the hub's own notes all come here."""

from collections.abc import Sequence

from postbell.hub import attachments, breakers, chain, dependencies, transitions, words
from postbell.hub.announcing import tell_person
from postbell.hub.ids import new_id
from postbell.hub.operation import Act, to_json
from postbell.store.tables.mail import MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import MAX_BODY_BYTES, MAX_SUBJECT_CHARS, clip
from postbell.wire.errors import Invalid, TooLarge
from postbell.wire.mail import PRIORITIES, Send

_PREVIEW_CHARS = 120


def post(
    act: Act,
    request: Send,
    recipients: Sequence[MemberRow],
    *,
    sender: str | None = None,
    parent: MessageRow | None = None,
    origin: str | None = None,
    source: str | None = None,
    depth: int | None = None,
    calm: bool = False,
    announce: bool = True,
) -> MessageRow:
    """Store a message whose recipients and parent are already resolved and allowed.

    `source` is unique for ever. `depth` is its distance from a person; by default, one more than the sender's.
    `announce` tells human recipients on their channels.
    """
    sender = sender or act.caller.member
    starts_at, due = _times(act, request)
    # A character is at most four bytes, so most bodies need no encoding to be measured.
    if len(request.body) * 4 > MAX_BODY_BYTES and len(request.body.encode()) > MAX_BODY_BYTES:
        raise TooLarge("The body is over 1 MiB. Send it as an attachment instead.")
    waiting_on = dependencies.checked(act, request.after) if request.after else []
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
        after=to_json(waiting_on),
        expect=to_json([*dict.fromkeys(map(attachments.checked_name, request.expect))]),
        attachments=to_json(attachments.use(act, request.attachments, seq)),
        notify=request.notify,
        body=request.body,
    )
    by_member = depth is None
    if depth is None:
        depth = breakers.next_depth(act, act.tx.need(MemberRow, sender))
    names = [recipient.name for recipient in recipients]
    deliveries = [transitions.create(act, message, name, waiting_on, calm=calm, depth=depth) for name in names]
    seals: list[chain.Seal] = [(delivery.recipient, None, chain.delivery_digest(delivery)) for delivery in deliveries]
    act.record(
        "send",
        message,
        recipient=names[0] if len(names) == 1 else None,
        seals=[("", None, chain.message_digest(message)), *seals],
        to=names,
        sender=None if sender == act.caller.member else sender,
        origin=origin,
    )
    act.tx.index(seq, words.indexed(message, names))
    for recipient, delivery in zip(recipients, deliveries, strict=True):
        if announce:
            tell_person(act, delivery)
        if by_member:
            breakers.check_chain(act, recipient, depth)
    return message


def hub_note(
    act: Act,
    to: MemberRow,
    subject: str,
    body: str,
    *,
    parent: MessageRow | None = None,
    depth: int = 0,
    calm: bool = False,
) -> MessageRow:
    """A note from the hub itself."""
    note = Send(subject=clip(subject, MAX_SUBJECT_CHARS), body=body, kind="note")
    return post(act.by_hub(), note, [to], parent=parent, depth=depth, calm=calm)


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
