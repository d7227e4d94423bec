"""Tasks that are sent again and again, on a cron schedule."""

from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from postbell.hub.alerts import alerts
from postbell.hub.core.actions import Action
from postbell.hub.core.cadence import is_hourly, next_cron, zone
from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.ids import new_id
from postbell.hub.core.members import member_filter
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.paging import Where, find
from postbell.hub.core.views import as_literal, names_in, view_of, when
from postbell.hub.gating import approvals, releasing, reviewers
from postbell.hub.mail.attachments import checked_name
from postbell.hub.states import breakers, transitions
from postbell.hub.states.new_mail import store_message
from postbell.hub.waking import seats
from postbell.hub.work.sending import addressed
from postbell.store.tables.mail import DeliveryRow, MessageRow, ScheduledRow, ScheduleRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import DAY, Page
from postbell.wire.errors import Conflict, Forbidden, Invalid, PostbellError
from postbell.wire.mail import Send
from postbell.wire.team import AddSchedule, Schedule

_MAX_PER_MEMBER = 200
_MAX_NAMED = 100
_WORK_PER_SWEEP = 300
_SMALL_STEP_SECS = 3 * 3600
_OPTIONS = ("expect", "review", "approve", "once", "due_seconds", "notify")


@writes(Capability.DIRECT, name="schedule_add", secret=True)
def add_schedule(act: Act, request: AddSchedule) -> Schedule:
    sender, timezone = act.caller.member, zone(request.timezone or act.settings.timezone).key
    if not request.subject.strip():
        raise Invalid("A scheduled task needs a subject. Say in one line what it is about.")
    if act.tx.value("SELECT count(*) FROM schedules WHERE sender = :sender", sender=sender) >= _MAX_PER_MEMBER:
        raise Conflict(f"You already have {_MAX_PER_MEMBER} schedules. Remove one first.", "too_many_schedules")
    recipients = addressed(act, request.to)
    options = {name: getattr(request, name) for name in _OPTIONS} | {
        "expect": [*map(checked_name, request.expect)],
        "review": reviewers.for_new_task(act, request.review, recipients),
        "approve": request.approve and approvals.drafted(act, request.approve).person,
    }
    schedule = act.tx.insert(
        ScheduleRow,
        id=new_id("sch-"),
        sender=sender,
        cron=request.cron,
        timezone=timezone,
        recipients=to_json([member.name for member in recipients]),
        options=to_json(options),
        subject=request.subject,
        body=request.body,
        priority=request.priority,
        next_at=next_cron(request.cron, timezone, act.now),
    )
    act.record(Action.SCHEDULE_ADD, id=schedule.id, cron=schedule.cron, to=names_in(schedule.recipients))
    return _view(schedule)


@writes(Capability.DIRECT, name="schedule_remove", secret=True)
def remove_schedule(act: Act, schedule_id: str) -> Schedule:
    schedule = _own(act, schedule_id)
    act.tx.delete(schedule)
    alerts.end_alert(act, schedule.id)
    act.record(Action.SCHEDULE_REMOVE, id=schedule.id)
    return _view(schedule)


@writes(Capability.DIRECT, name="schedule_pause", secret=True)
def pause_schedule(act: Act, schedule_id: str) -> Schedule:
    schedule = _own(act, schedule_id)
    act.record(Action.SCHEDULE_PAUSE, id=schedule.id)
    alerts.end_alert(act, schedule.id)
    return _view(act.tx.update(schedule, paused=True))


@writes(Capability.DIRECT, name="schedule_unpause", secret=True)
def unpause_schedule(act: Act, schedule_id: str) -> Schedule:
    """The times that passed while it was paused are not made up for."""
    if (schedule := _own(act, schedule_id)).paused:
        act.record(Action.SCHEDULE_UNPAUSE, id=schedule.id)
        schedule = act.tx.update(schedule, paused=False, next_at=next_cron(schedule.cron, schedule.timezone, act.now))
    return _view(schedule)


@writes(Capability.DIRECT, name="schedule_run", secret=True)
def run_schedule(act: Act, schedule_id: str) -> Schedule:
    """One more task, even while it is paused. Its times stay as they are."""
    schedule = _own(act, schedule_id)
    act.record(Action.SCHEDULE_RUN, id=schedule.id)
    recipients = addressed(act, names_in(schedule.recipients))
    message = _send(act, schedule, recipients, breakers.next_depth(act, act.tx.need(MemberRow, act.caller.member)))
    for member in recipients:
        breakers.check_chain(act, member, act.tx.need(DeliveryRow, message.seq, member.name).depth)
    return _view(act.tx.update(schedule, last_message=message.id))


@reads(Capability.OVERSEE)
def list_schedules(act: Act) -> Page[Schedule]:
    where = Where().equal(sender=member_filter(act, None))
    return Page([_view(row) for row in act.tx.select(ScheduleRow, f"{where} ORDER BY next_at", **where.params)])


def send_due(act: Act) -> None:
    """No time is lost and no copies pile up: one waiting task stands for every time that has come since it was sent."""
    work = 0
    for schedule in act.tx.select(
        ScheduleRow, "WHERE next_at <= :now AND NOT paused ORDER BY next_at LIMIT 200", now=act.now
    ):
        if work >= _WORK_PER_SWEEP:
            break
        try:
            times, next_at = _times_passed(act, schedule), next_cron(schedule.cron, schedule.timezone, act.now)
            recipients = addressed(act, names_in(schedule.recipients))
            copies = {member.name: _waiting_copy(act, schedule, member) for member in recipients}
            if unserved := [member for member in recipients if copies[member.name] is None]:
                message = _send(act, schedule, unserved, 0)
                schedule = act.tx.update(schedule, last_message=message.id)
        except PostbellError as error:
            act.tx.update(schedule, next_at=act.now + DAY)
            text, remedy = f"The schedule {schedule.id} was not sent. {error}", "Remove it, and add it again."
            alerts.raise_alert(act, schedule.id, "config", text, remedy, member=schedule.sender)
            continue
        work += len(times) + len(recipients)
        for name, copy in copies.items():
            copy = copy or act.tx.insert(ScheduledRow, seq=message.seq, recipient=name, schedule=schedule.id)
            _stand_for(act, schedule, copy, times)
        act.tx.update(schedule, next_at=next_at)


def resume_from_now(act: Act) -> None:
    """After the clock was set back. As in cron, a time of day that a small step brings round again is not repeated."""
    for schedule in act.tx.select(ScheduleRow, "WHERE next_at > :now", now=act.now):
        cron, timezone = schedule.cron, schedule.timezone
        with suppress(Invalid):
            if schedule.next_at > next_cron(cron, timezone, act.now + (0 if is_hourly(cron) else _SMALL_STEP_SECS)):
                act.tx.update(schedule, next_at=next_cron(cron, timezone, act.now))


def _own(act: Act, schedule_id: str) -> ScheduleRow:
    schedule = find(act.tx, ScheduleRow, schedule_id, "schedule", "`postbell schedule list` shows them.")
    if not (act.caller.admin or schedule.sender == act.caller.member):
        raise Forbidden(f"Only {schedule.sender} or an admin can change or run {schedule.id}.", "not_sender")
    return schedule


def _send(act: Act, schedule: ScheduleRow, recipients: list[MemberRow], depth: int) -> MessageRow:
    """It writes nothing unless the team still has everyone that the schedule names."""
    options = msgspec.json.decode(schedule.options)
    due = when(act.now + seconds) if (seconds := options.pop("due_seconds", None)) else None
    task = Send(
        subject=schedule.subject, body=schedule.body, priority=as_literal(schedule.priority), due=due, **options
    )
    review = reviewers.for_new_task(act.by(Caller(schedule.sender)), task.review, recipients)
    behind = [approvals.drafted(act, task.approve)] if task.approve else []
    message = store_message(act, task, recipients, sender=schedule.sender, depth=depth, behind=behind)
    reviewers.keep(act, message.seq, review)
    if behind:
        releasing.settle_task(act, message.seq)
    return message


def _times_passed(act: Act, schedule: ScheduleRow) -> list[float]:
    """At most one more than can be named: a clock that jumps may pass millions."""
    times = [schedule.next_at]
    while len(times) <= _MAX_NAMED and (moment := next_cron(schedule.cron, schedule.timezone, times[-1])) <= act.now:
        times.append(moment)
    return times


def _waiting_copy(act: Act, schedule: ScheduleRow, member: MemberRow) -> ScheduledRow | None:
    """The last task, if the agent cannot have begun it. A person may have, without ever claiming it."""
    newest = "WHERE schedule = :id AND recipient = :name ORDER BY seq DESC"
    if member.kind == "human" or not (copy := act.tx.first(ScheduledRow, newest, id=schedule.id, name=member.name)):
        return None
    delivery = act.tx.need(DeliveryRow, copy.seq, member.name)
    if delivery.state != "pending":
        return None
    if delivery.rung_at is None and delivery.claimed_at is None:
        return copy
    stopped = delivery.escalation or seats.why_unwakeable(act, member, "task")
    return copy if stopped and not seats.working_sessions(act, member.name) else None


def _stand_for(act: Act, schedule: ScheduleRow, copy: ScheduledRow, more: list[float]) -> None:
    # Any that are not earlier were named while the clock was ahead.
    earlier = [moment for moment in msgspec.json.decode(copy.times) if moment < more[0]]
    times = [*earlier, *more][: _MAX_NAMED + 1]
    if len(times) == 1:
        act.tx.update(copy, times=to_json(times), text=None)
        return
    place = zone(schedule.timezone)
    *named, now = (f"{datetime.fromtimestamp(moment, place):%a %Y-%m-%d %H:%M}" for moment in (*times, act.now))
    count = str(len(times))
    if len(times) > _MAX_NAMED:
        count, named[-1] = f"over {_MAX_NAMED}", f"and every later time that `{schedule.cron}` names up to {now}"
    gist = f"stands for {count} times of the schedule {schedule.id}"
    text = f"For {copy.recipient}, this task {gist} ({schedule.timezone}): {', '.join(named)}."
    act.tx.update(copy, times=to_json(times), text=text)
    delivery = act.tx.need(DeliveryRow, copy.seq, copy.recipient)
    reason = f"It {gist}, which `postbell show {delivery.message}` names."
    changes: dict[str, Any] = {"reason": reason, "updated_at": delivery.updated_at}  # It has waited no less.
    transitions.move(act, delivery, Action.REPEAT, "pending", {"reason": reason}, answered=False, **changes)


def _view(row: ScheduleRow) -> Schedule:
    return view_of(Schedule, row, to=names_in(row.recipients), **msgspec.json.decode(row.options))
