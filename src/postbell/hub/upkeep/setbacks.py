"""What a clock that was set back leaves in the future, brought to the present.

A clock that jumps forward needs nothing here: to the hub it is a machine that slept. Times that a member chose, such as
`at` and `due`, stay as they are. Each step only ever brings a time nearer, so several hubs may all take it.
"""

from typing import Any

from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act
from postbell.hub.mail.messages import cause_of
from postbell.hub.states import transitions
from postbell.hub.work import schedules
from postbell.store.tables.alerts import NoticeRow
from postbell.store.tables.audit import FactRow
from postbell.store.tables.mail import DeliveryRow

SLACK_SECS = 1

_LAST_READING = "clock"
_NOTED_EVERY_SECS = 30
_DELIVERIES_PER_STEP = 200
_SOON_SECS = 5

_TIMERS = (
    "runs SET deadline = deadline - (started_at - :now), started_at = :now WHERE started_at > :now",
    "runs SET queued_at = :now WHERE queued_at > :now",
    "runs SET lease_until = :run_lease WHERE ended_at IS NULL AND lease_until > :run_lease",
    "runners SET present_until = :run_lease WHERE present_until > :run_lease",
    "waits SET until = :soon WHERE until > :soon",
    "jobs SET started_at = :now WHERE started_at > :now",
    "jobs SET lease_until = :job_lease, seen_at = :now WHERE lease_until > :job_lease",
    "sessions SET expires_at = expires_at - (created_at - :now), created_at = :now "
    "WHERE created_at > :now AND ended_at IS NULL",
    "logins SET expires_at = expires_at - :back",
    "agents SET counted_from = :now WHERE counted_from > :now",
    "agents SET last_tick_at = :now WHERE last_tick_at > :now",
    "members SET depth_at = :now WHERE depth_at > :now",
    "reports SET last_at = :now WHERE last_at > :now",
    "outages SET since = :now WHERE since > :now",
    "bursts SET told_at = :now WHERE told_at > :now",
    "alerts SET raised_at = :now WHERE raised_at > :now AND ended_at IS NULL",
    "alerts SET remind_at = raised_at WHERE remind_at > :now AND notices = 0",
    "alerts SET remind_at = :patience WHERE remind_at > :patience",
)


def note_reading(act: Act) -> None:
    """So that a hub which starts can tell that the clock was set back while none ran."""
    fact = act.tx.get(FactRow, _LAST_READING)
    if fact is None or not 0 <= act.now - float(fact.value) < _NOTED_EVERY_SECS:
        act.tx.put(FactRow, _LAST_READING, value=str(act.now))


def last_reading(act: Act) -> float:
    fact, event_at = act.tx.get(FactRow, _LAST_READING), act.tx.value("SELECT max(at) FROM audit_events") or 0
    if fact is None:
        return float(event_at)
    return max(float(fact.value), float(act.tx.value("SELECT at FROM audit_events ORDER BY seq DESC LIMIT 1") or 0))


def bring_mail_back(act: Act, after: int) -> int | None:
    """One step, from the message with that seq. Returns where the next one starts, if one is needed."""
    early = (
        "JOIN messages USING (seq) WHERE closed_at IS NULL AND seq >= :after AND (updated_at > :now OR "
        "(deliveries.starts_at > :now AND (rung_at IS NOT NULL OR messages.starts_at <= created_at))) ORDER BY seq"
    )
    deliveries = act.tx.select(DeliveryRow, f"{early} LIMIT {_DELIVERIES_PER_STEP}", now=act.now, after=after)
    for delivery in deliveries:
        transitions.correct_times(act, delivery, _present_times(act, delivery))
    return deliveries[-1].seq if len(deliveries) == _DELIVERIES_PER_STEP else None


def bring_timers_back(act: Act, back: float) -> None:
    """Take this step after those for the mail."""
    now, settings = act.now, act.settings
    values = {
        "now": now,
        "back": back,
        "soon": now + _SOON_SECS,
        "patience": now + settings.escalate_after_secs,
        "run_lease": now + settings.run_lease_secs,
        "job_lease": now + settings.job_lease_secs,
    }
    transitions.bring_timers_back(act)
    for statement in _TIMERS:
        act.tx.execute(f"UPDATE {statement}", **values)
    # A wait that lives looks again, and so keeps its seat.
    act.signal_change(*act.tx.column("SELECT member FROM waits"))
    schedules.resume_from_now(act)
    _bring_notices_back(act, back)
    act.record(Action.CLOCK, set_back_secs=round(back))


def _present_times(act: Act, delivery: DeliveryRow) -> dict[str, Any]:
    sent = act.tx.rows("SELECT created_at, starts_at FROM messages WHERE seq = :seq", seq=delivery.seq)[0]
    arrived = sent.starts_at <= sent.created_at or delivery.rung_at or delivery.starts_at <= delivery.updated_at
    starts_at = min(delivery.starts_at, act.now) if arrived else delivery.starts_at
    ahead = max(delivery.updated_at - act.now, 0)
    due, escalate_at = delivery.due, delivery.escalate_at
    if not delivery.due_given:
        due = min(due, max(starts_at, act.now) + act.settings.due_after_secs)
    if escalate_at is not None and arrived:
        escalate_at = due if escalate_at == delivery.due else escalate_at - ahead
    return {
        "starts_at": starts_at,
        "updated_at": min(delivery.updated_at, act.now),
        "due": due,
        "escalate_at": escalate_at,
        "estimate_at": delivery.estimate_at and delivery.estimate_at - ahead,
    }


def _bring_notices_back(act: Act, back: float) -> None:
    later = act.tx.select(DeliveryRow, "WHERE closed_at IS NULL AND starts_at > :now", now=act.now)
    deferred = {*map(cause_of, later)}
    for notice in act.tx.select(NoticeRow, "WHERE next_at > :now", now=act.now):
        if notice.about not in deferred:
            act.tx.update(notice, next_at=act.now)
    # All alike, so that they keep their order, and stay ahead of those that are yet to be written.
    act.tx.execute("UPDATE outbox SET created_at = created_at - :back", back=back)
