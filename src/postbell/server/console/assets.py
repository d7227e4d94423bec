"""Serving the console's static files."""

from pathlib import PurePath

from litestar import Response

from postbell.server.console.static_files import MEDIA_TYPES, static_files
from postbell.server.console.visit import public
from postbell.server.requests import AnyRequest
from postbell.wire.errors import NotFound


@public("GET", "/static/{name}")
async def static_file(request: AnyRequest) -> Response[bytes]:
    name = request.path_params["name"]
    if (content := static_files().get(name)) is None:
        raise NotFound("There is no such file. Reload the page.")
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(content, media_type=MEDIA_TYPES[PurePath(name).suffix], headers=headers)
