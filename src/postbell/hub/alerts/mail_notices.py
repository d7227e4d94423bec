"""Telling a person, on their channels, that mail is ready for them."""

import re

from msgspec.structs import replace

from postbell.hub.alerts import bursts, outbox, rooms
from postbell.hub.core.operation import Act
from postbell.hub.core.views import attachments_in
from postbell.hub.mail.messages import cause_of, get_message, is_recipient
from postbell.store.tables.chats import ChatPostRow
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.reviews import ReviewRow
from postbell.wire.base import abridge, clip
from postbell.wire.members import HUB

_SUBJECT_OR_ID = re.compile(r'"[^"]*"|\b[a-hjkmnp-z]{8}\b')
_OPENING_CHARS = 2000
_LOSSES = ("Failed: ", "Cancelled: ")
_SETBACKS = (*_LOSSES, "Blocked: ")


def notify_recipient(act: Act, delivery: DeliveryRow) -> None:
    if delivery.state != "pending" or act.tx.need(MemberRow, delivery.recipient).kind != "human":
        return
    message = act.tx.need(MessageRow, delivery.seq)
    if delivery.recipient == act.caller.member and message.starts_at <= act.now:
        return
    answer = f'Answer with `postbell done {message.id} --summary "…"` or `postbell fail {message.id} --reason "…"`.'
    next_step = answer if message.kind == "task" else f"`postbell show {message.id}`"
    outbox.notify(
        act,
        delivery.recipient,
        f"{message.kind.capitalize()} for {delivery.recipient} from {message.sender}: {message.subject}",
        f"{abridge(message.body, 1500)}\n\n{next_step}".strip(),
        about=cause_of(delivery),
        at=message.starts_at,
        like=_likeness(act, delivery, message),
        chat=_for_chat(act, delivery, message),
    )


def telling(text: str | None, attachments: str, post: rooms.Post, origin: ChatPostRow | None) -> rooms.Telling:
    if files := attachments_in(attachments):
        text = f"{text or ''}\n\nFiles: {', '.join(file.name for file in files)}".strip()
    return rooms.Telling(text or "", replace(post, files=tuple(file.id for file in files)), origin)


def _for_chat(act: Act, delivery: DeliveryRow, message: MessageRow) -> rooms.Telling:
    origin = rooms.origin(act, message.reply_to)
    if origin and not (origin.person == delivery.recipient and _may_show(act, origin, message)):
        origin = None
    long = len(message.body) > rooms.MAX_CHARS
    post = rooms.Post(message.id, offers=offers(act, message), attempt=delivery.attempt, long=long)
    text = (
        f"{clip(message.body, _OPENING_CHARS)}\n\nThis is only its start. All of it follows." if long else message.body
    )
    return telling(text, message.attachments, post, origin)


def _may_show(act: Act, origin: ChatPostRow, message: MessageRow) -> bool:
    """A group sees only what the recipients of its mail answer. Postbell's notes on a loss can name other mail."""
    if rooms.Room.of(origin.channel).private:
        return True
    asked = get_message(act, origin.message)
    answers = asked is not None and message.kind == "note" and is_recipient(act, message.sender, asked.seq)
    return answers and not message.subject.startswith(_LOSSES)


def offers(act: Act, message: MessageRow) -> tuple[str, ...]:
    """The ways in which a person can decide on it."""
    if message.kind != "task":
        return ()
    if act.tx.get(ReviewRow, message.seq):
        return "accept", "send_back"
    is_approval = act.tx.value("SELECT 1 FROM gates WHERE seq = :seq AND kind = 'about'", seq=message.seq)
    return ("approve", "refuse") if is_approval else ("approve", "refuse", "answer")


def _likeness(act: Act, delivery: DeliveryRow, note: MessageRow) -> str | None:
    """Only the notes that Postbell writes about work come in bursts. What a member wrote is always told at once."""
    automatic = note.sender == HUB or (note.reply_to and note.subject.startswith(_SETBACKS))
    if note.kind != "note" or note.starts_at > act.now or not automatic:
        return None
    task = get_message(act, note.reply_to) if note.reply_to else None
    # Later paragraphs list what the failure holds, or a job's output. The hub's own words name other mail too.
    cause = note.body.partition("\n\n")[0]
    text = f"{note.subject.partition(':')[0]} {_SUBJECT_OR_ID.sub('', cause) if note.sender == HUB else cause}"
    return bursts.likeness(delivery.recipient, text, task.subject if task else None, note.reply_to, note.sender)
