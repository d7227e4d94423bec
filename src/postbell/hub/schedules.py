"""Tasks that are sent again and again, on a cron schedule."""

from postbell.hub import alerts
from postbell.hub.cadence import next_cron, zone
from postbell.hub.capabilities import Capability
from postbell.hub.ids import fold_id, new_id
from postbell.hub.members import member_filter
from postbell.hub.operation import Act, reads, to_json, writes
from postbell.hub.paging import Where
from postbell.hub.posting import post
from postbell.hub.sending import addressed
from postbell.hub.views import names_in, when, word
from postbell.store.tables.mail import ScheduleRow
from postbell.wire.base import DAY, Page
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound, PostbellError
from postbell.wire.mail import Send
from postbell.wire.team import AddSchedule, Schedule

_MAX_PER_MEMBER = 200


@writes(Capability.DIRECT, name="schedule_add")
def add_schedule(act: Act, request: AddSchedule) -> Schedule:
    sender, timezone = act.caller.member, zone(request.timezone or act.settings.timezone).key
    if not request.subject.strip():
        raise Invalid("A scheduled task needs a subject. Say in one line what it is about.")
    if act.tx.value("SELECT count(*) FROM schedules WHERE sender = :sender", sender=sender) >= _MAX_PER_MEMBER:
        raise Conflict(f"You already have {_MAX_PER_MEMBER} schedules. Remove one first.", "too_many_schedules")
    schedule = act.tx.insert(
        ScheduleRow,
        id=new_id("sch-"),
        sender=sender,
        cron=request.cron,
        timezone=timezone,
        recipients=to_json([member.name for member in addressed(act, request.to)]),
        subject=request.subject,
        body=request.body,
        priority=request.priority,
        next_at=next_cron(request.cron, timezone, act.now),
    )
    act.record("schedule_add", id=schedule.id, cron=schedule.cron, to=names_in(schedule.recipients))
    return _view(schedule)


@writes(Capability.DIRECT, name="schedule_remove")
def remove_schedule(act: Act, schedule_id: str) -> Schedule:
    if (schedule := act.tx.get(ScheduleRow, fold_id(schedule_id))) is None:
        raise NotFound(
            f"There is no schedule {schedule_id[:64]!r}. `postbell schedule list` shows them.", "unknown_schedule"
        )
    if not (act.caller.admin or schedule.sender == act.caller.member):
        raise Forbidden(f"Only {schedule.sender} or an admin can remove {schedule.id}.", "not_sender")
    act.tx.delete(schedule)
    alerts.end_alert(act, schedule.id)
    act.record("schedule_remove", id=schedule.id)
    return _view(schedule)


@reads(Capability.OVERSEE)
def list_schedules(act: Act) -> Page[Schedule]:
    where = Where().equal(sender=member_filter(act, None))
    return Page([_view(row) for row in act.tx.select(ScheduleRow, f"{where} ORDER BY next_at", **where.params)])


def send_due(act: Act) -> None:
    """Times missed while the hub was down make one task, not one each."""
    for schedule in act.tx.select(ScheduleRow, "WHERE next_at <= :now LIMIT 200", now=act.now):
        try:
            next_at, recipients = (
                next_cron(schedule.cron, schedule.timezone, act.now),
                addressed(act, names_in(schedule.recipients)),
            )
        except PostbellError as error:
            act.tx.update(schedule, next_at=act.now + DAY)
            text, remedy = f"The schedule {schedule.id} was not sent. {error}", "Remove it, and add it again."
            alerts.raise_alert(act, schedule.id, "config", text, remedy, member=schedule.sender)
            continue
        task = Send(subject=schedule.subject, body=schedule.body, priority=word(schedule.priority))
        message = post(act, task, recipients, sender=schedule.sender, depth=0)
        act.tx.update(schedule, next_at=next_at, last_message=message.id)


def _view(row: ScheduleRow) -> Schedule:
    return Schedule(
        id=row.id,
        sender=row.sender,
        cron=row.cron,
        timezone=row.timezone,
        to=names_in(row.recipients),
        subject=row.subject,
        priority=word(row.priority),
        next_at=when(row.next_at),
        last_message=row.last_message,
    )
