"""What needs a person. An admin sees the whole team's mail, anyone else their own."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from postbell.hub.alerts import alerts
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.paging import Where
from postbell.hub.core.views import view_of, when
from postbell.hub.overview import held_work
from postbell.hub.overview.held_work import Hold
from postbell.hub.sessions import logins
from postbell.wire.base import abridge, clip

SHOWN = 12
"""The most concerns of each sort. Dealing with them brings up the next."""

_TEXT_CHARS = 300
_WHOLE_CHARS = 1500
_COLUMNS = (
    "d.message, d.sender, d.recipient, d.kind, d.state, d.due, d.starts_at, d.updated_at, d.reason, d.progress, "
    "d.block_note, m.subject, m.preview, m.expect, EXISTS (SELECT 1 FROM reviews r WHERE r.seq = d.seq) AS is_review, "
    f"substr(m.body, 1, {_WHOLE_CHARS + 1}) AS body, m.attachments"
)
_TOLD = (
    "told.thread = m.thread AND told.reply_to = m.id AND told.sender || '' = d.closed_by "
    "AND told.created_at = d.updated_at AND n.seq = told.seq AND n.closed_at IS NULL"
)
"""`n` is the unread note that told of `d`'s failure. One act wrote both, so they share its instant."""
_I_ANSWER_FOR = "d.sender || '' IN (SELECT name FROM members WHERE :me IN (name, steward))"


@dataclass(frozen=True)
class Concern:
    """A delivery that waits for a person. `note` told them of it, and `question` is what an answer must name.

    `text` is a line, and `whole` is what that stands for. `cut` says that even this leaves out text or files.
    """

    why: str
    message: str
    subject: str
    sender: str
    recipient: str
    kind: str
    text: str
    whole: str
    cut: bool
    since: datetime
    overdue: bool
    wants_files: bool
    is_review: bool
    note: str | None
    question: str | None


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
class Task:
    """Work as `member` last left it, with their summary or progress as `text`."""

    id: str
    subject: str
    member: str
    text: str
    at: datetime


@dataclass(frozen=True)
class Attention:
    """`more` says that some were left out."""

    faults: list[Fault]
    holds: list[Hold]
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
def attention(act: Act, most: int = SHOWN) -> Attention:
    faults = _faults(act, most + 1)
    sorts = [sort(act, most + 1) for sort in (_asked, _blocked, _failed, _overdue, _escalated)]
    concerns: dict[tuple[str, str], Concern] = {}
    for rows in sorts:
        for row in rows[:most]:
            concerns.setdefault((row.message, row.recipient), _concern(act, row))
    # A note that has itself waited too long says nothing new beside the failure or question that it tells of.
    notes = {concern.note for concern in concerns.values()}
    holds = held_work.oldest(act, most + 1)
    more = max(len(faults), len(holds), *map(len, sorts)) > most
    holds, rest = _fold(holds[:most], [concern for concern in concerns.values() if concern.message not in notes])
    return Attention(faults[:most], holds, rest, more)


def gist(text: str | None) -> str:
    """A summary or a reason in short, for beside a label that says how its task stands."""
    return abridge((text or "").removeprefix("Set aside. "), _TEXT_CHARS)


def my_mail(act: Act) -> Where:
    """The rows of `deliveries d` that the caller may read."""
    if act.caller.admin:
        return Where()
    return Where(":me IN (d.sender || '', d.recipient || '')", me=act.caller.member)


def _fold(holds: list[Hold], concerns: list[Concern]) -> tuple[list[Hold], list[Concern]]:
    """A hold stands for its cause's failure, the lateness of what it holds, and the notes that told of it."""
    failures = {(each.message, each.recipient): each.note for each in concerns if each.why == "failed"}
    late = {each.message for each in concerns if each.why == "overdue"}
    causes = {(hold.cause, hold.lost_by) for hold in holds}
    held = {task for hold in holds for task in hold.tasks}
    notes = {note for hold in holds for note in hold.notes}

    def is_folded(concern: Concern) -> bool:
        if concern.why == "failed":
            return (concern.message, concern.recipient) in causes
        return concern.message in notes or (concern.message in held and concern.why in ("held", "overdue"))

    return [
        replace(hold, failure_note=failures.get((hold.cause, hold.lost_by or "")), overdue=bool(late & {*hold.tasks}))
        for hold in holds
    ], [concern for concern in concerns if not is_folded(concern)]


def _faults(act: Act, limit: int) -> list[Fault]:
    where = alerts.visible(act).add("ended_at IS NULL AND message IS NULL")
    rows = act.tx.rows(f"SELECT * FROM alerts {where} ORDER BY cause LIMIT {limit}", **where.params)
    return [view_of(Fault, row, about=row.cause.partition(" ")[2] or None, since=when(row.raised_at)) for row in rows]


def _asked(act: Act, limit: int) -> list[Any]:
    """The caller's own tasks. One from an agent, or one that work waits on, asks for approval."""
    return act.tx.rows(
        f"SELECT {_COLUMNS}, NULL AS note, CASE WHEN d.seq IN (SELECT seq FROM reviews WHERE seq = d.seq) "
        "THEN 'review' WHEN m.expect = '[]' AND ("
        "EXISTS (SELECT 1 FROM agents WHERE name = d.sender) OR "
        "EXISTS (SELECT 1 FROM gates WHERE target = d.message AND active)) THEN 'approval' ELSE 'task' END AS why "
        "FROM deliveries d JOIN messages m ON m.seq = d.seq WHERE d.recipient = :me AND d.closed_at IS NULL "
        f"AND d.kind = 'task' AND d.waiting_on = '[]' AND d.starts_at <= :now ORDER BY d.rank, d.seq LIMIT {limit}",
        me=act.caller.member,
        now=act.now,
    )


def _blocked(act: Act, limit: int) -> list[Any]:
    """Tasks from the caller, or from a bridge of theirs, that are blocked on nothing: only their sender releases them.

    A review that its checker holds is not one: it has an alert, and goes on by itself.
    """
    return act.tx.rows(
        f"SELECT {_COLUMNS}, CASE WHEN d.aside IS NULL THEN 'question' ELSE 'set_aside' END AS why, "
        "d.block_note AS note FROM deliveries d JOIN messages m ON m.seq = d.seq "
        f"WHERE d.state = 'blocked' AND d.waiting_on = '[]' AND {_I_ANSWER_FOR} AND d.kind = 'task' AND NOT EXISTS "
        "(SELECT 1 FROM reviews r WHERE r.seq = d.seq AND r.held IS NOT NULL AND d.aside IS NOT NULL) "
        f"ORDER BY d.seq LIMIT {limit}",
        me=act.caller.member,
    )


def _failed(act: Act, limit: int) -> list[Any]:
    """A failure counts until it is reopened, reassigned or dismissed. The caller's own refusal is not one."""
    also = " OR EXISTS (SELECT 1 FROM agents WHERE name = d.recipient)" if act.caller.admin else ""
    note = f"SELECT max(n.message) FROM messages told CROSS JOIN deliveries n WHERE {_TOLD} AND n.recipient || '' = :me"
    return act.tx.rows(
        f"SELECT {_COLUMNS}, 'failed' AS why, ({note}) AS note "
        # CROSS JOIN holds SQLite to this order, which starts from the failures.
        "FROM deliveries d CROSS JOIN messages m WHERE d.state = 'failed' AND NOT d.dismissed AND d.kind = 'task' "
        f"AND d.closed_by <> :me AND m.seq = d.seq AND ({_I_ANSWER_FOR}{also}) ORDER BY d.seq DESC LIMIT {limit}",
        me=act.caller.member,
    )


def _overdue(act: Act, limit: int) -> list[Any]:
    """The first ones that the index of states leads to: finding the most overdue would read every open task."""
    where = my_mail(act).add("d.state IN ('blocked', 'claimed', 'pending') AND d.kind = 'task' AND d.due <= :now")
    where.add("(d.held_by = '[]' OR d.due_given)")  # A default due time counts from the release.
    return act.tx.rows(
        f"SELECT {_COLUMNS}, NULL AS note, 'overdue' AS why "
        f"FROM (SELECT * FROM deliveries d {where} ORDER BY d.state, d.seq LIMIT {limit}) d "
        "JOIN messages m ON m.seq = d.seq ORDER BY d.due",
        now=act.now,
        **where.params,
    )


def _escalated(act: Act, limit: int) -> list[Any]:
    where = alerts.visible(act).add("ended_at IS NULL AND message IS NOT NULL")
    return act.tx.rows(
        f"SELECT {_COLUMNS}, NULL AS note, a.kind AS why "
        f"FROM (SELECT * FROM alerts {where} ORDER BY raised_at + 0 LIMIT {limit}) a "
        "JOIN messages m ON m.id = a.message JOIN deliveries d ON d.seq = m.seq AND d.recipient = a.member "
        "ORDER BY a.raised_at",
        **where.params,
    )


def _concern(act: Act, row: Any) -> Concern:
    for_me = row.recipient == act.caller.member and row.why not in ("failed", "set_aside")
    # A review's text opens with instructions that are the same for all.
    request = "" if row.is_review else row.preview
    whole = ("" if row.is_review else row.body) if for_me else row.reason or row.progress or ""
    overdue = row.state != "failed" and row.due <= act.now
    return view_of(
        Concern,
        row,
        text=gist(request if for_me else row.reason or row.progress),
        whole=clip(whole.removeprefix("Set aside. "), _WHOLE_CHARS),
        cut=len(whole) > _WHOLE_CHARS or (for_me and row.attachments != "[]"),
        since=when(row.due if row.why == "overdue" and overdue else max(row.updated_at, row.starts_at)),
        overdue=overdue,
        wants_files=row.expect != "[]",
        question=row.block_note if row.why == "question" else None,
    )
