"""Routes for bridges."""

from postbell.bridges.setup import Setup
from postbell.hub.bridges import bridges
from postbell.server.api.route import Call, Route
from postbell.wire.bridges import AddBridge, Bridge, BridgeCheck, BridgeLogin


def _setup(call: Call) -> Setup:
    return Setup(call.hub, call.request.state["home"], call.caller, call.request.headers.get("idempotency-key"))


async def _add(call: Call, request: AddBridge) -> BridgeCheck:
    return await _setup(call).add(request)


async def _check(call: Call, name: str) -> BridgeCheck:
    return await _setup(call).check(name)


async def _login(call: Call, name: str, request: BridgeLogin) -> BridgeCheck:
    return await _setup(call).check(name, request.credentials)


async def _remove(call: Call, name: str) -> Bridge:
    return await _setup(call).remove(name)


_ONE = "/v1/bridges/{name}"

ROUTES = [
    Route("POST", "/v1/bridges", bridges.add_bridge, "Add a bridge", status=201, serve=_add),
    Route("GET", "/v1/bridges", bridges.list_bridges, "List bridges"),
    Route("POST", f"{_ONE}/check", bridges.restart_bridge, "Try a bridge's folder", serve=_check),
    Route("POST", f"{_ONE}/login", bridges.restart_bridge, "Replace its credentials", serve=_login),
    Route("DELETE", _ONE, bridges.remove_bridge, "Remove a bridge", serve=_remove),
]
