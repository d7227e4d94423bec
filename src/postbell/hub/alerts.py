"""The hub telling a person: one alert per cause, repeated at widening intervals until the cause ends."""

from itertools import groupby

from postbell.hub import outbox
from postbell.hub.capabilities import Capability
from postbell.hub.ids import new_id
from postbell.hub.operation import Act, reads
from postbell.hub.paging import Where, newest_first
from postbell.hub.views import when
from postbell.store.tables.alerts import AlertRow, NoticeRow
from postbell.store.tables.mail import DeliveryRow
from postbell.wire.base import DAY, Page
from postbell.wire.team import Alert, AlertQuery

_LISTED_IN_A_NOTICE = 10
_FAILURES_BEFORE_ALERT = 5


def raise_alert(
    act: Act,
    cause: str,
    kind: str,
    text: str,
    remedy: str,
    *,
    member: str | None = None,
    about: DeliveryRow | None = None,
    person: str | None = None,
) -> None:
    """Does nothing while an alert for this `cause` is open."""
    if _open_for(act, cause):
        return
    alert = act.tx.insert(
        AlertRow,
        id=new_id("alert-"),
        cause=cause,
        kind=kind,
        text=text,
        remedy=remedy,
        member=member,
        message=about and about.message,
        person=person,
        raised_at=act.now,
        remind_at=act.now,
    )
    act.by_hub().record("alert", about, recipient=member, id=alert.id, kind=kind, text=text)


def end_alert(act: Act, cause: str) -> None:
    if alert := _open_for(act, cause):
        act.tx.update(alert, ended_at=act.now, remind_at=None)
        act.by_hub().record("alert_end", recipient=alert.member, id=alert.id, kind=alert.kind)


def remind(act: Act) -> None:
    """Alerts that fall due together reach each person as one notification."""
    due = act.tx.select(AlertRow, "WHERE remind_at <= :now ORDER BY remind_at LIMIT 1000", now=act.now)
    for person, group in groupby(sorted(due, key=lambda alert: alert.person or ""), key=lambda alert: alert.person):
        alerts = list(group)
        lines = [f"{alert.text} {alert.remedy}" for alert in alerts[:_LISTED_IN_A_NOTICE]]
        if len(alerts) > len(lines):
            lines.append(f"And {len(alerts) - len(lines)} more: `postbell alerts` lists them.")
        still = "still " if all(alert.notices for alert in alerts) else ""
        title = f"{len(alerts)} things {still}need you" if len(alerts) > 1 else f"Something {still}needs you"
        # An alert for someone who has no channel is better heard by the admins than by nobody.
        outbox.notify(act, person if act.settings.urls_for(person) else None, f"Postbell: {title}", "\n\n".join(lines))
    for alert in due:
        gap = min(act.settings.escalate_after_secs * 2 ** min(alert.notices + 1, 30), DAY)
        act.tx.update(alert, notices=alert.notices + 1, remind_at=act.now + gap)


def watch_outbox(act: Act) -> None:
    if stuck := act.tx.first(NoticeRow, "WHERE attempts >= :enough", enough=_FAILURES_BEFORE_ALERT):
        text = f"Notifications are not getting out: {stuck.error}."
        raise_alert(act, "outbox", "outbox", text, "Check notify_urls and channels; the hub keeps retrying.")
    else:
        end_alert(act, "outbox")


def visible(act: Act) -> Where:
    return Where() if act.caller.admin else Where("(person = :me OR member = :me)", me=act.caller.member)


@reads(Capability.OVERSEE)
def list_alerts(act: Act, query: AlertQuery) -> Page[Alert]:
    where = visible(act) if query.ended else visible(act).add("ended_at IS NULL")
    return newest_first(act.tx, AlertRow, "raised_at", where, query, _view)


def _open_for(act: Act, cause: str) -> AlertRow | None:
    return act.tx.first(AlertRow, "WHERE cause = :cause AND ended_at IS NULL", cause=cause)


def _view(alert: AlertRow) -> Alert:
    return Alert(
        id=alert.id,
        kind=alert.kind,
        text=alert.text,
        remedy=alert.remedy,
        member=alert.member,
        message=alert.message,
        person=alert.person,
        raised_at=when(alert.raised_at),
        notices=alert.notices,
        remind_at=when(alert.remind_at),
        ended_at=when(alert.ended_at),
    )
