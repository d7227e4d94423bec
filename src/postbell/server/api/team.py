"""Routes for members, sessions, agents, schedules, alerts and health."""

from litestar import Response

from postbell.hub import agents, alerts, members, schedules, sessions, status
from postbell.server import metrics
from postbell.server.api.route import Call, Route
from postbell.wire.members import AddMember, OpenSession, SessionQuery
from postbell.wire.team import AddSchedule, AlertQuery, Pause, Status


async def _status(call: Call) -> Status:
    return await call.hub.call(call.caller, status.status, call.hub.store_name)


async def _metrics(call: Call) -> Response[bytes]:
    return Response(metrics.render(await call.hub.call(call.caller, status.measure)), media_type=metrics.MEDIA_TYPE)


ROUTES = [
    Route("GET", "/v1/me", sessions.whoami, "Say who this token is"),
    Route("POST", "/v1/members", members.add_member, "Add a member", body=AddMember, status=201),
    Route("GET", "/v1/members", members.list_members, "List the team"),
    Route("POST", "/v1/sessions", sessions.open_session, "Open a session", body=OpenSession, status=201),
    Route("GET", "/v1/sessions", sessions.list_sessions, "List sessions", query=SessionQuery),
    Route("DELETE", "/v1/sessions/{id}", sessions.revoke_session, "Revoke a session"),
    Route("GET", "/v1/agents", agents.list_agents, "Show how each agent is doing"),
    Route("POST", "/v1/agents/{name}/pause", agents.pause, "Stop waking an agent", body=Pause),
    Route("POST", "/v1/agents/{name}/unpause", agents.unpause, "Close an agent's breaker"),
    Route("POST", "/v1/schedules", schedules.add_schedule, "Schedule a recurring task", body=AddSchedule, status=201),
    Route("GET", "/v1/schedules", schedules.list_schedules, "List schedules"),
    Route("DELETE", "/v1/schedules/{id}", schedules.remove_schedule, "Remove a schedule"),
    Route("GET", "/v1/alerts", alerts.list_alerts, "List what needs a person", query=AlertQuery),
    Route("GET", "/v1/status", status.status, "Show the team at a glance", serve=_status),
    Route("GET", "/metrics", status.measure, "Prometheus metrics", serve=_metrics, media_types=["text/plain"]),
]
