"""One request from a signed-in person, and the routes that admit it."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from litestar import Response
from litestar.handlers import HTTPRouteHandler

from postbell.hub.core.capabilities import Caller
from postbell.hub.core.operation import Operation
from postbell.hub.hub import Hub
from postbell.hub.mail import attachments
from postbell.hub.overview import needs
from postbell.server.console import guard
from postbell.server.console.forms import MAX_FORM_BYTES, MAX_TEXT_BYTES, Fields, read_form
from postbell.server.console.rendering import render
from postbell.server.console.times import Clock, viewer_zone
from postbell.server.requests import AnyRequest, hub_of
from postbell.wire.base import clip
from postbell.wire.errors import Invalid, PostbellError, Unauthorized

P = ParamSpec("P")
R = TypeVar("R")

Answer = Awaitable[Response[Any]]

_NOTICE_BYTES = 1000


class Notice(msgspec.Struct, array_like=True):
    """What a form did. `about` is the name and address of what it acted on, and `nonce` tells which form it was."""

    lines: list[str]
    about: tuple[str, str] | None
    nonce: str


@dataclass
class Visit:
    """`fields` is the query of a page, or the form of an action. `target` is the id or name in the path."""

    request: AnyRequest
    hub: Hub
    caller: Caller
    token: str
    inbox_size: int
    clock: Clock
    fields: Fields = field(default_factory=Fields)
    target: str = ""

    @property
    def posted(self) -> bool:
        return self.request.method == "POST"

    async def call(self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A form that is sent twice acts once. Edited and sent again, it is a new request."""
        key = None
        if operation.writes and (nonce := self.fields.text("nonce")):
            key = hashlib.sha256(msgspec.msgpack.encode((nonce, operation.name, args, kwargs))).hexdigest()
        return await self.hub.call_once(key, self.caller, operation, *args, **kwargs)

    async def attached(self) -> list[str]:
        """Store the files, and return their ids with those of the files kept from an earlier try.

        No page can refill a file field, so each stored file becomes a `kept` field, "ID NAME", for a refused
        form to show. A file that is chosen again replaces the kept one.
        """
        error_of_one = None
        chosen = {name.strip() for name, _ in self.fields.files}
        self.fields.pairs = [
            (key, value) for key, value in self.fields.pairs if key != "kept" or value.partition(" ")[2] not in chosen
        ]
        for name, content in self.fields.files:
            try:
                stored = await self.call(attachments.attach, name, content)
                self.fields.pairs.append(("kept", f"{stored.id} {stored.name}"))
            except PostbellError as error:
                error_of_one = type(error)(f"{name[:80]} was not attached. {error.detail}", error.code)
        if error_of_one:
            raise error_of_one
        return [kept.partition(" ")[0] for kept in self.fields.all("kept")]

    async def show(
        self, template: str, *, here: str | None = None, error: PostbellError | None = None, **context: Any
    ) -> Response[str]:
        """`here` is the page's address, for when a refused form brought it back under another."""
        refreshing = "hx-request" in self.request.headers
        notice = "" if refreshing else guard.read_notice(self.request, self.token)
        page = await asyncio.to_thread(
            render,
            template,
            **context,
            me=self.caller,
            inbox_size=self.inbox_size,
            clock=self.clock,
            csrf=guard.csrf_token(self.token),
            nonce=secrets.token_hex(8),
            here=here or address_of(self.request),
            query=Fields() if self.posted else self.fields,
            typed=self.fields if self.posted else Fields(),
            refused=self.request.url.path if self.posted else None,
            link=self.link,
            error=error,
            notice=msgspec.json.decode(notice, type=Notice) if notice else None,
        )
        response = Response(page, media_type="text/html", status_code=error.status if error else 200)
        if notice:
            guard.set_cookie(self.request, response, "notice", "", 0)
        return response

    def link(self, path: str | None = None, /, **changes: str | None) -> str:
        """This page, or another, with this one's filters but for `changes`. It starts at the first page again."""
        filters = {**dict(self.fields.pairs), "cursor": None, **changes}
        query = urlencode({name: value for name, value in filters.items() if value})
        return (path or quote(self.request.url.path)) + (f"?{query}" if query else "")

    def go(self, address: str, *lines: str, about: tuple[str, str] | None = None) -> Response[str]:
        response = redirect(address)
        text = "\n".join(lines).encode()[:_NOTICE_BYTES].decode(errors="ignore")
        notice = Notice(text.splitlines(), about and (clip(about[0], 100), about[1]), self.fields.text("nonce")[:16])
        signed = guard.sign_notice(self.token, msgspec.json.encode(notice).decode())
        guard.set_cookie(self.request, response, "notice", signed, 60)
        return response

    def go_back(self, *lines: str, about: tuple[str, str] | None = None) -> Response[str]:
        return self.go(local(self.fields.text("back")), *lines, about=about)


def page(path: str) -> Callable[[Callable[[Visit], Answer]], HTTPRouteHandler]:
    return lambda serve: public("GET", path)(_signed_in(serve, files=False))


def action(path: str, *, files: bool = False) -> Callable[[Callable[[Visit], Answer]], HTTPRouteHandler]:
    return lambda serve: public("POST", path, files=files)(_signed_in(serve, files=files))


def public(method: Any, path: str, *, files: bool = False) -> Callable[[Callable[[Any], Answer]], HTTPRouteHandler]:
    """A route that needs no sign-in. Every route of the console is one of these underneath."""

    def declare(serve: Callable[[AnyRequest], Answer]) -> HTTPRouteHandler:
        async def handle(request: AnyRequest) -> Response[Any]:
            try:
                guard.check_host(request)
                if method == "POST":
                    guard.check_origin(request)
                await hub_of(request).ready.wait()
                response = await serve(request)
            except PostbellError as error:
                response = refusal(error)
            response.headers = guard.HEADERS | response.headers
            return response

        limit = MAX_FORM_BYTES if files else MAX_TEXT_BYTES
        route = path.replace("}", ":str}")
        return HTTPRouteHandler(route, http_method=method, status_code=200, request_max_body_size=limit)(handle)

    return declare


async def admit(request: AnyRequest) -> Visit:
    hub = hub_of(request)
    if not (token := guard.session_token(request)):
        raise Unauthorized("Sign in first.")
    caller = await hub.authenticate(token)
    inbox_size = 0 if caller.auditor else await hub.call(caller, needs.inbox_size)
    zone = viewer_zone(request.cookies.get("postbell_zone", ""), hub.settings.timezone)
    return Visit(request, hub, caller, token, inbox_size, Clock(datetime.fromtimestamp(hub.clock(), UTC), zone))


def _signed_in(serve: Callable[[Visit], Answer], *, files: bool) -> Callable[[AnyRequest], Answer]:
    async def guarded(request: AnyRequest) -> Response[Any]:
        if guard.lacks_key(request):
            return shell()
        try:
            visit = await admit(request)
        except Unauthorized:
            return _to_login(request)
        try:
            visit.target = next(iter(request.path_params.values()), "")
            if not visit.target.isprintable():
                raise Invalid(f"{clip(visit.target, 64)!r} is not an id or a name. Check the address.")
            if visit.posted:
                visit.fields = await read_form(request, files=files)
                guard.check_csrf(visit.token, visit.fields.text("csrf"))
            else:
                visit.fields = Fields.decode(request.scope["query_string"])
            return await serve(visit)
        except PostbellError as error:
            return await visit.show("problem.html", error=error, back=local(visit.fields.text("back")))

    return guarded


def _to_login(request: AnyRequest) -> Response[str]:
    if "hx-request" in request.headers or request.headers.get("accept") == "text/event-stream":
        return Response("Signed out.", status_code=401)
    if request.method == "POST":
        return redirect("/login?unsent=1")
    wanted = address_of(request)
    return redirect("/login" if wanted == "/" else f"/login?{urlencode({'next': wanted})}")


def refusal(error: PostbellError) -> Response[str]:
    page = render("refusal.html", error=error)
    return Response(page, media_type="text/html", status_code=error.status, headers=guard.HEADERS)


def shell(key: str = "", next_address: str = "") -> Response[str]:
    return Response(render("shell.html", key=key, next=next_address), media_type="text/html")


def redirect(address: str) -> Response[str]:
    return Response("", status_code=303, headers={"Location": address}, media_type="text/plain")


def address_of(request: AnyRequest) -> str:
    pairs = request.scope["query_string"].decode(errors="replace").split("&")
    query = "&".join(pair for pair in pairs if not pair.startswith("key="))
    return quote(request.url.path) + (f"?{query}" if query else "")


def local(address: str) -> str:
    """An address that a request gave, if it stays on this site; else Home."""
    if not address.startswith("/") or address.startswith("//") or len(address) > 2000:
        return "/"
    return quote(address, safe="/?&=%+:,@")
