"""A message with its conversation, and how much mail is in each state."""

from dataclasses import dataclass
from datetime import datetime

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import answerable_for, find_member
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.paging import Where
from postbell.hub.core.views import attachments_in, view_of
from postbell.hub.mail import attempts
from postbell.hub.mail.inbox import message_view
from postbell.hub.mail.messages import find_message, is_party, viewable_message
from postbell.hub.waking import seats
from postbell.hub.work.directing import directs
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.reviews import ReviewRow, SubmissionRow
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
class Review:
    """The request and the work that an open review is of. `sent_back` is why the attempt before was not accepted."""

    subject: str
    body: str
    inputs: list[Attachment]
    author: str
    summary: str
    diff: str
    sent_back: str | None


@dataclass(frozen=True)
class Conversation:
    """The thread's latest messages that the caller may read, oldest first. `more` says that there are others.

    `others` are the people and agents that the caller could reply to, each with whether a reply usually would.
    A caller that is no party sees the message only because a task of theirs waits for it.
    `questions` are those still open among the notes and deliveries shown.
    """

    message: Message
    earlier: list[Post]
    later: list[Post]
    more: bool
    asks_approval: bool
    others: dict[str, bool]
    is_party: bool
    questions: list[str]
    review: Review | None
    directs: bool


@reads(Capability.READ, name="show", names_message=True)
def conversation(act: Act, message_id: str) -> Conversation:
    message = viewable_message(act, message_id)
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
        post = view_of(Post, row, body=row.body[:_BODY_CHARS], cut=len(row.body) > _BODY_CHARS)
        (earlier if row.seq < message.seq else later).append(post)
    awaited = act.tx.value("SELECT 1 FROM gates WHERE target = :id AND active LIMIT 1", id=message.id)
    asks_approval = message.expect == "[]" and bool(awaited or act.tx.get(AgentRow, message.sender))
    view, party = message_view(act, message), act.caller.admin or is_party(act, act.caller.member, message)
    more, questions = len(rows) > _THREAD_SHOWN, _questions(act, view, [*earlier, *later])
    is_open = any(delivery.closed_at is None for delivery in view.deliveries)
    review = _review(act, message.seq) if view.review_of and is_open else None
    return Conversation(
        view, earlier, later, more, asks_approval, _others(act, view), party, questions, review, directs(act, message)
    )


@reads(Capability.READ, name="show", names_message=True)
def subject(act: Act, message_id: str) -> str | None:
    """None for a caller who is not on the message, as a bridge's steward may not be."""
    message = find_message(act, message_id)
    return message.subject if act.caller.admin or is_party(act, act.caller.member, message) else None


@reads(Capability.SEND)
def unwakeable(act: Act, names: list[str]) -> list[str]:
    """The warnings that sending these members a task would give."""
    return [warning for name in names if (warning := seats.why_unwakeable(act, find_member(act, name), "task"))]


@reads(Capability.ADMINISTER)
def state_counts(act: Act) -> dict[str, int]:
    return dict(act.tx.rows("SELECT state, count(*) FROM deliveries GROUP BY state"))


def _review(act: Act, seq: int) -> Review:
    row = act.tx.need(ReviewRow, seq)
    task, work = act.tx.need(MessageRow, row.task), act.tx.need(DeliveryRow, row.task, row.author)
    reasons = [attempt.sent_back for attempt in attempts.of_task(act, task.seq) if attempt.sent_back]
    return Review(
        subject=task.subject,
        body=task.body,
        inputs=attachments_in(task.attachments),
        author=row.author,
        summary=work.summary or "",
        diff=act.tx.need(SubmissionRow, row.task, row.author).diff,
        sent_back=reasons[-1] if reasons else None,
    )


def _questions(act: Act, message: Message, posts: list[Post]) -> list[str]:
    notes = act.tx.column(
        "SELECT n.id FROM messages n CROSS JOIN messages task CROSS JOIN deliveries d WHERE n.id IN :ids "
        "AND task.id = n.reply_to AND d.seq = task.seq AND d.block_note = n.id AND d.waiting_on = '[]'",
        ids=[message.id, *(post.id for post in posts)],
    )
    return sorted({*notes, *(delivery.question for delivery in message.deliveries if delivery.question)})


def _others(act: Act, message: Message) -> dict[str, bool]:
    """A reply goes to the sender, or from the sender to the recipients. An admin's also goes to whoever is asking."""
    sender = answerable_for(act, message.sender)
    others = {sender.name: True} if sender and sender.name != act.caller.member else {}
    is_own, is_recipient = not others, any(delivery.to == act.caller.member for delivery in message.deliveries)
    for delivery in message.deliveries:
        if delivery.to != act.caller.member and not delivery.reassigned_to:
            asks = delivery.state == "blocked" and not delivery.waiting_on and not is_recipient
            others.setdefault(delivery.to, is_own or asks)
    return others
