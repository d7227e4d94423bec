"""Where an agent is reached, and the card that says so."""

import hashlib
from typing import Any
from urllib.parse import quote

import msgspec
from litestar import Response

from postbell import __version__
from postbell.hub.core import members
from postbell.hub.core.capabilities import Capability
from postbell.server.requests import AnyRequest, bearer_of, hub_of
from postbell.wire.base import fold_name
from postbell.wire.errors import NotFound

PROTOCOL_VERSION = "1.0"

_MODES = ["text/plain", "application/json", "*/*"]
_BEARER = {"scheme": "Bearer", "description": "The token of a main session, from `postbell session open NAME`."}


def name_in(request: AnyRequest) -> str:
    name = fold_name(request.path_params["name"])
    if not name.isprintable() or " " in name or len(name) > 64:
        raise NotFound("That cannot be a member's name. `postbell member list` shows the team.", "unknown_member")
    return name


def address_of(request: AnyRequest) -> str:
    return (hub_of(request).settings.public_url or f"http://{request.url.netloc}").rstrip("/")


async def serve(request: AnyRequest) -> Response[Any]:
    """A stranger gets the same card for a private agent as for a name that nobody has. It says how to sign in."""
    hub, name = hub_of(request), name_in(request)
    caller = await bearer_of(request) if "authorization" in request.headers else None
    if caller and Capability.OVERSEE in caller.capabilities:
        description = (await hub.call(caller, members.describe, name)).description
    else:
        public = await hub.read_unchecked(members.describe_if_public, name)
        description = public.description if public else None
    description = description or "Takes a task through Postbell, and returns a summary and any deliverables."
    url = f"{address_of(request)}/a2a/{quote(name, safe='')}"
    card = {
        "name": name,
        "description": description,
        "version": __version__,
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": PROTOCOL_VERSION}],
        "capabilities": {"streaming": True, "pushNotifications": False, "extendedAgentCard": False},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": _BEARER}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [{"id": "task", "name": "Do a task", "description": description, "tags": ["task"]}],
    }
    tag = f'"{hashlib.sha256(msgspec.json.encode(card)).hexdigest()[:32]}"'
    headers = {"Cache-Control": "private, max-age=60", "Vary": "Authorization", "ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(None, status_code=304, headers=headers)
    return Response(card, headers=headers)
