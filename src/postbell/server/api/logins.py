"""The route behind `postbell open`."""

from postbell.hub import logins
from postbell.server.api.route import Call, Route


async def _link(call: Call) -> object:
    return await call.run(logins.make_link, f"http://{call.request.url.netloc}")


ROUTES = [
    Route("POST", "/v1/logins", logins.make_link, "Make a one-time link to the console", status=201, serve=_link),
]
