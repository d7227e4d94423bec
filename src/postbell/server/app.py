"""The app: every front on one hub."""

import functools
from collections.abc import Callable
from pathlib import Path

from litestar import Litestar, get
from litestar.types import ASGIApp, Receive, Scope, Send

from postbell import __version__
from postbell.hub.hub import Hub
from postbell.server.api import ROUTES
from postbell.server.console import console_router
from postbell.server.mcp import mcp_route
from postbell.server.openapi import openapi_json, openapi_page
from postbell.server.problems import problem_response
from postbell.server.requests import AnyRequest, hub_of
from postbell.wire.resume import Resume
from postbell.wire.team import Health


@get("/healthz")
async def healthz(request: AnyRequest) -> Health:
    hub = hub_of(request)
    await hub.ready.wait()
    hub.signals.require_open()  # A start that fails also ends the wait.
    hub.require_sweeping()
    return Health("ok", __version__)


@functools.cache
def fronts() -> Litestar:
    """Slow to build, and tied to no hub: each request brings its own in its state."""
    return Litestar(
        [healthz, openapi_json, openapi_page, *(route.handler() for route in ROUTES), mcp_route, console_router],
        exception_handlers={Exception: problem_response, 500: problem_response},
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
