"""The route that erases a message."""

from pathlib import Path

from postbell.hub.erasing import erasure
from postbell.server.api.route import Call, Route
from postbell.wire.erasure import Erase, Erasure

_COPIES = ("backups/*", "replaced-*", "*.rescued-*")


async def _erase(call: Call, id: str, request: Erase) -> Erasure:
    done = await erasure.erase(call.hub, call.caller, id, request)
    home: Path = call.request.scope["state"]["home"]
    moved_from = ["postbell.db"] if call.hub.store_name == "postgresql" else []
    done.backups = sorted(str(path) for pattern in (*_COPIES, *moved_from) for path in home.glob(pattern))
    return done


ROUTES = [Route("POST", "/v1/messages/{id}/erase", erasure.survey, "Erase a message's text and files", serve=_erase)]
