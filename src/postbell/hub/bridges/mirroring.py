"""The mail that a bridge may mirror. Each read is bounded, however long the history."""

from collections import Counter
from typing import Any

import msgspec

from postbell.hub.alerts.mail_notices import offers
from postbell.hub.bridges.bridges import as_its_person, mirrors, own_bridge, served_by
from postbell.hub.bridges.records import Letter, Mailbox, News, Slot
from postbell.hub.core import chain, views
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.mail import attachments
from postbell.hub.mail.inbox import message_view
from postbell.hub.mail.messages import get_message, is_party
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.erasure import ERASED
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
    if since is None or not 0 <= seq - since <= _MAX_EVENTS or chain.last_erasure(act.tx) > since:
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
    if not _may_mirror(act, member):
        return Mailbox([], [], 0, None, private=True)
    person = own_bridge(act).person
    whose = {"member": member} if person in (None, member) else {"member": member, "person": person}
    tx, mine = act.tx, {**whose, "now": act.now}
    theirs = "AND d.sender = :person" if "person" in whose else ""
    mail = f"{_MAIL} {theirs}"
    arrived = "AND d.closed_at IS NULL AND d.starts_at <= :now"
    opened = tx.rows(f"{mail} {arrived} ORDER BY d.rank, d.seq LIMIT {MAX_OPEN}", **mine)
    closed = tx.rows(f"{mail} AND d.closed_at IS NOT NULL ORDER BY d.seq DESC LIMIT {MAX_CLOSED}", **whose)
    if older := [*{*mirrored} - {row.id for row in (*opened, *closed)}]:
        among = "AND d.seq IN (SELECT seq FROM messages WHERE id IN :ids)"
        closed += tx.rows(f"{mail} AND d.closed_at IS NOT NULL {among}", **whose, ids=older)
    closed = sorted(closed, key=lambda row: (row.closed_at, row.seq), reverse=True)[:MAX_CLOSED]

    threads = [*{row.thread for row in (*opened, *closed)}]
    # The concatenation stops SQLite from choosing the index on sender, which spans all that they ever sent.
    answers = (
        "SELECT reply_to FROM messages WHERE thread IN :threads AND reply_to IS NOT NULL AND sender || '' = :member"
    )
    replies = Counter(tx.column(answers, threads=threads, member=member) if threads else ())

    erased = f" {erasure}" if (erasure := chain.last_erasure(tx)) else ""

    def slot(row: Any) -> Slot:
        item = views.item(row)
        state = "held" if item.held else row.state
        return Slot(item, f"{state} {row.attempt} {row.updated_at} {row.reports} {replies[row.id]}{erased}")

    inbox = f"FROM deliveries d WHERE d.recipient = :member {theirs}"
    total = tx.value(f"SELECT count(*) {inbox} {arrived}", **mine) if len(opened) == MAX_OPEN else len(opened)
    arrives = tx.value(f"SELECT min(d.starts_at) {inbox} AND d.closed_at IS NULL AND d.starts_at > :now", **mine)
    slots = [*map(slot, opened)], [*map(slot, closed)]
    return Mailbox(*slots, total - len(opened), views.when(arrives), person=person, last_erasure=erasure)


@reads(Capability.BRIDGE, name="bridge_sync")
def letter(act: Act, member: str, message_id: str) -> Letter | None:
    message = get_message(act, message_id) if _may_mirror(act, member) else None
    if message is None or act.tx.get(DeliveryRow, message.seq, member) is None:
        return None
    answers = (
        f"WHERE thread = :thread AND reply_to = :id AND sender || '' = :member ORDER BY seq DESC LIMIT {_MAX_REPLIES}"
    )
    replies = act.tx.select(MessageRow, answers, thread=message.thread, id=message.id, member=member)
    bridge = own_bridge(act)
    if bridge.person is None:
        return Letter(message_view(act, message), [message_view(act, reply) for reply in reversed(replies)])
    act = as_its_person(act, bridge)
    if not is_party(act, bridge.person, message):
        return None
    view = message_view(act, message)
    theirs = [message_view(act, reply) for reply in reversed(replies) if is_party(act, bridge.person, reply)]
    is_own = member == bridge.person
    results = [result for gate in view.gates for result in gate.results] if is_own else []
    files = [*view.attachments] if is_own else []
    files += [file for result in results for file in result.attachments]
    files += [file for reply in theirs for file in reply.attachments]
    files += [file for delivery in view.deliveries if delivery.to == member for file in delivery.attachments]
    return Letter(view, theirs, [*{file.id: file for file in files}.values()], offers(act, message) if is_own else None)


@reads(Capability.BRIDGE, name="bridge_sync")
def content(act: Act, attachment_id: str) -> bytes:
    """Only what the folder's person may read."""
    return attachments.download.run(as_its_person(act, own_bridge(act)), attachment_id)[1]


@reads(Capability.BRIDGE, name="bridge_sync")
def erased_files(act: Act, ids: list[str]) -> dict[str, str]:
    """The checksum of each of these that was an attachment, and is none now."""
    gone = {*ids} - {*act.tx.column("SELECT id FROM attachments WHERE id IN :ids", ids=ids)}
    uploads = (
        act.tx.column(
            "SELECT detail FROM audit_events WHERE action = 'attach' AND detail LIKE :mark", mark=f"%{ERASED}%"
        )
        if gone
        else []
    )
    return {upload["id"]: upload["sha256"] for upload in map(msgspec.json.decode, uploads) if upload["id"] in gone}


def _may_mirror(act: Act, member: str) -> bool:
    bridge = own_bridge(act)
    if not act.caller.serves(member):
        raise Forbidden(f"This bridge is not configured for {member}'s inbox. Ask an admin to add it.")
    return mirrors(act, bridge, member)
