"""The web console: pages and forms over the same hub operations as the API."""

from litestar import Router

from postbell.server.console import agents, assets, assign, audit, home, live, login, mail, message, runs, schedules

_FRONTS = (login, home, assign, mail, message, audit, agents, runs, schedules, live, assets)

console_router = Router("/", route_handlers=[handler for front in _FRONTS for handler in front.HANDLERS])
