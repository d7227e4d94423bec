"""The JSON-RPC binding. A refusal that A2A has no code for, such as 401, 403 or 429, leaves as it does from the API."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, Literal

import msgspec
from litestar import Response
from litestar.response import Stream
from msgspec import Struct, field

from postbell.hub.sessions import sessions
from postbell.server.a2a.cards import PROTOCOL_VERSION
from postbell.server.a2a.methods import METHODS, Call, Code, Events, Refusal
from postbell.server.requests import AnyRequest, bearer_of, hub_of
from postbell.wire.base import clip, explain
from postbell.wire.errors import PostbellError

_CODES = {
    "unknown_message": Code.TASK_NOT_FOUND,
    "closed": Code.UNSUPPORTED_OPERATION,
    **dict.fromkeys(("invalid", "bad_cursor", "live_token", "too_large"), Code.INVALID_PARAMS),
}
_OLD_METHODS = ("message/", "tasks/", "agent/")


class _Request(Struct):
    jsonrpc: Literal["2.0"]
    method: str
    id: str | int | float | None
    params: Any = field(default_factory=dict)


async def serve(request: AnyRequest) -> Response[Any]:
    caller = await bearer_of(request)
    await hub_of(request).call(caller, sessions.whoami)  # A dead token must not get as far as a large body.
    call, request_id = Call(request, caller), None
    try:
        given = await _read(request)
        if isinstance(given, dict) and type(given.get("id")) in (str, int, float):
            request_id = given["id"]
        asked = _checked(given)
        _require_version(request, asked.method)
        if asked.method not in METHODS:
            known = ", ".join(name for name in METHODS if "Push" not in name and "Card" not in name)
            raise Refusal(Code.METHOD_NOT_FOUND, f"There is no method {clip(asked.method, 64)!r}. Use: {known}.")
        result = await METHODS[asked.method](call, asked.params)
    except Refusal as refusal:
        answer = _error(request_id, refusal.code, refusal.detail)
    except PostbellError as error:
        if error.code not in _CODES:
            raise
        answer = _error(request_id, _CODES[error.code], error.detail)
    else:
        if not isinstance(result, dict):
            headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
            return Stream(_stream(request_id, result), media_type="text/event-stream", headers=headers)
        answer = _answer(request_id, result=result)
    return Response(answer, media_type="application/json")


async def _read(request: AnyRequest) -> object:
    if (media_type := request.content_type[0]) and not media_type.lower().endswith(("/json", "+json")):
        raise Refusal(Code.CONTENT_TYPE_NOT_SUPPORTED, "Send the request with `Content-Type: application/json`.")
    try:
        return msgspec.json.decode(await request.body())
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(Code.PARSE_ERROR, f"The body is not valid JSON ({error}). Send one object, in UTF-8.") from None


def _checked(given: object) -> _Request:
    try:
        return msgspec.convert(given, _Request)
    except msgspec.ValidationError as error:
        raise Refusal(Code.INVALID_REQUEST, explain(_Request, str(error))) from None


def _require_version(request: AnyRequest, method: str) -> None:
    """An empty version means 0.3. Where there is none at all the method decides, since the two share no name."""
    named = request.headers.get("a2a-version", request.query_params.get("A2A-Version"))
    if named is None and not method.startswith(_OLD_METHODS):
        return
    version = (named or "").strip() or "0.3"
    if version.split(".")[:2] != PROTOCOL_VERSION.split("."):
        raise Refusal(
            Code.VERSION_NOT_SUPPORTED,
            f"This hub speaks A2A {PROTOCOL_VERSION}, not {clip(version, 20)}. "
            f"Use a client for {PROTOCOL_VERSION}, which sends `A2A-Version: {PROTOCOL_VERSION}`.",
        )


async def _stream(request_id: object, events: Events) -> AsyncIterator[bytes]:
    async with contextlib.aclosing(events):
        try:
            async for event in events:
                yield b"data: %b\n\n" % _answer(request_id, result=event) if event else b":\n\n"
        except PostbellError as error:
            yield b"data: %b\n\n" % _error(request_id, Code.INTERNAL_ERROR, error.detail)


def _error(request_id: object, code: Code, detail: str) -> bytes:
    info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code.name, "domain": "a2a-protocol.org"}
    return _answer(request_id, error={"code": code, "message": detail, "data": [info]})


def _answer(request_id: object, **outcome: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **outcome})
