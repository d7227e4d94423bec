"""The transactional outbox: what must reach the outside is stored with its cause, then sent until it arrives."""

import hashlib
from dataclasses import dataclass
from urllib.parse import quote

from postbell.hub.ids import new_id
from postbell.hub.operation import Act
from postbell.hub.settings import Settings
from postbell.hub.signals import OUTBOX
from postbell.store.tables.alerts import NoticeRow
from postbell.store.tables.jobs import JobRow
from postbell.store.transaction import changed
from postbell.wire.base import clip

_SENDING_SECS = 90
_UNTRIED_SECS = 5
_MAX_BACKOFF_SECS = 1800


@dataclass(frozen=True)
class Notice:
    id: str
    url: str
    title: str
    body: str


def notify(act: Act, person: str | None, title: str, body: str, *, about: str | None = None, at: float = 0) -> None:
    """Tell a person, or the admins, on each of their channels."""
    for url in act.settings.urls_for(person):
        _queue(act, _handle(url), person, title, body, about, max(at, act.now))


def post_to_chat(
    act: Act, channel: str, target: str | None, title: str, body: str, *, about: str | None = None
) -> None:
    _queue(act, f"chat {channel}", target, title, body, about, act.now)


def withdraw(act: Act, about: str) -> None:
    act.tx.execute("DELETE FROM outbox WHERE about = :about", about=about)


def take_due(act: Act) -> list[Notice]:
    """Up to 20, oldest first. One that is not settled, because its hub died, comes round again."""
    notices = []
    # In a job's chat, "completed" must not overtake a "started" that is waiting to be tried again.
    due = (
        "WHERE next_at <= :now AND NOT (channel LIKE 'chat %' AND EXISTS (SELECT 1 FROM outbox older "
        "WHERE older.next_at > :now AND older.created_at < outbox.created_at AND older.channel = outbox.channel "
        "AND coalesce(older.target, '') = coalesce(outbox.target, ''))) ORDER BY created_at LIMIT 20"
    )
    for row in act.tx.select(NoticeRow, due, now=act.now):
        if url := _url(act.settings, row):
            act.tx.update(row, next_at=act.now + _SENDING_SECS)
            notices.append(Notice(row.id, url, row.title, row.body))
        elif row.channel.startswith("chat "):
            settle(act, row.id, f"the settings no longer have the channel {row.channel.removeprefix('chat ')}")
        else:
            _readdress(act, row)
    return notices


def settle(act: Act, notice_id: str, error: str | None) -> None:
    if (row := act.tx.get(NoticeRow, notice_id)) is None:
        return
    if error is not None:
        backoff = min(2 ** min(row.attempts + 1, 20), _MAX_BACKOFF_SECS)
        act.tx.update(row, attempts=row.attempts + 1, error=error, next_at=act.now + backoff)
        return
    act.tx.delete(row)
    if row.about and (job := act.tx.get(JobRow, row.about)):
        act.tx.update(job, summary_state="delivered")


def put_back(act: Act, notice_id: str) -> None:
    """It was not tried, because the one before it on that channel failed."""
    if row := act.tx.get(NoticeRow, notice_id):
        act.tx.update(row, next_at=act.now + _UNTRIED_SECS)


def _readdress(act: Act, row: NoticeRow) -> None:
    """An admin has replaced its address, most likely because it was wrong."""
    twins = "SELECT channel FROM outbox WHERE title = :title AND created_at = :created_at"
    queued = act.tx.column(twins, title=row.title, created_at=row.created_at)
    act.tx.delete(row)
    for handle in {*map(_handle, act.settings.urls_for(row.target))} - {*queued}:
        act.tx.add(changed(row, id=new_id(), channel=handle, attempts=0, error=None))
        act.tx.topics.add(OUTBOX)


def _queue(act: Act, channel: str, target: str | None, title: str, body: str, about: str | None, at: float) -> None:
    act.tx.insert(
        NoticeRow,
        id=new_id(),
        channel=channel,
        target=target,
        title=clip(title, 200),
        body=clip(body, 3500),
        about=about,
        created_at=act.now,
        next_at=at,
    )
    act.tx.topics.add(OUTBOX)


def _handle(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def _url(settings: Settings, row: NoticeRow) -> str | None:
    if row.channel.startswith("chat "):
        template = settings.channels.get(row.channel.removeprefix("chat "))
        return template and template.replace("{target}", quote(row.target or "", safe=""))
    known = [*settings.notify_urls, *(url for urls in settings.notify_people.values() for url in urls)]
    return next((url for url in known if _handle(url) == row.channel), None)
