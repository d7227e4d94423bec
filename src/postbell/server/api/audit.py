"""Routes that read, export and verify the audit."""

import time
from collections.abc import AsyncIterator

import msgspec
from litestar.response import Stream

from postbell.hub.audit import audit, finished
from postbell.hub.audit.verification import Check, verify_step
from postbell.server.api.route import Call, Route
from postbell.server.export import MEDIA_TYPES, export_response
from postbell.wire.audit import ExportFinished, ExportQuery, Verification, Verify

_PROGRESS_SECS = 0.2


async def _export(call: Call, query: ExportQuery) -> Stream:
    return await export_response(call.hub, call.caller, query)


async def _export_tasks(call: Call, query: ExportFinished) -> Stream:
    return await export_response(call.hub, call.caller, query)


async def _verify(call: Call, query: Verify) -> Verification:
    check = Check(query.anchor)
    while not (state := await call.hub.call(call.caller, verify_step, check)).finished:
        pass
    return state


async def _verify_with_progress(call: Call, query: Verify) -> Stream:
    check = Check(query.anchor)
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
    Route("GET", "/v1/audit", audit.list_events, "List audit events"),
    Route(
        "GET",
        "/v1/audit/export",
        audit.list_events,
        "Export every matching event",
        serve=_export,
        media_types=[*MEDIA_TYPES.values()],
    ),
    Route("GET", "/v1/audit/tasks", finished.list_finished, "List finished tasks, with who stands behind each"),
    Route(
        "GET",
        "/v1/audit/tasks/export",
        finished.list_finished,
        "Export every matching finished task",
        serve=_export_tasks,
        media_types=[*MEDIA_TYPES.values()],
    ),
    Route("GET", "/v1/audit/verify", verify_step, "Verify the audit", serve=_verify),
    Route(
        "GET",
        "/v1/audit/verify/progress",
        verify_step,
        "Verify the audit, with a line of progress now and then",
        serve=_verify_with_progress,
        media_types=[MEDIA_TYPES["jsonl"]],
    ),
]
