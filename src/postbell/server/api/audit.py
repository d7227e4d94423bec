"""Routes that read, export and verify the audit."""

import time
from collections.abc import AsyncIterator

import msgspec
from litestar.response import Stream

from postbell.hub import audit
from postbell.hub.verification import Check, verify_step
from postbell.server.api.route import Call, Route
from postbell.server.export import MEDIA_TYPES, export_response
from postbell.wire.audit import AuditQuery, ExportQuery, Verification, Verify

_PROGRESS_SECS = 0.2


async def _export(call: Call) -> Stream:
    return await export_response(call.hub, call.caller, *call.args)


async def _verify(call: Call) -> Verification:
    check = Check(call.args[0].anchor)
    while not (state := await call.hub.call(call.caller, verify_step, check)).finished:
        pass
    return state


async def _verify_with_progress(call: Call) -> Stream:
    check = Check(call.args[0].anchor)
    first = await call.hub.call(call.caller, verify_step, check)  # A refusal must come before the 200.

    async def lines() -> AsyncIterator[bytes]:
        state, shown_at = first, 0.0
        while not state.finished:
            if time.monotonic() - shown_at > _PROGRESS_SECS:
                shown_at = time.monotonic()
                yield msgspec.json.encode(state) + b"\n"
            state = await call.hub.call(call.caller, verify_step, check)
        yield msgspec.json.encode(state) + b"\n"

    return Stream(lines(), media_type=MEDIA_TYPES["jsonl"])


ROUTES = [
    Route("GET", "/v1/audit", audit.list_events, "List audit events", query=AuditQuery),
    Route(
        "GET",
        "/v1/audit/export",
        audit.list_events,
        "Export every matching event",
        query=ExportQuery,
        serve=_export,
        media_types=[*MEDIA_TYPES.values()],
    ),
    Route("GET", "/v1/audit/verify", verify_step, "Verify the audit", query=Verify, serve=_verify),
    Route(
        "GET",
        "/v1/audit/verify/progress",
        verify_step,
        "Verify the audit, with a line of progress now and then",
        query=Verify,
        serve=_verify_with_progress,
        media_types=[MEDIA_TYPES["jsonl"]],
    ),
]
