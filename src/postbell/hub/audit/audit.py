"""Reading the audit. Admins and auditors see all of it; others see their own acts, and what happened to their mail."""

from typing import Any

import msgspec

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import sender_named
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.paging import LAST_SEQ, Where, numbers_in, page
from postbell.hub.core.views import view_of
from postbell.hub.mail.messages import find_message, readable_message
from postbell.wire.audit import AuditQuery, Event, FinishedQuery
from postbell.wire.base import Page

_SLACK_SECS = 60
_OFF_INDEX = " || ''"
_MY_MAIL = (
    "message_seq IN (SELECT seq FROM deliveries WHERE recipient = :me "
    "UNION SELECT seq FROM messages WHERE sender = :me)"
)
# As values, because PostgreSQL would turn an EXISTS back into the whole set.
_ON_MY_MAIL = (
    "((SELECT mine.sender FROM messages mine WHERE mine.seq = message_seq) = :me OR "
    "(SELECT 1 FROM deliveries mine WHERE mine.seq = message_seq AND mine.recipient = :me) = 1)"
)
_FEW = 5000
_NO_NOTE_READ = (
    "(action || '' <> 'done' OR (SELECT 1 FROM messages m WHERE m.seq = message_seq AND m.kind = 'note') IS NULL)"
)

_ACTIONS = (
    "WITH RECURSIVE known(action) AS (SELECT min(action) FROM audit_events UNION ALL "
    "SELECT (SELECT min(action) FROM audit_events WHERE action > known.action) FROM known WHERE action IS NOT NULL) "
    "SELECT action FROM known WHERE action IS NOT NULL"
)
"""Every action in the audit, at one index probe each."""


@reads(Capability.AUDIT, name="audit")
def list_events(act: Act, query: AuditQuery) -> Page[Event]:
    order = "seq DESC" if query.order == "newest" else "seq"
    # A refusal names a message that its member may have had no right to read.
    if_readable = "" if act.caller.audits else f" AND {_ON_MY_MAIL}"
    rows = act.tx.rows(
        f"SELECT e.*, (SELECT subject FROM messages m WHERE m.seq = e.message_seq{if_readable}) AS subject, "
        "(SELECT r.count FROM refusals r WHERE r.seq = e.seq) AS repeats "
        f"FROM audit_events e WHERE seq IN :seqs ORDER BY {order}",
        seqs=_matching(act, query, order),
        me=act.caller.member,
    )
    return page(rows, query.limit, _view, lambda row: str(row.seq))


@reads(Capability.AUDIT, name="audit")
def names(act: Act) -> list[str]:
    """Everyone who can be in it, which includes those who were removed."""
    return act.tx.column("SELECT name FROM members ORDER BY name")


def _matching(act: Act, query: AuditQuery, order: str) -> list[int]:
    """One more than a page. `|| ''` keeps a filter off its index, where a planner would pick the wrong one."""
    where = bounds(act, query)
    if not (query.notes or query.message):
        where.add(_NO_NOTE_READ)
    member = sender_named(act, query.member)
    filters = {"member": member, "session_kind": query.session_kind}
    leading = None
    if query.message:
        where.equal(message_seq=(find_message if act.caller.audits else readable_message)(act, query.message).seq)
    elif not act.caller.audits:
        where.add(_visible(act), me=act.caller.member)
    elif query.session_kind and (query.session_kind != "main" or not member):
        leading = "session_kind"
    else:
        leading = "member" if member else "action" if query.action else None
    for column, value in filters.items():
        where.add(f"{column}{'' if column == leading else _OFF_INDEX} = :{column}", **{column: value})

    # The indexes are in order within an action, so a filter without one takes a page of each and merges them.
    actions = [query.action.lower()] if query.action else act.tx.column(_ACTIONS) if leading else []
    if "done" not in actions or len(actions) == 1:
        return _merged(act, where, actions, bool(leading), order, query.limit + 1)
    # Every `done` of a member may be a note that was read, so these are looked through only as far as the page goes.
    found = _merged(act, where, [action for action in actions if action != "done"], True, order, query.limit + 1)
    if len(found) > query.limit:
        where.params["low" if query.order == "newest" else "high"] = found[-1]
    found += _merged(act, where, ["done"], True, order, query.limit + 1)
    return sorted(found, reverse=query.order == "newest")[: query.limit + 1]


def _merged(act: Act, where: Where, actions: list[str], by_index: bool, order: str, limit: int) -> list[int]:
    each = [f"action{'' if by_index else _OFF_INDEX} = :action{number}" for number in range(len(actions))] or ["TRUE"]
    pages = " UNION ALL ".join(
        f"SELECT seq FROM (SELECT seq FROM audit_events {where} AND {action} ORDER BY {order} LIMIT :limit) AS part"
        for action in each
    )
    named = {f"action{number}": action for number, action in enumerate(actions)}
    return act.tx.column(f"{pages} ORDER BY {order} LIMIT :limit", limit=limit, **named, **where.params)


def _visible(act: Act) -> str:
    """A short history is looked up whole. A long one is picked out in passing, or each page would cost all of it."""
    parts = ("audit_events WHERE member", "deliveries WHERE recipient", "messages WHERE sender")
    sizes = " + ".join(f"(SELECT count(*) FROM (SELECT 1 FROM {part} = :me LIMIT {_FEW}) AS few)" for part in parts)
    if act.tx.value(f"SELECT {sizes}", me=act.caller.member) < _FEW:
        events = "SELECT seq FROM audit_events WHERE"
        return f"seq IN ({events} member = :me UNION {events} {_MY_MAIL})"
    return f"(member{_OFF_INDEX} = :me OR {_ON_MY_MAIL})"


def bounds(act: Act, query: AuditQuery | FinishedQuery) -> Where:
    """Events are in time order but for clock changes, so the time index gives a range and the rows decide."""
    where, low, high = Where(), 0, LAST_SEQ
    if query.since:
        since = query.since.timestamp()
        first = "SELECT seq FROM audit_events WHERE at >= :at ORDER BY at, seq LIMIT 1"
        low = act.tx.value(first, at=since - _SLACK_SECS) or LAST_SEQ
        where.add("at + 0 >= :since", since=since)
    if query.until:
        until = query.until.timestamp()
        last = "SELECT seq FROM audit_events WHERE at < :at ORDER BY at DESC, seq DESC LIMIT 1"
        high = act.tx.value(last, at=until + _SLACK_SECS) or 0
        where.add("at + 0 < :until", until=until)
    if query.cursor:
        (cursor,) = numbers_in(query.cursor, 1)
        low, high = (low, min(high, cursor - 1)) if query.order == "newest" else (max(low, cursor + 1), high)
    return where.add("seq BETWEEN :low AND :high", low=low, high=high)


def detail_of(row: Any) -> dict[str, Any]:
    try:
        return msgspec.json.decode(row.detail, type=dict[str, Any])
    except msgspec.DecodeError:
        return {"unreadable": row.detail}  # Someone edited it. It must still be possible to look.


def _view(row: Any) -> Event:
    return view_of(Event, row, detail=detail_of(row), count=row.repeats or 1)
