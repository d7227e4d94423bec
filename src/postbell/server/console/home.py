"""Home: what needs a person, then how each agent is doing."""

from litestar import Response

from postbell.hub import members, overview, overview_team
from postbell.server.console.verdicts import worst_first
from postbell.server.console.visit import Visit, page


@page("/")
async def home(visit: Visit) -> Response[str]:
    return await visit.show(
        "home.html",
        attention=await visit.call(overview.attention),
        cards=worst_first(await visit.call(overview_team.cards)),
        finished=await visit.call(overview.finished),
        members=(await visit.call(members.list_members)).items,
    )


HANDLERS = [home]
