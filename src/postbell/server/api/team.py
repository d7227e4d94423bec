"""Routes for members, sessions, logins, agents, schedules, alerts and health."""

from litestar import Response

from postbell.hub import membership, revoking
from postbell.hub.alerts import alerts
from postbell.hub.core import members
from postbell.hub.overview import digest, status
from postbell.hub.runs import agents
from postbell.hub.sessions import logins, sessions
from postbell.hub.work import schedules
from postbell.server import metrics
from postbell.server.api.route import Call, Route
from postbell.wire.logins import LoginLink
from postbell.wire.members import Removal, RemoveMember
from postbell.wire.team import Status


async def _status(call: Call) -> Status:
    team = await call.hub.call(call.caller, status.status, call.hub.store_name)
    await call.hub.require_writable()  # A hub that cannot write raises no alerts, so their count would mislead.
    return team


async def _metrics(call: Call) -> Response[bytes]:
    return Response(metrics.render(await call.hub.call(call.caller, status.measure)), media_type=metrics.MEDIA_TYPE)


async def _link(call: Call) -> LoginLink:
    return await call.run(logins.make_link, f"http://{call.request.url.netloc}")


async def _remove(call: Call, name: str, query: RemoveMember, body: RemoveMember) -> Removal:
    """Clients differ on where a DELETE's arguments go, and a `to` that was overlooked would cancel work."""
    return await call.run(
        membership.remove_member, name, RemoveMember(query.to or body.to, query.dry_run or body.dry_run)
    )


ROUTES = [
    Route("GET", "/v1/me", sessions.whoami, "Say who this token is"),
    Route("POST", "/v1/members", members.add_member, "Add a member", status=201),
    Route("GET", "/v1/members", members.list_members, "List the team"),
    Route("DELETE", "/v1/members/{name}", membership.remove_member, "Remove a member", serve=_remove),
    Route("POST", "/v1/members/{name}/admin", membership.set_admin, "Make or unmake an admin"),
    Route("POST", "/v1/members/{name}/public", members.set_public, "Show an A2A card without a token, or stop"),
    Route("POST", "/v1/pools/{name}", members.set_pool, "Replace a pool's agents"),
    Route("POST", "/v1/sessions", sessions.open_session, "Open a session", status=201),
    Route("GET", "/v1/sessions", sessions.list_sessions, "List sessions"),
    Route("DELETE", "/v1/sessions/{id}", revoking.revoke_session, "Revoke a session"),
    Route("GET", "/v1/agents", agents.list_agents, "Show how each agent is doing"),
    Route("POST", "/v1/agents/pause", agents.pause_all, "Stop waking every agent"),
    Route("POST", "/v1/agents/{name}/pause", agents.pause, "Stop waking an agent"),
    Route("POST", "/v1/agents/{name}/unpause", agents.unpause, "Close an agent's breaker"),
    Route("POST", "/v1/schedules", schedules.add_schedule, "Schedule a recurring task", status=201),
    Route("GET", "/v1/schedules", schedules.list_schedules, "List schedules"),
    Route("DELETE", "/v1/schedules/{id}", schedules.remove_schedule, "Remove a schedule"),
    Route("POST", "/v1/schedules/{id}/pause", schedules.pause_schedule, "Stop sending a schedule's task"),
    Route("POST", "/v1/schedules/{id}/unpause", schedules.unpause_schedule, "Send a schedule's task again"),
    Route("POST", "/v1/schedules/{id}/run", schedules.run_schedule, "Send a schedule's task now"),
    Route("GET", "/v1/alerts", alerts.list_alerts, "List what needs a person"),
    Route("GET", "/v1/digest", digest.digest, "Show what was done, what is held and what it cost"),
    Route("GET", "/v1/status", status.status, "Show the team at a glance", serve=_status),
    Route("GET", "/metrics", status.measure, "Prometheus metrics", serve=_metrics, media_types=["text/plain"]),
    Route("POST", "/v1/logins", logins.make_link, "Make a one-time link to the console", status=201, serve=_link),
]
