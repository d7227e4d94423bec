"""An API route as data. The same entry makes its handler and its OpenAPI description, so they cannot drift."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints
from urllib.parse import parse_qsl, quote

import msgspec
from litestar import Response
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send

from postbell.hub import steering
from postbell.hub.alerts import alerts
from postbell.hub.core.capabilities import Caller
from postbell.hub.core.operation import Operation
from postbell.hub.hub import Hub
from postbell.server.problems import problem_response, too_large
from postbell.server.requests import AnyRequest, bearer_of, header_of, hub_of
from postbell.wire.base import ALERTS_HEADER, MAX_ATTACHMENT_BYTES, MAX_BODY_BYTES, explain, parse
from postbell.wire.errors import Invalid, PostbellError, Unavailable
from postbell.wire.plans import Plan, refuse_by_key
from postbell.wire.steering import NOT_NOW_HEADER, with_new_mail

R = TypeVar("R")

_MAX_JSON_BYTES = 7 * MAX_BODY_BYTES  # JSON may spend six bytes on one of a body's.


@dataclass(slots=True)
class Call:
    """A request that is authenticated and permitted."""

    request: AnyRequest
    hub: Hub
    caller: Caller

    async def run(self, operation: Operation[..., R], *args: Any) -> R:
        return await self.hub.call_once(header_of(self.request, "idempotency-key"), self.caller, operation, *args)


@dataclass(frozen=True)
class Route:
    """It calls its operation, or `serve` in its place, with the path's id, the query, then the body.

    That function's signature gives the types of the query, the body and the answer.
    """

    method: Literal["GET", "POST", "DELETE"]
    path: str
    operation: Operation[Any, Any]
    summary: str
    status: int = 200
    serve: Callable[..., Awaitable[Any]] | None = None
    media_types: Sequence[str] = ()
    """For an answer that is not JSON."""

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.serve or self.operation.run)

    @property
    def _inputs(self) -> list[Any]:
        """The parameters after the Act or Call, and after the path's."""
        return [*self._hints.values()][1 + self.path.count("{") : -1]

    @cached_property
    def query(self) -> Any:
        return self._inputs[0] if len(self._inputs) == (1 if self.method == "GET" else 2) else None

    @cached_property
    def body(self) -> Any:
        return self._inputs[-1] if self._inputs and self.method != "GET" else None

    @property
    def answer(self) -> Any:
        return self._hints["return"]

    def handler(self) -> HTTPRouteHandler:
        async def handle(request: AnyRequest) -> ASGIApp:
            call = Call(request, hub_of(request), await bearer_of(request))
            try:
                args = await self._admit(call)
                answer = await (self.serve(call, *args) if self.serve else call.run(self.operation, *args))
            except PostbellError as error:
                refusal = problem_response(request, error)
                if error.status < 429:  # A client passes over the others, and tries again.
                    refusal.content = await _steered(call, refusal.content)
                return refusal.to_asgi_response(None, request)
            if isinstance(answer, Response):
                return answer.to_asgi_response(None, request, status_code=self.status)
            return _json(self.status, await _steered(call, msgspec.json.encode(answer)), await _alert_line(call))

        return HTTPRouteHandler(
            self.path.replace("}", ":str}"),
            http_method=self.method,
            status_code=self.status,
            opt={"route": self},
        )(handle)

    @property
    def _max_bytes(self) -> int:
        return MAX_ATTACHMENT_BYTES if self.body is bytes else _MAX_JSON_BYTES

    async def _admit(self, call: Call) -> list[Any]:
        request, hub, caller = call.request, call.hub, call.caller
        args: list[Any] = [*request.path_params.values()]
        if any("\0" in arg for arg in args):
            raise Invalid("The path holds a NUL character. Remove it.")
        if self.operation.capability not in caller.capabilities:
            await hub.permit(caller, self.operation, args if self.operation.names_message else await self._ids(request))
        if self.query:
            args.append(_from_query(self.query, request.scope["query_string"]))
        if self.body:
            raw = await self._read(request)
            args.append(raw if self.body is bytes else _from_json(self.body, raw))
        return args

    async def _ids(self, request: AnyRequest) -> list[str]:
        """The messages that a refused request named in its body, for the audit."""
        if self.body is None or "ids" not in getattr(self.body, "__struct_fields__", ()):
            return []
        try:
            return [*_from_json(self.body, await self._read(request)).ids]
        except Invalid:
            return []

    async def _read(self, request: AnyRequest) -> bytes:
        if float(header_of(request, "content-length") or 0) > self._max_bytes:  # `int` refuses thousands of digits.
            raise too_large()
        pieces, size = [], 0
        while (event := await request.receive())["type"] == "http.request":
            pieces.append(event["body"])
            if (size := size + len(event["body"])) > self._max_bytes:
                raise too_large()
            if not event["more_body"]:
                return b"".join(pieces)
        raise Unavailable("The client went away.")


def _json(status: int, body: bytes, headers: list[tuple[bytes, bytes]]) -> ASGIApp:
    """A `Response` weighs cookies, encoders and media types each time, and these answers have no use for that."""

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        described = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": described + headers})
        await send({"type": "http.response.body", "body": body, "more_body": False})

    return respond


async def _steered(call: Call, body: bytes) -> bytes:
    if not call.caller.run or header_of(call.request, NOT_NOW_HEADER) is not None:
        return body
    return with_new_mail(body, await steering.new_mail(call.hub, call.caller))


async def _alert_line(call: Call) -> list[tuple[bytes, bytes]]:
    if call.caller.kind == "main" and not call.caller.run and header_of(call.request, ALERTS_HEADER) is not None:
        with contextlib.suppress(PostbellError):  # The request itself has succeeded, and may have ended this session.
            if line := await call.hub.call(call.caller, alerts.unheard):
                return [(ALERTS_HEADER.encode(), quote(line).encode())]
    return []


def _from_query(kind: type, query_string: bytes) -> Any:
    pairs = parse_qsl(query_string.decode(errors="replace"))
    if len(fields := dict(pairs)) < len(pairs):
        raise Invalid("The query names a parameter twice. Give each once.")
    return parse(kind, fields, strict=False)


def _from_json(kind: type, raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw or b"{}", type=kind)
    except msgspec.ValidationError as error:
        if kind is Plan:
            refuse_by_key(raw, str(error))
        raise Invalid(explain(kind, str(error))) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(f"The body is not valid JSON ({error}). Send one JSON object, in UTF-8.", "bad_json") from None
