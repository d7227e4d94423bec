"""What needs a person, and who finished what. An admin sees the whole team's mail, anyone else their own."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from postbell.hub import alerts, logins
from postbell.hub.capabilities import Capability
from postbell.hub.operation import Act, reads
from postbell.hub.paging import Where
from postbell.hub.views import when
from postbell.wire.base import clip

SHOWN = 12
"""The most concerns of each sort. Dealing with them brings up the next."""

_FINISHED_SHOWN = 8
_TEXT_CHARS = 300
_MY_LATEST = (
    "SELECT seq FROM (SELECT seq FROM messages WHERE sender = :me ORDER BY seq DESC LIMIT 2000) AS sent UNION "
    "SELECT seq FROM (SELECT seq FROM deliveries WHERE recipient = :me ORDER BY seq DESC LIMIT 2000) AS received"
)
_COLUMNS = (
    "d.message, d.sender, d.recipient, d.kind, d.state, d.due, d.starts_at, d.updated_at, d.reason, d.progress, "
    "m.subject, m.preview, m.expect"
)
_TOLD = (
    "told.thread = m.thread AND told.reply_to = m.id AND told.sender || '' = d.recipient "
    "AND told.created_at = d.updated_at AND n.seq = told.seq AND n.closed_at IS NULL"
)
"""`n` is the unread note that told of `d`'s failure or block. One act wrote both, so they share its instant."""


@dataclass(frozen=True)
class Concern:
    """A delivery that waits for a person. `note` is the unread note in their inbox that told them of it."""

    why: str
    message: str
    subject: str
    sender: str
    recipient: str
    kind: str
    text: str
    since: datetime
    overdue: bool
    wants_files: bool
    note: str | None


@dataclass(frozen=True)
class Fault:
    """An alert about something other than a message. `about` names the agent or the bridge, if it is about one."""

    id: str
    kind: str
    text: str
    remedy: str
    about: str | None
    since: datetime


@dataclass(frozen=True)
class Finished:
    message: str
    subject: str
    by: str
    summary: str
    at: datetime


@dataclass(frozen=True)
class Attention:
    """`more` says that some were left out."""

    faults: list[Fault]
    concerns: list[Concern]
    more: bool


@reads(Capability.OVERSEE, name="console")
def inbox_size(act: Act) -> int:
    """Every page asks this first, so it is also where anyone but a human is turned away."""
    logins.require_human(act)
    size: int = act.tx.value(
        "SELECT count(*) FROM deliveries WHERE recipient = :me AND closed_at IS NULL AND starts_at <= :now",
        me=act.caller.member,
        now=act.now,
    )
    return size


@reads(Capability.OVERSEE)
def attention(act: Act) -> Attention:
    faults, sorts = _faults(act), [_asked(act), _questions(act), _failed(act), _overdue(act), _escalated(act)]
    concerns: dict[tuple[str, str], Concern] = {}
    for rows in sorts:
        for row in rows[:SHOWN]:
            concerns.setdefault((row.message, row.recipient), _concern(act, row))
    # A note that has itself waited too long says nothing new beside the failure or question that it tells of.
    notes = {concern.note for concern in concerns.values()}
    more = any(len(rows) > SHOWN for rows in (faults, *sorts))
    return Attention(faults[:SHOWN], [concern for concern in concerns.values() if concern.message not in notes], more)


@reads(Capability.OVERSEE)
def finished(act: Act) -> list[Finished]:
    # The concatenation keeps SQLite off the index of states.
    where = my_mail(act).add("d.state || '' = 'done' AND d.kind = 'task'")
    if act.caller.admin:
        where.add("d.closed_at IS NOT NULL")
    else:
        where.add(f"d.seq IN ({_MY_LATEST})")
    rows = act.tx.rows(
        "SELECT d.message, d.closed_by, d.summary, d.closed_at, "
        "(SELECT subject FROM messages m WHERE m.seq = d.seq) AS subject "
        f"FROM deliveries d {where} ORDER BY d.closed_at DESC LIMIT {_FINISHED_SHOWN}",
        **where.params,
    )
    return [
        Finished(row.message, row.subject, row.closed_by, clip(row.summary or "", _TEXT_CHARS), when(row.closed_at))
        for row in rows
    ]


def my_mail(act: Act) -> Where:
    """The rows of `deliveries d` that the caller may read."""
    if act.caller.admin:
        return Where()
    return Where(":me IN (d.sender || '', d.recipient || '')", me=act.caller.member)


def _faults(act: Act) -> list[Fault]:
    where = alerts.visible(act).add("ended_at IS NULL AND message IS NULL")
    rows = act.tx.rows(f"SELECT * FROM alerts {where} ORDER BY cause LIMIT {SHOWN + 1}", **where.params)
    return [
        Fault(row.id, row.kind, row.text, row.remedy, row.cause.partition(" ")[2] or None, when(row.raised_at))
        for row in rows
    ]


def _asked(act: Act) -> list[Any]:
    """The caller's own tasks. One from an agent, or one that work waits on, asks for approval."""
    return act.tx.rows(
        f"SELECT {_COLUMNS}, NULL AS note, CASE WHEN m.expect = '[]' AND ("
        "EXISTS (SELECT 1 FROM agents WHERE name = d.sender) OR "
        "EXISTS (SELECT 1 FROM dependencies WHERE target = d.message)) THEN 'approval' ELSE 'task' END AS why "
        "FROM deliveries d JOIN messages m ON m.seq = d.seq WHERE d.recipient = :me AND d.closed_at IS NULL "
        f"AND d.kind = 'task' AND d.waiting_on = '[]' AND d.starts_at <= :now ORDER BY d.rank, d.seq LIMIT {SHOWN + 1}",
        me=act.caller.member,
        now=act.now,
    )


def _questions(act: Act) -> list[Any]:
    """Tasks from the caller, or from a bridge of theirs, that are blocked on nothing: only an answer releases them."""
    return act.tx.rows(
        f"SELECT {_COLUMNS}, 'question' AS why, (SELECT max(told.id) FROM messages told CROSS JOIN deliveries n "
        f"WHERE {_TOLD} AND n.recipient = :me) AS note "
        "FROM deliveries d JOIN messages m ON m.seq = d.seq WHERE d.state = 'blocked' AND d.waiting_on = '[]' "
        "AND d.sender || '' IN (SELECT name FROM members WHERE :me IN (name, steward)) "
        f"AND d.kind = 'task' ORDER BY d.seq LIMIT {SHOWN + 1}",
        me=act.caller.member,
    )


def _failed(act: Act) -> list[Any]:
    """A failure sends the task's sender a note, and counts until that is closed. Refusing an agent is not one."""
    also = " OR EXISTS (SELECT 1 FROM agents WHERE name = d.recipient)" if act.caller.admin else ""
    return act.tx.rows(
        f"SELECT {_COLUMNS}, 'failed' AS why, CASE WHEN n.recipient = :me THEN n.message END AS note "
        # CROSS JOIN holds SQLite to this order, which starts from the failures and not from all open mail.
        "FROM deliveries d CROSS JOIN messages m CROSS JOIN messages told CROSS JOIN deliveries n "
        f"WHERE d.state = 'failed' AND m.seq = d.seq AND {_TOLD} AND (n.recipient = :me{also}) "
        f"ORDER BY d.seq DESC LIMIT {SHOWN + 1}",
        me=act.caller.member,
    )


def _overdue(act: Act) -> list[Any]:
    """The first ones that the index of states leads to: finding the most overdue would read every open task."""
    where = my_mail(act).add("d.state IN ('blocked', 'claimed', 'pending') AND d.kind = 'task' AND d.due <= :now")
    return act.tx.rows(
        f"SELECT {_COLUMNS}, NULL AS note, 'overdue' AS why "
        f"FROM (SELECT * FROM deliveries d {where} ORDER BY d.state, d.seq LIMIT {SHOWN + 1}) d "
        "JOIN messages m ON m.seq = d.seq ORDER BY d.due",
        now=act.now,
        **where.params,
    )


def _escalated(act: Act) -> list[Any]:
    where = alerts.visible(act).add("ended_at IS NULL AND message IS NOT NULL")
    return act.tx.rows(
        f"SELECT {_COLUMNS}, NULL AS note, a.kind AS why "
        f"FROM (SELECT * FROM alerts {where} ORDER BY raised_at + 0 LIMIT {SHOWN + 1}) a "
        "JOIN messages m ON m.id = a.message JOIN deliveries d ON d.seq = m.seq AND d.recipient = a.member "
        "ORDER BY a.raised_at",
        **where.params,
    )


def _concern(act: Act, row: Any) -> Concern:
    for_me = row.recipient == act.caller.member and row.why != "failed"
    overdue = row.state != "failed" and row.due <= act.now
    return Concern(
        why=row.why,
        message=row.message,
        subject=row.subject,
        sender=row.sender,
        recipient=row.recipient,
        kind=row.kind,
        text=clip((row.preview if for_me else row.reason or row.progress) or "", _TEXT_CHARS),
        since=when(row.due if row.why == "overdue" and overdue else max(row.updated_at, row.starts_at)),
        overdue=overdue,
        wants_files=row.expect != "[]",
        note=row.note,
    )
