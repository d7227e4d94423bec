"""The audit: who did what through which session, as a list, as a file, and verified."""

import time
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import get_args

import msgspec
from litestar import Response
from litestar.response import Stream

from postbell.hub.audit import audit, finished
from postbell.hub.audit.verification import Check, verify_step
from postbell.server.console.steps import ACTIONS
from postbell.server.console.visit import Visit, page
from postbell.server.export import export_response
from postbell.wire.audit import AuditQuery, Event, ExportFinished, ExportQuery, FinishedQuery, Verification
from postbell.wire.base import Page, SessionKind, parse
from postbell.wire.errors import Invalid, NotFound

_PROGRESS_SECS = 0.5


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
        names=await visit.call(audit.names),
    )


@page("/audit/export")
async def export(visit: Visit) -> Stream:
    query = parse(ExportQuery, {**_filters(visit), **visit.fields.given("format")})
    return await export_response(visit.hub, visit.caller, query)


@page("/audit/tasks")
async def tasks_page(visit: Visit) -> Response[str]:
    query = parse(FinishedQuery, {**_period(visit), **visit.fields.given("member", "cursor"), "order": "newest"})
    tasks = await visit.call(finished.list_finished, query)
    return await visit.show("finished.html", tasks=tasks, names=await visit.call(audit.names))


@page("/audit/tasks/export")
async def export_tasks(visit: Visit) -> Stream:
    query = parse(ExportFinished, {**_period(visit), **visit.fields.given("member", "format")})
    return await export_response(visit.hub, visit.caller, query)


@page("/audit/verify")
async def verify(visit: Visit) -> Response[str]:
    try:
        check = Check(visit.fields.text("anchor").strip() or None)
    except Invalid as error:
        return await visit.show("verify.html", error=error, result=None)
    if (result := await _check_a_while(visit, check)).finished:
        return await visit.show("verify.html", result=result)
    return await visit.show("verify.html", result=result, follow=visit.link("/audit/verify/progress"))


@page("/audit/verify/progress")
async def verify_progress(visit: Visit) -> Stream:
    """Events that tell how far it is, then one that holds the finished page."""
    check = Check(visit.fields.text("anchor").strip() or None)
    first = await _check_a_while(visit, check)

    async def events() -> AsyncIterator[bytes]:
        result = first
        while not result.finished:
            yield f"data: {result.done / max(result.total, 1):.3f}\n\n".encode()
            result = await _check_a_while(visit, check)
        finished = await visit.show("verify.html", here="/audit/verify", result=result)
        yield b"event: finished\ndata: " + msgspec.json.encode(finished.content) + b"\n\n"

    return Stream(events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _check_a_while(visit: Visit, check: Check) -> Verification:
    until = time.monotonic() + _PROGRESS_SECS
    while not (result := await visit.call(verify_step, check)).finished and time.monotonic() < until:
        pass
    return result


def _filters(visit: Visit) -> dict[str, object]:
    named = visit.fields.given("member", "session_kind", "action", "message")
    return {**named, **_period(visit), "notes": bool(visit.fields.text("notes"))}


def _period(visit: Visit) -> dict[str, object]:
    """Dates are days on the viewer's calendar, and both ends count."""
    since, until = (visit.fields.moment(name, visit.clock.zone) for name in ("since", "until"))
    return {"since": since, "until": until and until + timedelta(days=1)}
