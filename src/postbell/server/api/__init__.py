"""The HTTP API: a table of routes, each naming one hub operation."""

from postbell.server.api import audit, bridges, channels, chats, erasure, mail, runs, team
from postbell.server.api.route import Route

ROUTES: list[Route] = [
    route for module in (mail, erasure, team, audit, runs, bridges, channels, chats) for route in module.ROUTES
]
