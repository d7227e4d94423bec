"""A message with its conversation, and how much mail is in each state."""

from dataclasses import dataclass
from datetime import datetime

from postbell.hub.capabilities import Capability
from postbell.hub.inbox import message_view
from postbell.hub.members import answerable_for
from postbell.hub.messages import readable_message
from postbell.hub.operation import Act, reads
from postbell.hub.paging import Where
from postbell.hub.views import attachments_in, when
from postbell.store.tables.runs import AgentRow
from postbell.wire.mail import Attachment, Message

_THREAD_SHOWN = 30
_BODY_CHARS = 2000
_PARTY = "(m.sender = :me OR EXISTS (SELECT 1 FROM deliveries p WHERE p.seq = m.seq AND p.recipient = :me))"


@dataclass(frozen=True)
class Post:
    """Another message of the thread. `unread` marks a note that is still open in the caller's inbox."""

    id: str
    sender: str
    origin: str | None
    kind: str
    subject: str
    body: str
    cut: bool
    attachments: list[Attachment]
    created_at: datetime
    unread: bool


@dataclass(frozen=True)
class Conversation:
    """The thread's latest messages that the caller may read, oldest first. `more` says that there are others.

    `others` are the people and agents that the caller could reply to, each with whether a reply usually would.
    """

    message: Message
    earlier: list[Post]
    later: list[Post]
    more: bool
    asks_approval: bool
    others: dict[str, bool]


@reads(Capability.READ, name="show")
def conversation(act: Act, message_id: str) -> Conversation:
    message = readable_message(act, message_id)
    where = Where("(m.id = :thread OR (m.thread = :thread AND m.reply_to IS NOT NULL))", "m.seq <> :seq")
    if not act.caller.admin:
        where.add(_PARTY)
    rows = act.tx.rows(
        "SELECT m.seq, m.id, m.sender, m.origin, m.kind, m.subject, m.attachments, m.created_at, "
        f"substr(m.body, 1, {_BODY_CHARS + 1}) AS body, (SELECT count(*) FROM deliveries d WHERE d.seq = m.seq "
        "AND d.recipient = :me AND d.kind = 'note' AND d.closed_at IS NULL AND d.starts_at <= :now) AS unread "
        f"FROM messages m WHERE m.seq IN (SELECT m.seq FROM messages m {where} ORDER BY m.seq + 0 DESC "
        f"LIMIT {_THREAD_SHOWN + 1}) ORDER BY m.seq",
        thread=message.thread,
        seq=message.seq,
        me=act.caller.member,
        now=act.now,
    )
    earlier: list[Post] = []
    later: list[Post] = []
    for row in rows[-_THREAD_SHOWN:]:
        (earlier if row.seq < message.seq else later).append(
            Post(
                *(row.id, row.sender, row.origin, row.kind, row.subject, row.body[:_BODY_CHARS]),
                *(len(row.body) > _BODY_CHARS, attachments_in(row.attachments), when(row.created_at), bool(row.unread)),
            )
        )
    awaited = act.tx.value("SELECT 1 FROM dependencies WHERE target = :id LIMIT 1", id=message.id)
    asks_approval = message.expect == "[]" and bool(awaited or act.tx.get(AgentRow, message.sender))
    view = message_view(act, message)
    return Conversation(view, earlier, later, len(rows) > _THREAD_SHOWN, asks_approval, _others(act, view))


@reads(Capability.ADMINISTER)
def state_counts(act: Act) -> dict[str, int]:
    return dict(act.tx.rows("SELECT state, count(*) FROM deliveries GROUP BY state"))


def _others(act: Act, message: Message) -> dict[str, bool]:
    """A reply goes to the sender, or from the sender to the recipients. An admin's also goes to whoever is asking."""
    sender = answerable_for(act, message.sender)
    others = {sender.name: True} if sender and sender.name != act.caller.member else {}
    is_own, is_party = not others, any(delivery.to == act.caller.member for delivery in message.deliveries)
    for delivery in message.deliveries:
        if delivery.to != act.caller.member and not delivery.reassigned_to:
            asks = delivery.state == "blocked" and not delivery.waiting_on and not is_party
            others.setdefault(delivery.to, is_own or asks)
    return others
