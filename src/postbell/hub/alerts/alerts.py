"""The hub telling a person: one alert per cause, repeated at widening intervals until the cause ends."""

from collections import defaultdict

from postbell.hub.alerts import addresses, bursts, lateness, outages, outbox, rooms
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import new_id
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.paging import Where, newest_first
from postbell.hub.core.views import span, view_of
from postbell.store.tables.alerts import AlertRow, OutageRow
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import DAY, Page, clip
from postbell.wire.team import Alert, AlertQuery

_LISTED_IN_A_NOTICE = 10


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
    if is_open(act, cause):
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
    act.by_hub().record(Action.ALERT, about, recipient=member, id=alert.id, kind=kind, text=text)


def is_open(act: Act, cause: str) -> bool:
    return _open_for(act, cause) is not None


def end_alert(act: Act, cause: str) -> None:
    if alert := _open_for(act, cause):
        act.tx.update(alert, ended_at=act.now, remind_at=None)
        act.by_hub().record(Action.ALERT_END, recipient=alert.member, id=alert.id, kind=alert.kind)


def remind(act: Act) -> None:
    """Alerts that fall due together reach each person as one notification."""
    due = act.tx.select(AlertRow, "WHERE remind_at <= :now ORDER BY remind_at LIMIT 1000", now=act.now)
    by_person = defaultdict(list)
    for alert in _fresh_in_turn(act, due) + _reminders(act, due):
        by_person[alert.person].append(alert)
        gap = min(act.settings.escalate_after_secs * 2 ** min(alert.notices + 1, 30), DAY)
        act.tx.update(alert, notices=alert.notices + 1, remind_at=act.now + gap)
    for person, alerts in by_person.items():
        still = "still " if all(alert.notices for alert in alerts) else ""
        title = f"{len(alerts)} things {still}need you" if len(alerts) > 1 else f"Something {still}needs you"
        page = _page(alerts[0]) if len(alerts) == 1 else "/"
        outbox.alert(act, person, f"Postbell: {title}", _body(act, alerts), _body(act, alerts, quoting=False), page)


def repeat_unheard(act: Act) -> None:
    """A channel is about to be added. What has reached none so far should not wait for its next reminder."""
    for person in act.tx.column("SELECT DISTINCT person FROM alerts WHERE remind_at IS NOT NULL"):
        if not outages.route_alert(act, person)[1]:
            theirs = "remind_at IS NOT NULL AND coalesce(person, '') = :person"
            act.tx.execute(f"UPDATE alerts SET remind_at = :now WHERE {theirs}", now=act.now, person=person or "")


def watch_outbox(act: Act) -> None:
    outages.forget_idle(act)
    bursts.forget_old(act)
    failing = {f"outbox {outage.channel}": outage for outage in outages.lasting(act)}
    for cause in act.tx.column("SELECT cause FROM alerts WHERE ended_at IS NULL AND cause LIKE 'outbox%'"):
        if cause not in failing:
            end_alert(act, cause)
    for cause, outage in failing.items():
        raise_alert(act, cause, "outbox", *_about_outage(act, outage))


@reads(Capability.OVERSEE, name="list_alerts", quick=True)
def unheard(act: Act) -> str | None:
    """One line for a person about the open alerts that no channel is bringing to them."""
    me = act.caller.member
    if act.tx.need(MemberRow, me).kind != "human":
        return None
    where = visible(act).add("ended_at IS NULL")
    count = act.tx.value(f"SELECT count(*) FROM alerts {where}", **where.params)
    if not count or addresses.for_mail(act, me) - {outage.channel for outage in outages.lasting(act)}:
        return None
    newest = act.tx.select(AlertRow, f"{where} ORDER BY raised_at DESC LIMIT 1", **where.params)[0]
    text = clip(lateness.present_text(act, newest), 240)
    return f"{text} `postbell alerts` has {f'{count - 1} more' if count > 1 else 'the next step'}."


def visible(act: Act) -> Where:
    return Where() if act.caller.admin else Where("(person = :me OR member = :me)", me=act.caller.member)


@reads(Capability.OVERSEE)
def list_alerts(act: Act, query: AlertQuery) -> Page[Alert]:
    where = visible(act) if query.ended else visible(act).add("ended_at IS NULL")
    return newest_first(
        act.tx,
        AlertRow,
        "raised_at",
        where,
        query,
        lambda row: view_of(Alert, row, text=lateness.present_text(act, row)),
    )


def _fresh_in_turn(act: Act, due: list[AlertRow]) -> list[AlertRow]:
    """Of the alerts that nobody has been told of, those that need not wait for others like them."""
    alike, ready = defaultdict(list), []
    for alert in due:
        if not alert.notices:
            urgent = alert.kind == "urgent"
            what = alert.kind if alert.message and not urgent else f"{alert.kind} {alert.text}"
            alike[bursts.likeness(alert.person, what, alert.message, alert.member, exact=urgent)].append(alert)
    for key, alerts in alike.items():
        if (turn := bursts.next_turn(act, key)) > act.now:
            for alert in alerts:
                act.tx.update(alert, remind_at=turn)
        else:
            bursts.take_turn(act, key)
            ready += alerts
    return ready


def _reminders(act: Act, due: list[AlertRow]) -> list[AlertRow]:
    """A reminder takes along those that would soon follow it."""
    if not (people := {alert.person or "" for alert in due if alert.notices}):
        return []
    return act.tx.select(
        AlertRow,
        "WHERE remind_at <= :soon AND notices > 0 AND coalesce(person, '') IN :people ORDER BY remind_at LIMIT 1000",
        soon=act.now + min(act.settings.escalate_after_secs, DAY / 2),
        people=sorted(people),
    )


def _body(act: Act, alerts: list[AlertRow], *, quoting: bool = True) -> str:
    lines = []
    for alert in alerts[:_LISTED_IN_A_NOTICE]:
        line = f"{lateness.present_text(act, alert)} {alert.remedy}"
        if not quoting and (person := _private_to(act, alert)):
            line = f"{alert.message or 'Something'} needs {person} ({alert.kind}). `postbell alerts` says more."
        lines.append(line + (f" This was first raised {span(act.now - alert.raised_at)} ago." if alert.notices else ""))
    if len(alerts) > len(lines):
        lines.append(f"And {len(alerts) - len(lines)} more: `postbell alerts` lists them.")
    return "\n\n".join(lines)


def _page(alert: AlertRow) -> str:
    return f"/messages/{alert.message}" if alert.message else "/"


def _private_to(act: Act, alert: AlertRow) -> str | None:
    """The person whose mail it may quote."""
    member = act.tx.get(MemberRow, alert.member) if alert.member else None
    return alert.person or (member.name if member and member.kind == "human" else None)


def _about_outage(act: Act, outage: OutageRow) -> tuple[str, str]:
    """The text of its alert, and the remedy."""
    if outage.channel.startswith(outbox.CHAT):
        name, remedy = f"the {outage.channel}", "Check [channels] in postbell.toml, and the job's target"
    elif outage.channel.startswith(rooms.BOT):
        room = rooms.Room.of(outage.channel)
        name, remedy = f"the {room.service} chat {room.id}", "Check that the bot is not blocked there"
    else:
        ids = [address.id for address in addresses.every(act) if address.handle == outage.channel]
        name, remedy = " and ".join(ids) or "a removed channel", "`postbell notify test` tries it now"
    return f"Notifications to {name} are not getting out: {outage.error}.", f"{remedy}; the hub keeps retrying."


def _open_for(act: Act, cause: str) -> AlertRow | None:
    return act.tx.first(AlertRow, "WHERE cause = :cause AND ended_at IS NULL", cause=cause)
