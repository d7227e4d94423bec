"""Reading mail. Nothing here changes anything."""

from postbell.hub import views
from postbell.hub.capabilities import Capability
from postbell.hub.listing import listing
from postbell.hub.members import self_unless_admin
from postbell.hub.messages import deliveries_of, readable_message
from postbell.hub.operation import Act, reads
from postbell.hub.paging import Where, numbers_in, page
from postbell.hub.views import ITEM_COLUMNS, attachments_in, names_in, when, word
from postbell.store.tables.mail import MessageRow, ReportRow
from postbell.wire.base import Page
from postbell.wire.mail import PRIORITIES, Finding, InboxQuery, Item, Message, MessageQuery
from postbell.wire.members import HUB


@reads(Capability.READ, quick=True)
def inbox(act: Act, query: InboxQuery) -> Page[Item]:
    member = self_unless_admin(act, query.member)
    where = Where("d.recipient = :member", "d.closed_at IS NULL", "d.starts_at <= :now", member=member, now=act.now)
    # The concatenation stops SQLite from choosing the index on state, which spans every inbox.
    where.add("d.state || '' = :state", state=query.state)
    if query.cursor:
        rank, seq = numbers_in(query.cursor, 2)
        where.add("(d.rank, d.seq) > (:rank, :seq)", rank=rank, seq=seq)
    rows = act.tx.rows(
        f"SELECT {ITEM_COLUMNS} FROM deliveries d JOIN messages m ON m.seq = d.seq {where} "
        "ORDER BY d.rank, d.seq LIMIT :limit",
        limit=query.limit + 1,
        **where.params,
    )
    return page(rows, query.limit, views.item, lambda row: f"{row.rank}_{row.seq}")


@reads(Capability.READ)
def show(act: Act, message_id: str) -> Message:
    return message_view(act, readable_message(act, message_id))


@reads(Capability.READ)
def search(act: Act, query: MessageQuery) -> Page[Item]:
    return listing(act, query, query.sender)


@reads(Capability.READ)
def sent(act: Act, query: MessageQuery) -> Page[Item]:
    return listing(act, query, self_unless_admin(act, query.sender))


def message_view(act: Act, message: MessageRow) -> Message:
    report = act.tx.get(ReportRow, message.seq) if message.sender == HUB else None
    return Message(
        id=message.id,
        sender=message.sender,
        origin=message.origin,
        subject=message.subject,
        body=message.body,
        kind=word(message.kind),
        priority=PRIORITIES[message.rank],
        created_at=when(message.created_at),
        at=when(message.starts_at) if message.starts_at > message.created_at else None,
        due=when(message.due),
        thread=message.thread,
        reply_to=message.reply_to,
        after=names_in(message.after),
        expect=names_in(message.expect),
        attachments=attachments_in(message.attachments),
        deliveries=[views.delivery(row) for row in deliveries_of(act, message.seq)],
        report=Finding(report.key, report.count, when(report.last_at), report.text) if report else None,
    )
