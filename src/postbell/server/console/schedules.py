"""Recurring tasks."""

from litestar import Response

from postbell.hub import members, schedules
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import parse
from postbell.wire.errors import PostbellError
from postbell.wire.team import AddSchedule


@page("/schedules")
async def schedules_page(visit: Visit) -> Response[str]:
    return await _show(visit)


@action("/schedules")
async def add(visit: Visit) -> Response[str]:
    form = visit.fields
    request = {**form.given("cron", "subject", "body"), "to": form.listed("to")}
    try:
        await visit.call(schedules.add_schedule, parse(AddSchedule, {**request, "timezone": visit.clock.zone.key}))
    except PostbellError as error:
        return await _show(visit, error)
    return visit.go("/schedules", "Scheduled.")


@action("/schedules/{id}/remove")
async def remove(visit: Visit) -> Response[str]:
    await visit.call(schedules.remove_schedule, visit.target)
    return visit.go_back("Schedule removed.")


async def _show(visit: Visit, error: PostbellError | None = None) -> Response[str]:
    listed, team = await visit.call(schedules.list_schedules), await visit.call(members.list_members)
    return await visit.show("schedules.html", error=error, schedules=listed.items, members=team.items)


HANDLERS = [schedules_page, add, remove]
