"""/mcp: the hub's operations as MCP tools, over streamable HTTP."""

import asyncio
from importlib import import_module
from urllib.parse import urlsplit

from litestar import Request, asgi
from litestar.types import Receive, Scope, Send

from postbell.hub.sessions import sessions
from postbell.server.requests import AnyRequest, bearer_of, hub_of
from postbell.wire.errors import Forbidden, Invalid

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MAX_KEY_CHARS = 255


@asgi("/mcp", copy_scope=True)
async def mcp_route(scope: Scope, receive: Receive, send: Send) -> None:
    request: AnyRequest = Request(scope, receive)
    hub = hub_of(request)
    _check_origin(request.headers.get("origin"), hub.settings.public_url)
    caller = await bearer_of(request)
    await hub.call(caller, sessions.whoami)  # Listing tools calls no operation, and a dead token must not even do that.
    if len(key := request.headers.get("idempotency-key", "")) > _MAX_KEY_CHARS:
        raise Invalid(f"An Idempotency-Key holds at most {_MAX_KEY_CHARS} characters. Shorten it.")
    # The SDK takes a second and tens of megabytes to import: not at start-up, and not on the event loop.
    protocol = await asyncio.to_thread(import_module, f"{__name__}.protocol")
    await protocol.serve(hub, caller, key or None, scope, receive, send)


def _check_origin(origin: str | None, public_url: str | None) -> None:
    """Only browsers send an Origin. It is never compared with Host, which a rebound DNS name would match."""
    if origin is None:
        return
    try:
        page = urlsplit(origin.lower())
    except ValueError:
        page = urlsplit("")
    is_public = bool(public_url) and page[:2] == urlsplit((public_url or "").lower())[:2]
    if not (is_public or (page.scheme in ("http", "https") and page.hostname in _LOOPBACK)):
        raise Forbidden(
            "Web pages may call /mcp only from localhost or from the hub's `public_url`. Use another client.",
            "bad_origin",
        )
