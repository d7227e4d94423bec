"""The transactional outbox: what must reach the outside is stored with its cause, then sent until it arrives."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from postbell.hub.alerts import addresses, bursts, outages, rooms
from postbell.hub.alerts.rooms import BOT, Post, Telling
from postbell.hub.core import chain
from postbell.hub.core.ids import new_id
from postbell.hub.core.operation import Act, to_json
from postbell.hub.core.signals import OUTBOX
from postbell.store.tables.alerts import NoticeRow, OutageRow
from postbell.store.tables.chats import ChatPostRow
from postbell.store.tables.jobs import JobRow
from postbell.store.transaction import changed
from postbell.wire.base import clip

HERE = "here"
"""The channel of last resort: the terminal and the desktop of the hub's own machine."""
CHAT = "chat "

_ALERT, _NEWS = 0, 1
_MAX_BACKOFF_SECS = {_ALERT: 30, _NEWS: 600}
_MAX_BODY_CHARS = 3500
_RETRIED_FIRST = 5
_REFUSALS_BEFORE_CUT = 3


class Lane(NamedTuple):
    """What is sent to one at a time, and waits for nothing else: a channel, or one `target` of a job's chat."""

    channel: str
    target: str


@dataclass(frozen=True)
class Notice:
    id: str
    url: str = field(repr=False)
    title: str
    body: str
    page: str | None = None
    post: Post = field(default_factory=Post)


def notify(
    act: Act,
    person: str,
    title: str,
    body: str,
    *,
    about: str | None = None,
    at: float = 0,
    like: str | None = None,
    unquoted: str | None = None,
    chat: Telling | None = None,
) -> None:
    """Give a person news. Failures that have one `bursts.likeness` share notifications.

    With `unquoted`, the team's channel gets the title and that body, so neither may quote mail.
    """
    channels = addresses.for_mail(act, person)
    if chat and chat.origin:
        to_origin(act, chat.origin, title, chat.text, chat.post, at=at, about=about)
        if chat.origin.person == person:  # Otherwise they are the heir of whoever asked, and may not be in that chat.
            channels = {channel for channel in channels if not channel.startswith(BOT)}
    if not channels:
        return
    if like and (turn := bursts.turn_ahead(act, like)):
        for held in act.tx.select(NoticeRow, "WHERE next_at = :turn AND about = :like", turn=turn, like=like):
            _join(act, held, title)
        return
    if like:
        about, at = like, bursts.take_turn(act, like)
    for channel in channels:
        if chat and channel.startswith(BOT):
            post(act, channel, person, title, chat.text, chat.post, at=at, about=about)
        else:
            page = _page(chat.post) if chat else None
            _queue(act, channel, person, title, body, at, about=about, unquoted=unquoted, page=page)


def post(act: Act, channel: str, person: str, title: str, text: str, how: Post, **values: Any) -> None:
    """To a bot's chat."""
    how = replace(how, shown=how.shown or chain.head(act.tx)[0])
    _queue(act, channel, person, title, text, **{"post": to_json(how), "page": _page(how) if title else None, **values})


def to_origin(act: Act, origin: ChatPostRow, title: str, text: str, how: Post | None = None, **values: Any) -> None:
    """To the chat and the thread where something was asked for."""
    how = replace(how or Post(origin.message), thread=origin.thread)
    post(act, origin.channel, origin.person, title, text, how, **values)


def alert(act: Act, person: str | None, title: str, body: str, unquoted: str, page: str) -> None:
    """Alert a person, or the admins, ahead of all news. `unquoted` is the body for the team's channel."""
    for channel in _alert_channels(act, person):
        _queue(act, channel, person, title, body, rank=_ALERT, page=page, unquoted=clip(unquoted, _MAX_BODY_CHARS))


def post_to_chat(
    act: Act, channel: str, target: str | None, title: str, body: str, *, about: str | None = None, page: str = "/"
) -> None:
    _queue(act, CHAT + channel, target, title, body, about=about, page=page)


def withdraw(act: Act, about: str) -> None:
    act.tx.execute("DELETE FROM outbox WHERE about = :about", about=about)


def due_lanes(act: Act) -> set[Lane]:
    return set(
        map(_lane, act.tx.rows("SELECT DISTINCT channel, target FROM outbox WHERE next_at <= :now", now=act.now))
    )


def take_due(act: Act, lane: Lane) -> list[Notice]:
    """What to try next, in order. Its retry is set now, in case this try is cut off and never settled.

    So a lane must have one sender at a time, which settles these before it takes more.
    """
    within = "WHERE channel = :channel AND (channel NOT LIKE 'chat %' OR coalesce(target, '') = :target)"
    place = lane._asdict()
    due = act.tx.first(NoticeRow, f"{within} AND next_at <= :now ORDER BY rank, created_at", now=act.now, **place)
    if due is None:
        return []
    if (url := _url(act, lane)) is None:
        _readdress(act, lane, act.tx.select(NoticeRow, f"{within} ORDER BY rank, created_at LIMIT 20", **place))
        return []
    rows = [due]
    if lane.channel.startswith(CHAT):
        # A "started" that failed gets another try first, so that "completed" overtakes it only if it fails again.
        earlier = f"{within} AND created_at < :moment AND refusals = 0 ORDER BY created_at LIMIT {_RETRIED_FIRST}"
        rows[:0] = act.tx.select(NoticeRow, earlier, moment=due.created_at, **place)
    for row in rows:
        act.tx.update(row, unsettled=row.unsettled + 1, next_at=_retry_at(act, row, row.attempts + row.unsettled + 1))
    return [Notice(row.id, url, *_wording(act, row), row.page, _post_of(row)) for row in rows]


def send_elsewhere(act: Act, notice_id: str) -> None:
    """A group has shut the bot out, so the person who asked there is told on their own channels."""
    if row := act.tx.get(NoticeRow, notice_id):
        _readdress(act, _lane(row), [changed(row, next_at=act.now)])


def settle(act: Act, notice_id: str, error: str | None) -> None:
    if (row := act.tx.get(NoticeRow, notice_id)) is None:
        return
    lane = _lane(row)
    if error is None:
        act.tx.delete(row)
        outages.end(act, *lane)
        if row.about and (job := act.tx.get(JobRow, row.about)):
            act.tx.update(job, summary_state="delivered")
        return
    outage = act.tx.get(OutageRow, *lane)
    # The channel has accepted another since this one last failed, so the fault is in this one.
    refused = row.attempts > 0 and outage is None
    if outage:
        act.tx.update(outage, error=error)
    elif not refused or row.rank == _ALERT:
        act.tx.insert(OutageRow, **lane._asdict(), since=act.now, error=error)
    attempts, refusals = row.attempts + 1, row.refusals + refused
    next_at = _retry_at(act, row, attempts)
    act.tx.update(row, unsettled=0, attempts=attempts, refusals=refusals, error=error, next_at=next_at)


def _retry_at(act: Act, row: NoticeRow, tries: int) -> float:
    return act.now + min(1 << min(tries, 20), _MAX_BACKOFF_SECS[row.rank])


def _alert_channels(act: Act, person: str | None) -> set[str]:
    channels, heard = outages.route_alert(act, person)
    return channels if heard else channels | {HERE}


def _join(act: Act, held: NoticeRow, title: str) -> None:
    """Its body stays that of the first, and is followed by the titles of the others."""
    body = held.body + ("\n" if held.others else "\n\n") + f"Also: {clip(title, 120)}"
    act.tx.update(held, others=held.others + 1, body=clip(body, _MAX_BODY_CHARS))


def _wording(act: Act, row: NoticeRow) -> tuple[str, str]:
    """Settled only now, because a notice may have moved to another channel since it was written."""
    title, body = row.title + (f" (and {row.others} more like it)" if row.others else ""), row.body
    if not _may_quote(act, row):
        if row.unquoted:
            body = row.unquoted
        else:
            title, body = f"Postbell: {row.target} has mail", "`postbell inbox` and `postbell sent` show it."
    if row.refusals >= _REFUSALS_BEFORE_CUT:
        body = "This service kept refusing the text, so it is left out. Read it in Postbell."
    return title, body


def _post_of(row: NoticeRow) -> Post:
    how = msgspec.json.decode(row.post or "{}", type=Post)
    return replace(how, offers=(), parts_sent=0, files=(), long=False) if row.refusals >= _REFUSALS_BEFORE_CUT else how


def _page(how: Post) -> str | None:
    return f"/messages/{how.message}" if how.message else None


def _may_quote(act: Act, row: NoticeRow) -> bool:
    """A person's mail is quoted only to them, and to those who can read all mail anyway."""
    if row.channel == HERE or row.channel.startswith((CHAT, BOT)) or not (row.target or row.unquoted):
        return True
    own = addresses.owned_by(act, row.target) if row.target else set()
    return row.channel in own | (addresses.for_admins(act) - addresses.owned_by(act, None))


def _readdress(act: Act, lane: Lane, rows: list[NoticeRow]) -> None:
    """An admin has removed or replaced their address, most likely because it was wrong."""
    for row in rows:
        if lane.channel.startswith(CHAT):
            settle(act, row.id, f"the settings no longer have the channel {lane.channel.removeprefix(CHAT)}")
            continue
        twins = "SELECT channel FROM outbox WHERE title = :title AND created_at = :created_at"
        queued = act.tx.column(twins, title=row.title, created_at=row.created_at)
        act.tx.delete(row)
        is_news = row.rank == _NEWS
        if is_news and act.tx.value("SELECT removed_at FROM members WHERE name = :name", name=row.target or ""):
            continue
        wanted = addresses.for_mail(act, row.target) if row.target and is_news else _alert_channels(act, row.target)
        at = act.now if row.attempts else row.next_at
        row = changed(row, unsettled=0, post=row.post and to_json(replace(_post_of(row), thread=None, parts_sent=0)))
        for channel in wanted - {*queued}:
            act.tx.add(changed(row, id=new_id(), channel=channel, next_at=at, attempts=0, refusals=0, error=None))
        act.tx.topics.add(OUTBOX)


def _queue(act: Act, channel: str, target: str | None, title: str, body: str, at: float = 0, **values: Any) -> None:
    act.tx.insert(
        NoticeRow,
        id=new_id(),
        channel=channel,
        target=target,
        title=title if "post" in values else clip(title, 200),
        body=body if "post" in values else fit(body, _MAX_BODY_CHARS),
        created_at=act.now,
        next_at=max(at, act.now),
        **values,
    )
    act.tx.topics.add(OUTBOX)


def fit(body: str, limit: int) -> str:
    """Cut from the middle, because the last paragraph says what to do next."""
    rest, gap, last = body.rpartition("\n\n")
    if len(body) <= limit or len(gap + last) > limit // 2:
        return clip(body, limit)
    return clip(rest, limit - len(gap + last)) + gap + last


def _lane(row: NoticeRow) -> Lane:
    return Lane(row.channel, row.target or "" if row.channel.startswith(CHAT) else "")


def _url(act: Act, lane: Lane) -> str | None:
    if lane.channel == HERE:
        return HERE
    if lane.channel.startswith(BOT):
        return lane.channel if rooms.is_open(act, lane.channel) else None
    if lane.channel.startswith(CHAT):
        template = act.settings.channels.get(lane.channel.removeprefix(CHAT))
        return template.replace("{target}", quote(lane.target, safe="")) if template else None
    return next((addresses.url_of(act, one) for one in addresses.every(act) if one.handle == lane.channel), None)
