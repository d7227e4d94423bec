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


async def bearer_of(request: AnyRequest) -> Caller:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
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

    async def disconnection() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, gone = asyncio.ensure_future(work), asyncio.ensure_future(disconnection())
    try:
        await asyncio.wait((task, gone), return_when=asyncio.FIRST_COMPLETED)
    finally:
        gone.cancel()
        task.cancel()
    if not task.done():
        await asyncio.gather(task, return_exceptions=True)
        raise Unavailable("The client went away.")
    return task.result()
