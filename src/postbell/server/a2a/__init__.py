"""/a2a/NAME: each agent and pool as an A2A 1.0 agent. The rest of this package is imported by the first request."""

from typing import Any

from litestar import Response, get, post

from postbell.server.requests import AnyRequest
from postbell.wire.base import MAX_ATTACHMENT_BYTES, MAX_BODY_BYTES

_MAX_REQUEST_BYTES = MAX_ATTACHMENT_BYTES * 4 // 3 + 2 * MAX_BODY_BYTES  # The largest file in base64, and some text.


@get("/a2a/{name:str}/.well-known/agent-card.json")
async def card_route(request: AnyRequest) -> Response[Any]:
    from postbell.server.a2a import cards

    return await cards.serve(request)


@post("/a2a/{name:str}", status_code=200, request_max_body_size=_MAX_REQUEST_BYTES)
async def rpc_route(request: AnyRequest) -> Response[Any]:
    from postbell.server.a2a import rpc

    return await rpc.serve(request)
