"""What a person did in a chat, in the same terms for every service, and the posts that it refers to."""

import msgspec
from msgspec import Struct

from postbell.hub.alerts import outbox, rooms
from postbell.hub.alerts.rooms import Post, Room
from postbell.hub.core.capabilities import Caller
from postbell.hub.core.operation import Act, to_json
from postbell.hub.mail import attachments
from postbell.hub.mail.messages import get_message
from postbell.store.tables.alerts import NoticeRow
from postbell.store.tables.chats import ChatPostRow
from postbell.store.tables.mail import AttachmentRow


class Update(Struct, frozen=True, kw_only=True):
    """A message to the bot, or the press of a `button` under the post `parent`."""

    key: str
    """The same each time that the service delivers it."""
    room: Room
    account: str
    ref: str = ""
    thread: str | None = None
    """Where an answer to it goes. Only its service reads this."""
    parent: str | None = None
    in_thread: bool = False
    """The service says only which thread it is in, so `parent` is that thread's first post."""
    text: str = ""
    button: str | None = None
    attachments: tuple[str, ...] = ()
    place: str | None = None
    """For a service that does not keep updates: where to read on from after this one. Later ones sort higher."""


def parent_of(act: Act, update: Update) -> ChatPostRow | None:
    """In a thread, a person answers the last thing that the bot said there before they wrote."""
    channel, latest = update.room.channel, None
    if update.in_thread:
        earlier = "WHERE thread = :thread AND channel = :channel AND NOT asked AND ref < :ref ORDER BY ref DESC"
        latest = act.tx.first(ChatPostRow, earlier, thread=update.parent, channel=channel, ref=update.ref)
    return latest or (act.tx.get(ChatPostRow, channel, update.parent) if update.parent else None)


def note_origin(act: Act, update: Update, message_id: str) -> None:
    values = {"thread": update.thread, "message": message_id, "person": act.caller.member, "asked": True}
    act.tx.put(ChatPostRow, update.room.channel, update.ref, **values)


def whole_text(act: Act, message_id: str) -> str:
    return message.body if (message := get_message(act, message_id)) else ""


def file_of(act: Act, attachment_id: str) -> tuple[str, bytes] | None:
    """Its name and content, or None if it has been erased. Raises Conflict if it is damaged."""
    if (row := act.tx.get(AttachmentRow, attachment_id)) is None:
        return None
    return row.name, attachments.download.run(act.by(Caller(row.member)), row.id)[1]


def note_part_sent(act: Act, notice_id: str, post: Post, room: Room, ref: str | None) -> None:
    """`post` is as that part was shown. After a restart, the notice goes on from the next part."""
    if (row := act.tx.get(NoticeRow, notice_id)) is None:
        return
    whole = msgspec.json.decode(row.post or "{}", type=Post)
    act.tx.update(row, post=to_json(msgspec.structs.replace(whole, parts_sent=whole.parts_sent + 1)))
    if post.message and ref:
        shown = {"offers": to_json(post.offers), "awaits": post.awaits, "attempt": post.attempt, "shown": post.shown}
        act.tx.put(ChatPostRow, room.channel, ref, thread=post.thread, message=post.message, person=row.target, **shown)


def answer(act: Act, update: Update, text: str, post: Post | None = None) -> None:
    post = msgspec.structs.replace(post or Post(), thread=update.thread)
    outbox.post(act, update.room.channel, act.caller.member, "", text, post)


def answer_privately(act: Act, update: Update, text: str) -> None:
    """For anything that may speak of mail which was not sent from this chat."""
    if update.room.private:
        answer(act, update, text)
    for link in rooms.links(act) if not update.room.private else ():
        if link.session == act.caller.session:
            outbox.post(act, link.channel, link.person, "", text, Post())
