"""Reading the audit. An admin sees all of it; others see their own acts, and what happened to their mail."""

from typing import Any

import msgspec

from postbell.hub.capabilities import Capability
from postbell.hub.members import find_member
from postbell.hub.messages import readable_message
from postbell.hub.operation import Act, reads
from postbell.hub.paging import Where, numbers_in, page
from postbell.hub.views import when
from postbell.wire.audit import AuditQuery, Event
from postbell.wire.base import Page, fold_name
from postbell.wire.members import HUB

_SLACK_SECS = 60
_MY_MAIL = (
    "message_seq IN (SELECT seq FROM deliveries WHERE recipient = :me "
    "UNION SELECT seq FROM messages WHERE sender = :me)"
)


@reads(Capability.OVERSEE, name="audit")
def list_events(act: Act, query: AuditQuery) -> Page[Event]:
    newest = query.order == "newest"
    where = _filters(act, query)
    if query.cursor:
        where.add(f"seq {'<' if newest else '>'} :cursor", cursor=numbers_in(query.cursor, 1)[0])
    # A refusal names a message that its member may have had no right to read.
    hidden = "" if act.caller.admin else f" AND {_MY_MAIL}"
    order = "seq DESC" if newest else "seq"
    rows = act.tx.rows(
        f"SELECT e.*, (SELECT subject FROM messages m WHERE m.seq = e.message_seq{hidden}) AS subject, "
        "(SELECT r.count FROM refusals r WHERE r.seq = e.seq) AS repeats FROM audit_events e "
        f"WHERE seq IN (SELECT seq FROM audit_events {where} ORDER BY {order} LIMIT :limit) ORDER BY {order}",
        **{**where.params, "limit": query.limit + 1, "me": act.caller.member},
    )
    return page(rows, query.limit, _view, lambda row: str(row.seq))


def _filters(act: Act, query: AuditQuery) -> Where:
    member = query.member and (HUB if fold_name(query.member) == HUB else find_member(act, query.member).name)
    action = query.action and query.action.lower()
    where = Where()
    if query.message:
        where.equal(message_seq=readable_message(act, query.message).seq)
    elif not act.caller.admin:
        where.add(f"(member = :me OR {_MY_MAIL})")
    # Only the most selective filter may use its index: a planner without statistics cannot tell which that is.
    indexed = bool(query.message)
    for column, value in (("member", member), ("session_kind", query.session_kind)):
        where.add(f"{column}{_unindexed(indexed)} = :{column}", **{column: value})
        indexed = indexed or bool(value)
    where.add(f"action{_unindexed(bool(query.message))} = :action", action=action)
    # Events are in time order but for clock changes, so the time index gives bounds and the rows decide.
    if query.since:
        since = query.since.timestamp()
        first = act.tx.value("SELECT seq FROM audit_events WHERE at >= :at ORDER BY at LIMIT 1", at=since - _SLACK_SECS)
        where.add("at + 0 >= :since AND seq >= :first", since=since, first=first or 2**62)
    if query.until:
        until = query.until.timestamp()
        last = act.tx.value(
            "SELECT seq FROM audit_events WHERE at < :at ORDER BY at DESC, seq DESC LIMIT 1", at=until + _SLACK_SECS
        )
        where.add("at + 0 < :until AND seq <= :last", until=until, last=last or 0)
    return where


def _unindexed(yes: bool) -> str:
    return " || ''" if yes else ""


def _view(row: Any) -> Event:
    try:
        detail = msgspec.json.decode(row.detail, type=dict[str, Any])
    except msgspec.DecodeError:
        detail = {"unreadable": row.detail}  # Someone edited it. It must still be possible to look.
    return Event(
        seq=row.seq,
        hash=row.hash,
        at=when(row.at),
        action=row.action,
        member=row.member,
        session=row.session,
        session_kind=row.session_kind,
        opened_by=row.opened_by,
        message=row.message,
        recipient=row.recipient,
        subject=row.subject,
        detail=detail,
        count=row.repeats or 1,
    )
