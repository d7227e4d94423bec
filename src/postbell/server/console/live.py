"""The event stream. It says only that something has changed: the page then fetches itself again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from litestar.response import Stream

from postbell.hub.core import signals
from postbell.hub.sessions import sessions
from postbell.server.console.visit import Visit, page
from postbell.wire.errors import PostbellError

_LEAST_GAP_SECS = 1
_MOST_GAP_SECS = 20
"""Ages grow and deadlines pass without any event, and proxies drop a silent connection."""


@page("/events")
async def events(visit: Visit) -> Stream:
    return Stream(_changes(visit), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _changes(visit: Visit) -> AsyncIterator[bytes]:
    """It ends when the session does, or the hub. The first event covers whatever happened while connecting."""
    with visit.hub.signals.listen([signals.AUDIT]) as listener, suppress(PostbellError):
        while True:
            yield b"retry: 2000\ndata: changed\n\n"
            await asyncio.sleep(_LEAST_GAP_SECS)
            await listener.wait(_MOST_GAP_SECS)
            await visit.call(sessions.whoami)
