"""The audit as a file, streamed a page at a time."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

import msgspec
from litestar.response import Stream
from msgspec import structs

from postbell.hub.audit import audit, finished
from postbell.hub.core.capabilities import Caller
from postbell.hub.core.operation import Operation
from postbell.hub.hub import Hub
from postbell.wire.audit import Event, ExportFinished, ExportQuery, FinishedTask
from postbell.wire.base import MAX_PAGE

MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_SOURCES: dict[type, tuple[Operation[..., Any], type[msgspec.Struct], str]] = {
    ExportQuery: (audit.list_events, Event, "audit"),
    ExportFinished: (finished.list_finished, FinishedTask, "tasks"),
}


async def export_response(hub: Hub, caller: Caller, query: ExportQuery | ExportFinished) -> Stream:
    listing, row, name = _SOURCES[type(query)]
    query = structs.replace(query, limit=MAX_PAGE)
    first = await hub.call(caller, listing, query)  # A refusal must come before the 200.

    async def chunks() -> AsyncIterator[bytes]:
        page = first
        if query.format == "csv":
            yield _csv([row.__struct_fields__])
        while True:
            if query.format == "csv":
                yield _csv(event.values() for event in msgspec.to_builtins(page.items))
            else:
                yield msgspec.json.Encoder().encode_lines(page.items)
            if page.next is None:
                return
            page = await hub.call(caller, listing, structs.replace(query, cursor=page.next))

    headers = {"Content-Disposition": f'attachment; filename="postbell-{name}.{query.format}"'}
    return Stream(chunks(), media_type=MEDIA_TYPES[query.format], headers=headers)


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that one stays whole in a spreadsheet that splits on semicolons.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, dict):
        return msgspec.json.encode(value).decode()
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
