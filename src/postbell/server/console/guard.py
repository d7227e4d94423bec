"""What keeps other sites out: the Host and Origin checks, the cookie, the CSRF token and the response headers.

Browsers send a host's cookies to all its ports, and a server there could replay whatever it gets. So the cookie holds
only half of a sign-in's token. The other half, the key, is in localStorage, which does belong to one port.
"""

import hmac
import ipaddress
from typing import Any
from urllib.parse import urlsplit

from litestar import Response

from postbell.server.requests import AnyRequest, hub_of
from postbell.wire.base import clip
from postbell.wire.errors import Forbidden

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under no-referrer, browsers would send "null" as the Origin of our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}

_COOKIE_CHARS = 24
"""`pb_` and 126 of a token's 256 bits."""

_DEFAULT_PORTS = {"http": 80, "https": 443}

Site = tuple[str, int | None]


def check_host(request: AnyRequest) -> None:
    """A name that is not ours may have been pointed at this machine by another site. An address cannot be."""
    name = _host(request)[0]
    if not (name == "localhost" or name.endswith(".localhost") or _is_address(name) or _is_public(request)):
        raise Forbidden(
            f"The console does not answer to the name {clip(name, 100)!r}. "
            "Set public_url in postbell.toml to the address that people use, and restart the hub.",
            "unknown_host",
        )


def check_origin(request: AnyRequest) -> None:
    origin = request.headers.get("origin")
    if origin is None:
        ours = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    else:
        public_url, site = hub_of(request).settings.public_url, _site(origin)
        ours = site == _host(request) or (public_url is not None and site == _site(public_url))
    if not ours:
        raise Forbidden(
            "This form was sent from another site, so nothing was done. Behind a proxy, set public_url.", "wrong_origin"
        )


def halves(session_token: str) -> tuple[str, str]:
    """What goes in the cookie, and the key."""
    return session_token[:_COOKIE_CHARS], session_token[_COOKIE_CHARS:]


def session_token(request: AnyRequest) -> str | None:
    cookie, key = read_cookie(request, "session"), _key(request)
    return cookie + key if cookie and key else None


def lacks_key(request: AnyRequest) -> bool:
    """True of a signed-in browser that follows a link, since no script can add to that request."""
    return request.method == "GET" and bool(read_cookie(request, "session")) and not _key(request)


def _key(request: AnyRequest) -> str:
    """A form and an event stream cannot set a header."""
    return request.headers.get("postbell-key") or request.query_params.get("key", "")


def sign_notice(session_token: str, notice: str) -> str:
    """Another port can also set this site's cookies, and must not get to speak as the console."""
    return f"{_mac(session_token, f'notice {notice}')}.{notice.encode().hex()}"


def read_notice(request: AnyRequest, session_token: str) -> str:
    cookie = read_cookie(request, "notice")
    try:
        notice = bytes.fromhex(cookie.partition(".")[2]).decode()
    except ValueError:
        return ""
    return notice if hmac.compare_digest(sign_notice(session_token, notice).encode(), cookie.encode()) else ""


def csrf_token(session_token: str) -> str:
    return _mac(session_token, "csrf")


def _mac(session_token: str, text: str) -> str:
    return hmac.new(session_token.encode(errors="replace"), text.encode(errors="replace"), "sha256").hexdigest()


def check_csrf(session_token: str, given: str) -> None:
    if not hmac.compare_digest(csrf_token(session_token).encode(), given.encode(errors="replace")):
        raise Forbidden(
            "This form is from an earlier sign-in, so nothing was done. Go back, reload the page and send it again.",
            "stale_form",
        )


def read_cookie(request: AnyRequest, purpose: str) -> str:
    return request.cookies.get(_cookie_name(request, purpose), "")


def set_cookie(request: AnyRequest, response: Response[Any], purpose: str, value: str, seconds: int) -> None:
    """With no seconds, it is removed."""
    public_url = hub_of(request).settings.public_url or ""
    proxied = _is_public(request) or request.headers.get("x-forwarded-proto") == "https"
    secure = proxied and public_url.startswith("https://")
    # Lax, so that a link in a notification arrives signed in. No GET changes any mail.
    response.set_cookie(
        _cookie_name(request, purpose), value, max_age=seconds, httponly=True, samesite="lax", secure=secure
    )


def _cookie_name(request: AnyRequest, purpose: str) -> str:
    """Browsers share cookies between ports, so two hubs on one machine need two names."""
    port = None if _is_public(request) or "x-forwarded-for" in request.headers else _host(request)[1]
    return f"postbell_{purpose}" + (f"_{port}" if port else "")


def _host(request: AnyRequest) -> Site:
    return _site(f"//{request.headers.get('host', '')}")


def _is_public(request: AnyRequest) -> bool:
    public_url = hub_of(request).settings.public_url
    return public_url is not None and _site(public_url)[0] == _host(request)[0]


def _site(url: str) -> Site:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", None if parts.port == _DEFAULT_PORTS.get(parts.scheme) else parts.port
    except ValueError:
        return "", 0


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
