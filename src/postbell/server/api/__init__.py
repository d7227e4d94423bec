"""The HTTP API: a table of routes, each naming one hub operation."""

from postbell.server.api import audit, bridges, logins, mail, runs, team
from postbell.server.api.route import Route

ROUTES: list[Route] = [*mail.ROUTES, *team.ROUTES, *logins.ROUTES, *audit.ROUTES, *runs.ROUTES, *bridges.ROUTES]
