"""Home: what needs a person, the digest, and how each agent is doing."""

from datetime import timedelta

from litestar import Response

from postbell.hub.core import members
from postbell.hub.overview import agent_pages, digest, needs
from postbell.server.console.verdicts import worst_first
from postbell.server.console.visit import Visit, page, redirect
from postbell.wire.digest import DigestQuery

_PERIODS = {"12": "12 hours", "24": "24 hours", "168": "7 days"}


@page("/")
async def home(visit: Visit) -> Response[str]:
    if visit.caller.auditor:
        return redirect("/audit/tasks")
    hours = asked if (asked := visit.fields.text("hours")) in _PERIODS else "24"
    return await visit.show(
        "home.html",
        attention=await visit.call(needs.attention),
        cards=worst_first(await visit.call(agent_pages.cards)),
        digest=await visit.call(digest.of_work, DigestQuery(visit.clock.now - timedelta(hours=int(hours)))),
        periods=_PERIODS,
        hours=hours,
        members=(await visit.call(members.list_members)).items,
    )
