"""What every HTTP front needs from a request: the hub, the caller, and whether the client is still there."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeAlias, TypeVar

from litestar import Request

from postbell.hub.core.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.wire.errors import Unauthorized, Unavailable

T = TypeVar("T")
AnyRequest: TypeAlias = Request[Any, Any, Any]


def hub_of(request: AnyRequest) -> Hub:
    hub: Hub = request.scope["state"]["hub"]
    return hub


def header_of(request: AnyRequest, name: str) -> str | None:
    """`request.headers` would first decode them all."""
    wanted = name.lower().encode()
    for key, value in request.scope["headers"]:
        if key == wanted:
            return value.decode("latin-1")
    return None


async def bearer_of(request: AnyRequest) -> Caller:
    scheme, _, token = (header_of(request, "authorization") or "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized(
            "This needs a token. Send `Authorization: Bearer TOKEN`; the owner's is in HOME/owner.token.", "no_token"
        )
    hub = hub_of(request)
    caller = await hub.authenticate(token.strip())
    if caller.kind != "runner" and not hub.ready.is_set():
        await hub.ready.wait()
    return caller


async def while_connected(request: AnyRequest, work: Coroutine[Any, Any, T]) -> T:
    """Cancel `work` if the client goes away: a handler otherwise runs on. The body must have been read."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        connected.reschedule(0)

    try:
        async with asyncio.timeout(None) as connected:
            watcher = asyncio.create_task(watch())
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if connected.expired():
            raise Unavailable("The client went away.") from None
        raise
