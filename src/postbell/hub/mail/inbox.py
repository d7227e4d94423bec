"""Reading mail. Nothing here changes anything."""

from postbell.hub.core import views
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import self_unless_admin
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.paging import Where, numbers_in, page
from postbell.hub.core.views import ITEM_COLUMNS, commit_in, names_in, view_of, when
from postbell.hub.mail import attempts, gates, inputs
from postbell.hub.mail.listing import listing
from postbell.hub.mail.messages import deliveries_of, is_party, viewable_message
from postbell.store.tables.mail import GateRow, MessageRow, ReportRow
from postbell.store.tables.reviews import ReviewersRow, ReviewRow
from postbell.store.transaction import changed
from postbell.wire.base import Page
from postbell.wire.mail import PRIORITIES, Finding, InboxQuery, Item, Message, MessageQuery
from postbell.wire.members import HUB

_RESULT_CHARS = 20_000
_PARTS_QUOTED = 20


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


@reads(Capability.READ, names_message=True)
def show(act: Act, message_id: str) -> Message:
    return message_view(act, viewable_message(act, message_id))


@reads(Capability.READ)
def search(act: Act, query: MessageQuery) -> Page[Item]:
    return listing(act, query, query.sender)


@reads(Capability.READ)
def sent(act: Act, query: MessageQuery) -> Page[Item]:
    return listing(act, query, self_unless_admin(act, query.sender))


def message_view(act: Act, message: MessageRow) -> Message:
    report = act.tx.get(ReportRow, message.seq) if message.sender == HUB else None
    own, me = gates.of_task(act, message.seq), act.caller.member
    # What a recipient blocked on is its own business, and a result is passed on by one step only.
    seen = [changed(gate, shared=gate.shared and (act.caller.admin or _is_for(act, gate, message, me))) for gate in own]
    # A goal's tree has every part. Here are those that its holder most needs to read of.
    parts = [gate for gate in seen if gate.kind == "part"]
    quoted = sorted(parts, key=lambda gate: (gate.outcome != "broken", gate.outcome == "open"))[:_PARTS_QUOTED]
    seen = [*(gate for gate in seen if gate.kind != "part"), *quoted]
    goal = gates.goal_of(act, message.id) if message.kind == "task" else None
    deliveries = deliveries_of(act, message.seq)
    if not (act.caller.admin or is_party(act, me, message)):  # Why it waits quotes the step before it.
        deliveries = [row if row.closed_at else changed(row, reason=None) for row in deliveries]
    times = act.tx.column("SELECT text FROM scheduled WHERE seq = :seq ORDER BY recipient", seq=message.seq)
    review, reviewers = act.tx.get(ReviewRow, message.seq), act.tx.get(ReviewersRow, message.seq)
    return view_of(
        Message,
        message,
        body="\n\n".join(filter(None, [message.body, *times])),
        priority=PRIORITIES[message.rank],
        at=when(message.starts_at) if message.starts_at > message.created_at else None,
        deliveries=[views.delivery(row) for row in deliveries],
        report=Finding(report.key, report.count, when(report.last_at), report.text) if report else None,
        after_end=[gate.target for gate in own if gate.kind == "after_end" and (gate.active or gate.waived_by)],
        approve=next((gate.person for gate in own if gate.kind == "approve"), None),
        gates=inputs.views(act, sorted(seen, key=lambda gate: gate.shared), _RESULT_CHARS),
        attempts=attempts.of_task(act, message.seq) if message.kind == "task" else [],
        review=names_in(reviewers.names) if reviewers else [],
        part_of=goal.id if goal else None,
        parts=[gate.target for gate in parts],
        review_of=message.reply_to if review else None,
        commit=commit_in(review.change) if review else None,
    )


def _is_for(act: Act, gate: GateRow, task: MessageRow, member: str) -> bool:
    return gate.recipient == member or (gate.recipient == gates.EVERY_RECIPIENT and is_party(act, member, task))
