"""The app: every front on one hub."""

import importlib.util
from collections.abc import Callable
from pathlib import Path

from litestar import Litestar, get
from litestar.datastructures import State

from postbell import __version__
from postbell.hub.hub import Hub
from postbell.server.api import ROUTES
from postbell.server.openapi import openapi_json, openapi_page
from postbell.server.problems import problem_response
from postbell.server.requests import AnyRequest, hub_of
from postbell.wire.resume import Resume
from postbell.wire.team import Health


@get("/healthz")
async def healthz(request: AnyRequest) -> Health:
    hub = hub_of(request)
    await hub.ready.wait()
    hub.require_sweeping()
    return Health("ok", __version__)


def create_app(hub: Hub, home: Path, render_current: Callable[[Resume], str]) -> Litestar:
    """`render_current` comes from the agent side, so that the console shows exactly what a workspace gets."""
    fronts = []
    for module, name in (("postbell.server.mcp", "mcp_route"), ("postbell.server.console", "console_router")):
        if importlib.util.find_spec(module) and (front := getattr(importlib.import_module(module), name, None)):
            fronts.append(front)
    return Litestar(
        [healthz, openapi_json, openapi_page, *(route.handler() for route in ROUTES), *fronts],
        state=State({"hub": hub, "home": home, "render_current": render_current}),
        exception_handlers={Exception: problem_response, 500: problem_response},
        openapi_config=None,
        logging_config=None,
    )
