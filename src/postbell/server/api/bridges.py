"""Routes for bridges."""

from postbell.bridges.setup import Setup
from postbell.hub import bridges
from postbell.server.api.route import Call, Route
from postbell.wire.bridges import AddBridge, Bridge, BridgeCheck, BridgeLogin


def _setup(call: Call) -> Setup:
    return Setup(call.hub, call.request.state["home"], call.caller, call.request.headers.get("idempotency-key"))


async def _add(call: Call) -> BridgeCheck:
    return await _setup(call).add(call.args[0])


async def _check(call: Call) -> BridgeCheck:
    return await _setup(call).check(call.args[0])


async def _login(call: Call) -> BridgeCheck:
    return await _setup(call).check(call.args[0], call.args[1].credentials)


async def _remove(call: Call) -> Bridge:
    return await _setup(call).remove(call.args[0])


_ONE = "/v1/bridges/{name}"

ROUTES = [
    Route(
        "POST",
        "/v1/bridges",
        bridges.add_bridge,
        "Add a bridge",
        body=AddBridge,
        status=201,
        serve=_add,
        answer=BridgeCheck,
    ),
    Route("GET", "/v1/bridges", bridges.list_bridges, "List bridges"),
    Route("POST", f"{_ONE}/check", bridges.restart_bridge, "Try a bridge's folder", serve=_check, answer=BridgeCheck),
    Route(
        "POST",
        f"{_ONE}/login",
        bridges.restart_bridge,
        "Replace its credentials",
        body=BridgeLogin,
        serve=_login,
        answer=BridgeCheck,
    ),
    Route("DELETE", _ONE, bridges.remove_bridge, "Remove a bridge", serve=_remove),
]
