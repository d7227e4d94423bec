"""The web console: pages and forms over the same hub operations as the API."""

from litestar import Router
from litestar.handlers import HTTPRouteHandler

from postbell.server.console import (
    agents,
    assets,
    assign,
    audit,
    home,
    live,
    login,
    mail,
    message,
    runs,
    schedules,
    team,
)

_FRONTS = (login, home, assign, mail, message, audit, agents, runs, schedules, team, live, assets)
_HANDLERS = [each for front in _FRONTS for each in vars(front).values() if isinstance(each, HTTPRouteHandler)]

console_router = Router("/", route_handlers=_HANDLERS)
