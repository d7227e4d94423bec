"""The HTTP API: a table of routes, each naming one hub operation."""

import importlib.util

from postbell.server.api import audit, mail, runs, team
from postbell.server.api.route import Route

ROUTES: list[Route] = [*mail.ROUTES, *team.ROUTES, *audit.ROUTES, *runs.ROUTES]
if importlib.util.find_spec("postbell.server.api.bridges"):
    ROUTES += importlib.import_module("postbell.server.api.bridges").ROUTES
