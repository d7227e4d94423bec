"""Which mail, files, jobs and runs an erasure reaches."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from postbell.hub.audit.blanked import detail_of
from postbell.hub.core import chain
from postbell.hub.core.operation import Act
from postbell.hub.core.paging import LAST_SEQ
from postbell.hub.erasing.quotes import Quotes
from postbell.hub.mail import words
from postbell.hub.mail.messages import get_message, is_erased
from postbell.hub.runs import outputs
from postbell.store.tables.audit import EventRow
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import MessageRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.store.transaction import M
from postbell.wire.base import DAY
from postbell.wire.members import HUB

_FOR_EVER = 1e12
_IDS_PER_QUERY = 50
_MOST_MENTIONS = 10_000
_MOST_LISTED = 20
_COMMIT_SECS = 5
"""How much older than a snapshot a write may be that it does not show."""


@dataclass
class Reach:
    """Mail is given as ids by seq. `whole` loses everything, and `quoting` what it quotes, between two times."""

    quotes: Quotes
    since: float
    until: float = _FOR_EVER
    root: MessageRow | None = None
    """What an admin named. Mail that has expired has none."""
    whole: dict[int, str] = field(default_factory=dict)
    quoting: dict[int, str] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)
    """They go from all mail. Any other file goes with the last message that has it."""
    jobs: set[str] = field(default_factory=set)
    runs: set[str] = field(default_factory=set)
    unheard: set[str] = field(default_factory=set)
    """Other runs and jobs that may yet report the text, when the hub can no longer recognise it."""
    surveyed: tuple[int, float] = (0, 0)
    """The audit's last event when this was worked out, and the time."""


def of_message(act: Act, root: MessageRow) -> Reach:
    reach = Reach(Quotes(() if is_erased(root) else _texts(act, root)), root.created_at, root=root)
    reach.whole, reach.surveyed = {root.seq: root.id}, (chain.head(act.tx)[0], act.now)
    reach.files = {*act.tx.column("SELECT attachment FROM attachment_uses WHERE seq = :seq", seq=root.seq)}
    below = {root.id}
    for seq in () if is_erased(root) else _later_in_thread(act, root):
        if (reply := act.tx.select(MessageRow, "WHERE seq = :seq", seq=seq)[0]).reply_to in below:
            below.add(reply.id)
            if _goes_with(act, reach, reply):
                reach.whole[seq] = reply.id
    _add_work(act, reach)
    reach.unheard = set() if is_erased(root) else {*_unheard(act, reach, act.now)}
    reach.quoting = {seq: id for seq, id in _near(act, reach, root).items() if seq not in reach.whole}
    return reach


def of_newcomers(act: Act, reach: Reach, root: MessageRow) -> Reach:
    """Only what has been sent, changed or started since the survey, which is little enough for the writer."""
    head, at = reach.surveyed
    late = Reach(reach.quotes, at - _COMMIT_SECS, root=root, whole=dict(reach.whole), files=reach.files)
    for seq in (seq for seq in _later_in_thread(act, root) if seq > head):
        if (reply := act.tx.need(MessageRow, seq)).reply_to in late.whole.values() and _goes_with(act, late, reply):
            late.whole[seq] = reply.id
    _add_work(act, late, late.since)
    others = "SELECT DISTINCT message_seq FROM audit_events WHERE seq > :head AND action || '' <> 'erase'"
    moved = {*act.tx.column(others, head=head)}
    late.quoting = {seq: id for seq, id in _near(act, late, root).items() if seq in moved and seq not in late.whole}
    late.whole = {seq: id for seq, id in late.whole.items() if seq in moved}
    return late


def of_stragglers(act: Act, reach: Reach, root: MessageRow, since: float, blanked_at: float) -> Reach:
    """What was written or started while the erasure was under way."""
    late = Reach(reach.quotes, since, root=root, quoting=reach.whole | _near(act, reach, root), whole=reach.whole)
    _add_work(act, late)
    late.unheard = set() if is_erased(root) else {*_unheard(act, late, blanked_at)}
    late.whole = {}
    return late


def of_expired(act: Act, seqs: list[int]) -> Reach:
    """Newer mail keeps what it quotes, until its own time comes."""
    messages = act.tx.select(MessageRow, "WHERE seq IN :seqs ORDER BY seq", seqs=seqs)
    last = act.tx.value("SELECT max(at) FROM audit_events WHERE message_seq IN :seqs", seqs=seqs) or act.now
    reach = Reach(Quotes(message.subject for message in messages), messages[0].created_at, last + DAY)
    reach.whole = {message.seq: message.id for message in messages}
    _add_work(act, reach)
    return reach


def elsewhere(act: Act, reach: Reach, root: MessageRow, schedules: list[str], checksums: list[str]) -> list[str]:
    """Mail that still holds one of the secrets or files, or came from the same schedule. The admin decides on it."""
    same_file = "SELECT u.seq FROM attachments a JOIN attachment_uses u ON u.attachment = a.id WHERE a.sha256 IN :all"
    seqs = {*act.tx.column(same_file, all=checksums)} if checksums else set()
    if schedules:
        twins = "SELECT seq FROM messages WHERE sender = :sender AND subject = :subject AND body = :body"
        seqs.update(act.tx.column(twins, sender=root.sender, subject=root.subject, body=root.body))
    for secret in islice(reach.quotes.secrets, 100):
        if terms := words.wanted(secret[:500]):
            seqs.update(act.tx.search(terms, LAST_SEQ, _MOST_LISTED))
    return [*_ids(act, sorted(seqs)[-_MOST_LISTED:]).values()]


def schedules_of(act: Act, root: MessageRow) -> list[str]:
    """The schedule that sent it has the same text."""
    sent = (
        "SELECT id FROM schedules WHERE subject = :subject AND body = :body AND (sender = :sender "
        "OR id IN (SELECT schedule FROM scheduled WHERE seq = :seq))"
    )
    return act.tx.column(sent, subject=root.subject, body=root.body, sender=root.sender, seq=root.seq)


def mentioning(act: Act, model: type[M], text: str, ids: Collection[str], when: str, **params: Any) -> Iterator[M]:
    """The rows whose `text`, an SQL expression, has one of the ids in it. A row may come twice."""
    ids = [*ids]
    for start in range(0, len(ids), _IDS_PER_QUERY):
        likes = {f"id{number}": f"%{id}%" for number, id in enumerate(ids[start : start + _IDS_PER_QUERY])}
        any_id = " OR ".join(f"{text} LIKE :{name}" for name in likes)
        yield from act.tx.select(model, f"WHERE {when} AND ({any_id})", **likes, **params)


def _texts(act: Act, root: MessageRow) -> Iterator[str]:
    parent = get_message(act, root.reply_to) if root.reply_to else None
    if not (parent and root.subject.endswith(parent.subject.removeprefix("Re: "))):
        yield root.subject
    yield root.body
    for event in act.tx.select(EventRow, "WHERE message_seq = :seq AND member || '' <> :hub", seq=root.seq, hub=HUB):
        yield from (str(said) for key, said in detail_of(event).items() if key in ("note", "summary", "reason"))


def _later_in_thread(act: Act, root: MessageRow) -> list[int]:
    later = "SELECT seq FROM messages WHERE thread = :thread AND reply_to IS NOT NULL AND seq > :seq ORDER BY seq"
    return act.tx.column(later, thread=root.thread, seq=root.seq)


def _goes_with(act: Act, reach: Reach, reply: MessageRow) -> bool:
    """A follow-up task is work of its own, so it loses only what it quotes."""
    if reply.kind == "note":
        return (reply.sender == HUB and reply.reply_to in reach.whole.values()) or reach.quotes.echoed_in(reply.body)
    about = act.tx.value("SELECT target FROM gates WHERE seq = :seq AND kind = 'about'", seq=reply.seq)
    return about in reach.whole.values()


def _add_work(act: Act, reach: Reach, started_since: float | None = None) -> None:
    ids, between = [*reach.whole.values()], {"since": started_since or reach.since - DAY, "until": reach.until}
    reach.jobs = {job.id for job in act.tx.select(JobRow, "WHERE message IN :ids OR result IN :ids", ids=ids)}
    given = "(messages || shown || coalesce(lead, ''))"
    reach.runs = {
        run.id for run in mentioning(act, RunRow, given, ids, "started_at BETWEEN :since AND :until", **between)
    }


def _unheard(act: Act, reach: Reach, started_by: float) -> Iterator[str]:
    """Runs whose runners have yet to say how they ended, of agents that could read it or have repeated a secret."""

    def has_a_secret(*texts: str | None) -> bool:
        return any(text and reach.quotes.without_secrets(text) != text for text in texts)

    parties = act.tx.rows("SELECT sender, recipient FROM deliveries WHERE seq IN :seqs", seqs=[*reach.whole])
    readers = {name for pair in parties for name in pair}
    unended = (
        "WHERE started_at BETWEEN :earliest AND :latest AND (ended_at IS NULL "
        "OR (ended_at >= :since AND outcome IN ('lost', 'stopped') AND exit_code IS NULL))"
    )
    for run in act.tx.select(RunRow, unended, earliest=reach.since - 30 * DAY, latest=started_by, since=reach.since):
        notes = act.tx.need(AgentRow, run.agent).heartbeat_state if run.kind == "heartbeat" else None
        if run.agent in readers or has_a_secret(notes, *outputs.kept(act, run.id)):
            yield run.id
    running = act.tx.column("SELECT id FROM jobs WHERE lease_until IS NOT NULL")
    yield from (id for id in running if has_a_secret(*outputs.kept(act, id)))


def _near(act: Act, reach: Reach, root: MessageRow) -> dict[int, str]:
    """The rest of its thread, and mail that waits for it, names it or has its files."""
    ids = [*reach.whole.values()]
    seqs = {*_later_in_thread(act, root), *act.tx.column("SELECT seq FROM gates WHERE target IN :ids", ids=ids)}
    seqs.update(act.tx.column("SELECT seq FROM messages WHERE id = :id", id=root.reply_to or ""))
    for file in reach.files:
        seqs.update(act.tx.column("SELECT seq FROM attachment_uses WHERE attachment = :id", id=file))
    for id in (*ids, *reach.jobs):
        seqs.update(act.tx.search(words.wanted(id), LAST_SEQ, _MOST_MENTIONS))
    return _ids(act, sorted(seqs))


def _ids(act: Act, seqs: list[int]) -> dict[int, str]:
    found = "SELECT seq, id FROM messages WHERE seq IN :seqs ORDER BY seq"
    return dict(act.tx.rows(found, seqs=seqs)) if seqs else {}
