"""Signing in and out."""

from contextlib import suppress

from litestar import Response

from postbell.hub import revoking
from postbell.hub.sessions import logins
from postbell.server.console import guard
from postbell.server.console.forms import Fields, read_form
from postbell.server.console.rendering import render
from postbell.server.console.visit import Visit, action, admit, local, public, redirect, shell
from postbell.server.requests import AnyRequest, hub_of
from postbell.wire.errors import Forbidden, PostbellError, Unauthorized
from postbell.wire.members import OpenedSession

_UNSENT = "You were signed out, so that form was not sent. Sign in from another tab, then go back to it."


@public("GET", "/login")
async def login_page(request: AnyRequest) -> Response[str]:
    if guard.lacks_key(request):
        return shell()
    hub, query = hub_of(request), Fields.decode(request.scope["query_string"])
    error = Unauthorized(_UNSENT) if query.text("unsent") else None
    if code := query.text("code"):
        try:
            maker = await hub.read_unchecked(logins.maker_of, code)
            return await _enter(request, await hub.call(maker, logins.sign_in, code), query)
        except Unauthorized as refusal:
            error = refusal
    with suppress(Unauthorized, Forbidden):
        await admit(request)
        return redirect(local(query.text("next")))
    return _form(query, error)


@public("POST", "/login")
async def sign_in(request: AnyRequest) -> Response[str]:
    hub, form = hub_of(request), await read_form(request, files=False)
    try:
        caller = await hub.authenticate(form.text("token").strip())
        if caller.kind != "main":
            raise Forbidden(f"That is a {caller.kind} token. Only people sign in, each with a main session's token.")
        return await _enter(request, await hub.call(caller, logins.sign_in), form)
    except (Unauthorized, Forbidden) as refusal:
        unknown = Unauthorized("This hub does not know that token. Paste all of it, or run `postbell open`.")
        return _form(form, unknown if refusal.code == "unknown_token" else refusal)


@action("/logout")
async def sign_out(visit: Visit) -> Response[str]:
    await visit.call(revoking.revoke_session, visit.caller.session or "")
    response = redirect("/login")
    guard.set_cookie(visit.request, response, "session", "", 0)
    return response


async def _enter(request: AnyRequest, opened: OpenedSession, fields: Fields) -> Response[str]:
    # The browser is about to forget its earlier session, which would otherwise stay open for weeks.
    with suppress(Unauthorized, Forbidden):
        earlier = await admit(request)
        await earlier.call(revoking.revoke_session, earlier.caller.session or "")
    cookie, key = guard.halves(opened.token)
    response = shell(key, local(fields.text("next")))
    guard.set_cookie(request, response, "session", cookie, logins.SESSION_SECS)
    return response


def _form(fields: Fields, error: PostbellError | None) -> Response[str]:
    page = render("login.html", error=error, next=local(fields.text("next")))
    return Response(page, media_type="text/html", status_code=error.status if error else 200)
