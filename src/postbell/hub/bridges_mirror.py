"""The mail that a bridge may mirror. Each read is bounded, however long the history."""

from collections import Counter
from typing import Any

from postbell.hub import views
from postbell.hub.bridges import own_bridge, served_by
from postbell.hub.bridges_types import Letter, Mailbox, News, Slot
from postbell.hub.capabilities import Capability
from postbell.hub.inbox import message_view
from postbell.hub.messages import get_message
from postbell.hub.operation import Act, reads
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.errors import Forbidden

MAX_OPEN = 500
MAX_CLOSED = 100
_MAX_EVENTS = 1000
_MAX_REPLIES = 10

_MAIL = (
    f"SELECT {views.ITEM_COLUMNS}, d.updated_at, d.closed_at, r.count AS reports FROM deliveries d "
    "JOIN messages m ON m.seq = d.seq LEFT JOIN reports r ON r.seq = d.seq WHERE d.recipient = :member"
)


@reads(Capability.BRIDGE, name="bridge_sync")
def news(act: Act, since: int | None) -> News:
    members = served_by(act, own_bridge(act))
    seq = act.tx.value("SELECT max(seq) FROM audit_events") or 0
    if since is None or not 0 <= seq - since <= _MAX_EVENTS:
        return News(seq, members, members)
    if seq == since:
        return News(seq, members, [])
    touched = act.tx.column(
        "SELECT d.recipient FROM audit_events e JOIN deliveries d ON d.seq = e.message_seq WHERE e.seq > :since "
        "UNION SELECT member FROM audit_events WHERE seq > :since",
        since=since,
    )
    return News(seq, members, [member for member in members if member in touched])


@reads(Capability.BRIDGE, name="bridge_sync")
def mailbox(act: Act, member: str, mirrored: list[str]) -> Mailbox:
    """An old message that is already `mirrored` keeps its place when it closes, so that the closing is seen."""
    _require_served(act, member)
    tx, mine = act.tx, {"member": member, "now": act.now}
    arrived = "AND d.closed_at IS NULL AND d.starts_at <= :now"
    opened = tx.rows(f"{_MAIL} {arrived} ORDER BY d.rank, d.seq LIMIT {MAX_OPEN}", **mine)
    closed = tx.rows(f"{_MAIL} AND d.closed_at IS NOT NULL ORDER BY d.seq DESC LIMIT {MAX_CLOSED}", member=member)
    if older := [*{*mirrored} - {row.id for row in (*opened, *closed)}]:
        among = "AND d.seq IN (SELECT seq FROM messages WHERE id IN :ids)"
        closed += tx.rows(f"{_MAIL} AND d.closed_at IS NOT NULL {among}", member=member, ids=older)
    closed = sorted(closed, key=lambda row: (row.closed_at, row.seq), reverse=True)[:MAX_CLOSED]

    threads = [*{row.thread for row in (*opened, *closed)}]
    # The concatenation stops SQLite from choosing the index on sender, which spans all that they ever sent.
    answers = (
        "SELECT reply_to FROM messages WHERE thread IN :threads AND reply_to IS NOT NULL AND sender || '' = :member"
    )
    replies = Counter(tx.column(answers, threads=threads, member=member) if threads else ())

    def slot(row: Any) -> Slot:
        return Slot(views.item(row), f"{row.state} {row.attempt} {row.updated_at} {row.reports} {replies[row.id]}")

    inbox = "FROM deliveries d WHERE d.recipient = :member"
    total = tx.value(f"SELECT count(*) {inbox} {arrived}", **mine) if len(opened) == MAX_OPEN else len(opened)
    arrives = tx.value(f"SELECT min(d.starts_at) {inbox} AND d.closed_at IS NULL AND d.starts_at > :now", **mine)
    return Mailbox([*map(slot, opened)], [*map(slot, closed)], total - len(opened), views.when(arrives))


@reads(Capability.BRIDGE, name="bridge_sync")
def letter(act: Act, member: str, message_id: str) -> Letter | None:
    _require_served(act, member)
    message = get_message(act, message_id)
    if message is None or act.tx.get(DeliveryRow, message.seq, member) is None:
        return None
    answers = (
        f"WHERE thread = :thread AND reply_to = :id AND sender || '' = :member ORDER BY seq DESC LIMIT {_MAX_REPLIES}"
    )
    replies = act.tx.select(MessageRow, answers, thread=message.thread, id=message.id, member=member)
    return Letter(message_view(act, message), [message_view(act, reply) for reply in reversed(replies)])


def _require_served(act: Act, member: str) -> None:
    own_bridge(act)
    if not act.caller.serves(member):
        raise Forbidden(f"This bridge is not configured for {member}'s inbox. Ask an admin to add it.")
