"""The app: every front on one hub."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from litestar import Litestar, Response, get
from litestar.types import ASGIApp, Receive, Scope, Send

from postbell import __version__
from postbell.hub.alerts import outages
from postbell.hub.hub import Hub
from postbell.server.a2a import card_route, rpc_route
from postbell.server.api import ROUTES
from postbell.server.console import console_router
from postbell.server.console.visit import refusal
from postbell.server.mcp import mcp_route
from postbell.server.openapi import openapi_json, openapi_page
from postbell.server.problems import bug, problem_response, status_of
from postbell.server.requests import AnyRequest, hub_of
from postbell.wire.errors import NotFound, PostbellError
from postbell.wire.resume import Resume
from postbell.wire.team import Health


@get("/healthz")
async def healthz(request: AnyRequest) -> Health:
    hub = hub_of(request)
    await hub.ready.wait()
    hub.signals.require_open()  # A start that fails also ends the wait.
    await hub.require_writable()
    hub.require_sweeping()
    if request.query_params.get("only") != "serving":
        await hub.read_unchecked(outages.require_a_way_out)
    return Health("ok", __version__)


def _failed(request: AnyRequest, error: Exception) -> Response[Any]:
    """A browser is shown a page, and any other client gets a problem document."""
    if "text/html" not in request.headers.get("accept", "") or isinstance(error, PostbellError):
        return problem_response(request, error)
    status = status_of(error)
    if status in (404, 405):
        return refusal(NotFound("There is no page at this address."))
    return refusal(bug(error)) if status == 500 else problem_response(request, error)


@functools.cache
def fronts() -> Litestar:
    """Slow to build, and tied to no hub: each request brings its own in its state."""
    api = [openapi_json, openapi_page, *(route.handler() for route in ROUTES)]
    return Litestar(
        [healthz, *api, mcp_route, card_route, rpc_route, console_router],
        exception_handlers={Exception: _failed, 500: _failed},
        openapi_config=None,
        logging_config=None,
    )


def create_app(hub: Hub, home: Path, render_current: Callable[[Resume], str]) -> ASGIApp:
    """`render_current` comes from the agent side, so that the console shows exactly what a workspace gets."""
    app = fronts()

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"] = {"hub": hub, "home": home, "render_current": render_current}
        await app(scope, receive, send)

    return serve
