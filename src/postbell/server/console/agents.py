"""The agents, one agent, and the switches on them: pause, unpause, revoke a session, try a bridge again."""

import msgspec
from litestar import Response

from postbell.hub import revoking
from postbell.hub.bridges import bridges
from postbell.hub.jobs import jobs
from postbell.hub.overview import agent_pages
from postbell.hub.runs import agents, runs
from postbell.hub.sessions import sessions
from postbell.hub.work import resume, schedules
from postbell.server.console.charts import charts
from postbell.server.console.verdicts import worst_first
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import clip, parse
from postbell.wire.errors import NotFound
from postbell.wire.jobs import JobQuery
from postbell.wire.members import SessionQuery
from postbell.wire.runs import RunQuery
from postbell.wire.team import Pause

_RECENT = 8


@page("/agents")
async def agents_page(visit: Visit) -> Response[str]:
    days = await visit.call(agent_pages.trends) if visit.caller.admin else None
    cards = worst_first(await visit.call(agent_pages.cards))
    pools = await visit.call(agent_pages.pools)
    return await visit.show("agents.html", cards=cards, pools=pools, charts=days and charts(days))


@page("/agents/{name}")
async def agent_page(visit: Visit) -> Response[str]:
    if not (cards := await visit.call(agent_pages.cards, visit.target)):
        raise NotFound(f"There is no agent named {clip(visit.target, 65)!r}. The Agents page lists them.")
    card, name = cards[0], cards[0].agent.name
    if not visit.caller.admin:
        return await visit.show("agent.html", card=card)
    return await visit.show(
        "agent.html",
        card=card,
        charts=charts(await visit.call(agent_pages.trends, name)),
        current=visit.request.state["render_current"](await visit.call(resume.resume, name)),
        heartbeat_state=_indented(card.agent.heartbeat_state),
        runs=await visit.call(runs.list_runs, RunQuery(agent=name, limit=_RECENT)),
        jobs=await visit.call(jobs.list_jobs, JobQuery(member=name, limit=_RECENT)),
        sessions=await visit.call(sessions.list_sessions, SessionQuery(member=name, limit=_RECENT)),
        schedules=[row for row in (await visit.call(schedules.list_schedules)).items if name in row.to],
    )


@page("/sessions")
async def sessions_page(visit: Visit) -> Response[str]:
    query = parse(SessionQuery, visit.fields.given("member", "ended", "cursor"), strict=False)
    return await visit.show("sessions.html", sessions=await visit.call(sessions.list_sessions, query))


@action("/agents/{name}/pause")
async def pause(visit: Visit) -> Response[str]:
    agent = await visit.call(agents.pause, visit.target, Pause())
    return visit.go_back(f"Paused {agent.name}. Its mail is kept.")


@action("/agents/{name}/unpause")
async def unpause(visit: Visit) -> Response[str]:
    agent = await visit.call(agents.unpause, visit.target)
    return visit.go_back(f"Unpaused {agent.name}.")


@action("/sessions/{id}/revoke")
async def revoke(visit: Visit) -> Response[str]:
    session = await visit.call(revoking.revoke_session, visit.target)
    return visit.go_back(f"Revoked {session.id}, a {session.kind} session of {session.member}.")


@action("/bridges/{name}/retry")
async def retry_bridge(visit: Visit) -> Response[str]:
    bridge = await visit.call(bridges.restart_bridge, visit.target)
    return visit.go_back(f"Trying {bridge.name} again. Its alert ends once it works.")


def _indented(state: str | None) -> str | None:
    try:
        return state and msgspec.json.format(state, indent=2)
    except (msgspec.DecodeError, RecursionError):
        return state
