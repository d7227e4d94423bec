"""An API route as data. The same entry makes its handler and its OpenAPI description, so they cannot drift."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl

import msgspec
from litestar import Response
from litestar.handlers import HTTPRouteHandler

from postbell.hub.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.hub.operation import Operation
from postbell.server.problems import too_large
from postbell.server.requests import AnyRequest, bearer_of, hub_of
from postbell.wire.base import MAX_ATTACHMENT_BYTES, MAX_BODY_BYTES, explain, parse
from postbell.wire.errors import Invalid

_MAX_JSON_BYTES = 7 * MAX_BODY_BYTES  # JSON may spend six bytes on one of a body's.


@dataclass(slots=True)
class Call:
    """A request that is authenticated, permitted and decoded. `args` is the path's id, the query, then the body."""

    request: AnyRequest
    hub: Hub
    caller: Caller
    args: list[Any]

    async def run(self, operation: Operation[Any, Any], *args: Any) -> Any:
        return await self.hub.call_once(self.request.headers.get("idempotency-key"), self.caller, operation, *args)


@dataclass(frozen=True)
class Route:
    """By default it passes `Call.args` to its operation and answers with the result. `serve` does otherwise."""

    method: Literal["GET", "POST", "DELETE"]
    path: str
    operation: Operation[Any, Any]
    summary: str
    body: type | None = None
    query: type | None = None
    status: int = 200
    serve: Callable[[Call], Awaitable[Any]] | None = None
    answer: type | None = None
    """What `serve` returns, if that is not what the operation does."""
    media_types: Sequence[str] = ()
    """For an answer that is not JSON."""

    def handler(self) -> HTTPRouteHandler:
        async def handle(request: AnyRequest) -> Response[Any]:
            call = await self._admit(request)
            answer = await (self.serve(call) if self.serve else call.run(self.operation, *call.args))
            if isinstance(answer, Response):
                return answer
            return Response(msgspec.json.encode(answer), status_code=self.status, media_type="application/json")

        return HTTPRouteHandler(
            self.path.replace("}", ":str}"),
            http_method=self.method,
            status_code=self.status,
            request_max_body_size=self._max_bytes,
            opt={"route": self},
        )(handle)

    @property
    def _max_bytes(self) -> int:
        return MAX_ATTACHMENT_BYTES if self.body is bytes else _MAX_JSON_BYTES

    async def _admit(self, request: AnyRequest) -> Call:
        hub, caller = hub_of(request), await bearer_of(request)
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
        return Call(request, hub, caller, args)

    async def _ids(self, request: AnyRequest) -> list[str]:
        """The messages that a refused request named in its body, for the audit."""
        if self.body is None or "ids" not in getattr(self.body, "__struct_fields__", ()):
            return []
        try:
            return [*_from_json(self.body, await self._read(request)).ids]
        except Invalid:
            return []

    async def _read(self, request: AnyRequest) -> bytes:
        if (request.content_length or 0) > self._max_bytes:
            raise too_large()
        return await request.body()


def _from_query(kind: type, query_string: bytes) -> Any:
    pairs = parse_qsl(query_string.decode(errors="replace"))
    if len(fields := dict(pairs)) < len(pairs):
        raise Invalid("The query names a parameter twice. Give each once.")
    return parse(kind, fields, strict=False)


def _from_json(kind: type, raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw or b"{}", type=kind)
    except msgspec.ValidationError as error:
        raise Invalid(explain(kind, str(error))) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(f"The body is not valid JSON ({error}). Send one JSON object, in UTF-8.", "bad_json") from None
