"""Recurring tasks."""

from litestar import Response

from postbell.hub.core import members
from postbell.hub.overview import threads
from postbell.hub.work import schedules
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import parse
from postbell.wire.errors import PostbellError
from postbell.wire.team import AddSchedule, Schedule


@action("/schedules")
async def add(visit: Visit) -> Response[str]:
    form = visit.fields
    request = {
        **form.given("cron", "subject", "body", "priority", "approve", "due_seconds"),
        **{name: form.listed(name) for name in ("to", "review")},
        "expect": form.listed("expect", r"[,;\n]"),
        "once": bool(form.text("once")),
        "timezone": visit.clock.zone.key,
    }
    try:
        schedule = await visit.call(schedules.add_schedule, parse(AddSchedule, request, strict=False))
    except PostbellError as error:
        return await _show(visit, error)
    return visit.go(
        "/schedules", "Scheduled.", *await visit.call(threads.unwakeable, schedule.to), about=_link(schedule)
    )


@action("/schedules/{id}/remove")
async def remove(visit: Visit) -> Response[str]:
    schedule = await visit.call(schedules.remove_schedule, visit.target)
    return visit.go_back("Schedule removed.", about=_link(schedule))


@action("/schedules/{id}/pause")
async def pause(visit: Visit) -> Response[str]:
    schedule = await visit.call(schedules.pause_schedule, visit.target)
    return visit.go_back("Schedule paused.", about=_link(schedule))


@action("/schedules/{id}/unpause")
async def unpause(visit: Visit) -> Response[str]:
    schedule = await visit.call(schedules.unpause_schedule, visit.target)
    warnings = await visit.call(threads.unwakeable, schedule.to)
    return visit.go_back("Schedule unpaused. The times that it missed are skipped.", *warnings, about=_link(schedule))


@action("/schedules/{id}/run")
async def run(visit: Visit) -> Response[str]:
    schedule = await visit.call(schedules.run_schedule, visit.target)
    warnings = await visit.call(threads.unwakeable, schedule.to)
    about = schedule.subject, f"/messages/{schedule.last_message}"
    return visit.go_back(f"Sent {schedule.last_message} to {', '.join(schedule.to)}.", *warnings, about=about)


def _link(schedule: Schedule) -> tuple[str, str]:
    return schedule.subject, f"/schedules#{schedule.id}"


async def _show(visit: Visit, error: PostbellError | None = None) -> Response[str]:
    listed, team = await visit.call(schedules.list_schedules), await visit.call(members.list_members)
    return await visit.show("schedules.html", error=error, schedules=listed.items, members=team.items)


schedules_page = page("/schedules")(_show)
