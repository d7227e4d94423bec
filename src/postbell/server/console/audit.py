"""The audit: who did what through which session, as a list, as a file, and verified."""

from datetime import timedelta
from typing import get_args

from litestar import Response
from litestar.response import Stream

from postbell.hub import audit, members
from postbell.hub.verification import Check, verify_step
from postbell.server.console.steps import ACTIONS
from postbell.server.console.visit import Visit, page
from postbell.server.export import export_response
from postbell.wire.audit import AuditQuery, Event, ExportQuery
from postbell.wire.base import Page, parse
from postbell.wire.errors import Invalid, NotFound
from postbell.wire.members import SessionKind


@page("/audit")
async def audit_page(visit: Visit) -> Response[str]:
    events, error = Page[Event]([]), None
    try:
        query = {**_filters(visit), **visit.fields.given("cursor"), "order": "newest"}
        events = await visit.call(audit.list_events, parse(AuditQuery, query))
    except (Invalid, NotFound) as refusal:
        error = refusal
    return await visit.show(
        "audit.html",
        error=error,
        events=events,
        actions=ACTIONS,
        session_kinds=get_args(SessionKind),
        members=(await visit.call(members.list_members)).items,
    )


@page("/audit/export")
async def export(visit: Visit) -> Stream:
    query = parse(ExportQuery, {**_filters(visit), **visit.fields.given("format")})
    return await export_response(visit.hub, visit.caller, query)


@page("/audit/verify")
async def verify(visit: Visit) -> Response[str]:
    try:
        check = Check(visit.fields.text("anchor").strip() or None)
    except Invalid as error:
        return await visit.show("verify.html", error=error, result=None)
    while not (result := await visit.call(verify_step, check)).finished:
        pass
    return await visit.show("verify.html", result=result)


def _filters(visit: Visit) -> dict[str, object]:
    """Dates are days on the viewer's calendar, and both ends count."""
    since, until = (visit.fields.moment(name, visit.clock.zone) for name in ("since", "until"))
    named = visit.fields.given("member", "session_kind", "action", "message")
    return {**named, "since": since, "until": until and until + timedelta(days=1)}


HANDLERS = [audit_page, export, verify]
