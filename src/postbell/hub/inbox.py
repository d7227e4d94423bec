"""Reading mail. Nothing here changes anything."""

from postbell.hub import views, words
from postbell.hub.capabilities import Capability
from postbell.hub.members import find_member, self_unless_admin
from postbell.hub.messages import deliveries_of, readable_message
from postbell.hub.operation import Act, reads
from postbell.hub.paging import LAST_SEQ, Where, numbers_in, page
from postbell.hub.views import ITEM_COLUMNS, attachments_in, names_in, when, word
from postbell.store.tables.mail import MessageRow, ReportRow
from postbell.wire.base import Page, fold_name
from postbell.wire.mail import OPEN_STATES, PRIORITIES, Finding, InboxQuery, Item, Message, MessageQuery
from postbell.wire.members import HUB

_SEARCH_CHUNK = 2000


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
    return _listing(act, query, _named(act, query.sender))


@reads(Capability.READ)
def sent(act: Act, query: MessageQuery) -> Page[Item]:
    return _listing(act, query, self_unless_admin(act, query.sender))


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


def _named(act: Act, name: str | None) -> str | None:
    return None if name is None else HUB if fold_name(name) == HUB else find_member(act, name).name


def _listing(act: Act, query: MessageQuery, sender: str | None) -> Page[Item]:
    to, me = _named(act, query.to), act.caller.member
    before = numbers_in(query.cursor, 1)[0] if query.cursor else LAST_SEQ
    if act.caller.admin or me in (sender, to):
        sides = [(sender, to)]
    else:
        sides = [side for side, free in (((me, to), sender is None), ((sender, me), to is None)) if free]
    seqs = sorted({seq for side in sides for seq in _find(act, query, *side, before)}, reverse=True)
    shown = Where("m.seq IN :seqs", seqs=seqs[: query.limit]).add("d.recipient = :to", to=to)
    shown.add("d.state || '' IN :states", states=_states(query))
    rows = act.tx.rows(
        f"SELECT {ITEM_COLUMNS} FROM messages m LEFT JOIN deliveries d ON d.seq = m.seq {shown} "
        "ORDER BY m.seq DESC, d.recipient",
        **shown.params,
    )
    return Page([views.item(row) for row in rows], str(seqs[query.limit - 1]) if len(seqs) > query.limit else None)


def _states(query: MessageQuery) -> list[str] | None:
    return None if query.state is None else [*OPEN_STATES] if query.state == "open" else [query.state]


def _find(act: Act, query: MessageQuery, sender: str | None, to: str | None, before: int) -> list[int]:
    """The newest matching messages, one more than a page."""
    among: list[int] | None = None
    if query.thread:
        thread = "SELECT seq FROM messages WHERE id = :id OR (thread = :id AND reply_to IS NOT NULL)"
        among = act.tx.column(thread, id=query.thread.lower())
    if not (query.q or "").strip():
        return _filter(act, query, sender, to, before, among)
    if not (terms := words.wanted(query.q or "")):
        return []
    terms += [words.sent_by(sender)] if sender else []
    terms += [words.sent_to(to)] if to else []
    found: list[int] = []
    chunk = query.limit + 1
    while len(found) <= query.limit and (matches := act.tx.search(terms, before, chunk)):
        found += _filter(act, query, sender, to, before, matches if among is None else [*{*among} & {*matches}])
        if len(matches) < chunk:
            break
        before, chunk = matches[-1], _SEARCH_CHUNK
    return found


def _filter(
    act: Act, query: MessageQuery, sender: str | None, to: str | None, before: int, among: list[int] | None
) -> list[int]:
    """Each query walks one index from its newest end, and stops at a page."""
    table = "deliveries" if to or query.state else "messages"
    rank = query.priority and PRIORITIES.index(query.priority)
    found: list[int] = []
    for state in _states(query) or [None]:  # type: ignore[list-item]
        where = Where("seq < :before", before=before).add("seq IN :among", among=among)
        where.equal(sender=sender, recipient=to, kind=query.kind, rank=rank, state=state)
        sql = f"SELECT DISTINCT seq FROM {table} {where} ORDER BY seq DESC LIMIT :limit"
        found += act.tx.column(sql, limit=query.limit + 1, **where.params)
    return [*{*found}]
