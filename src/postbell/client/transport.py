"""HTTP to the hub, with retries that cannot double a write.

It is built on http.client because importing a larger HTTP library would double the CLI's start-up time.
"""

import http.client
import os
import re
import threading
import time
from collections.abc import Iterator
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from postbell.wire.base import Input
from postbell.wire.errors import (
    Invalid,
    PostbellError,
    Problem,
    RateLimited,
    Unauthorized,
    Unavailable,
    Unreachable,
    error_for,
)

T = TypeVar("T")

_HEADER_SAFE = re.compile(r"[\x21-\x7e]+")
_CONNECT_SECS = 10.0


def segment(text: str) -> str:
    """User text as one segment of a path."""
    if not text.strip(". ") or "/" in text:
        raise Invalid(f"{text!r} is not an id or a name. Copy one from a list, such as `postbell inbox`.")
    return quote(text.strip(), safe="", errors="replace")


class Transport:
    """Safe to share between threads: each keeps its own connection."""

    def __init__(self, url: str, token: str, *, timeout: float, retries: int) -> None:
        self.url = url.strip().rstrip("/")
        try:
            parts = urlsplit(self.url)
            self._port = parts.port
            if not all(0 < len(label) < 64 for label in (parts.hostname or "").removesuffix(".").split(".")):
                raise ValueError
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or not _HEADER_SAFE.fullmatch(self.url):
            raise Invalid(f"{url!r} is not a hub's address. Set POSTBELL_URL like http://127.0.0.1:8750.")
        if not _HEADER_SAFE.fullmatch(token):
            raise Unauthorized("The token is empty or holds spaces or odd characters. Copy it again.")
        self._secure, self._host, self._prefix = parts.scheme == "https", parts.hostname, parts.path
        self._token = token
        self._timeout = timeout
        self._retries = retries
        self._local = threading.local()

    def get(self, path: str, answer: type[T], query: Input | None = None) -> T:
        return self._decode(self.request("GET", with_query(path, query)), answer)

    def write(
        self,
        path: str,
        answer: type[T],
        request: Input | bytes | None = None,
        *,
        method: str = "POST",
        key: str | None = None,
        wait: float = 0,
    ) -> T:
        """`wait` is how long the hub may hold the request before it answers."""
        if key is not None and not _HEADER_SAFE.fullmatch(key):
            raise Invalid("An idempotency key holds only ASCII letters, digits and punctuation. Choose another.")
        headers = {"Idempotency-Key": key or os.urandom(16).hex(), "Content-Type": "application/json"}
        if isinstance(request, bytes):
            body, headers["Content-Type"] = request, "application/octet-stream"
        else:
            body = b"" if request is None else msgspec.json.encode(request)
        return self._decode(self.request(method, path, body, headers, wait), answer)

    def stream(self, path: str) -> Iterator[bytes]:
        """The chunks of a long answer. A broken stream raises; it is not retried."""
        self.close()  # A kept connection may have gone stale, and there is no second try.
        try:
            response = self._exchange("GET", path, None, {}, 0)
            while chunk := response.read1(65536):
                yield chunk
        except (OSError, http.client.HTTPException) as error:
            raise self._unreachable(error) from None
        finally:
            self.close()

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        wait: float = 0,
    ) -> bytes:
        attempt = 0
        while True:
            self._local.retry_after = 0.1 * 2**attempt
            reused = getattr(self._local, "connection", None) is not None
            try:
                return self._exchange(method, path, body, headers or {}, wait).read()
            except (OSError, http.client.HTTPException) as error:
                self.close()
                if reused and isinstance(error, ConnectionError):
                    continue  # The hub closed an idle connection, which says nothing about the hub.
                if attempt >= self._retries:
                    raise self._unreachable(error) from None
            except (RateLimited, Unavailable):
                if attempt >= self._retries:
                    raise
            time.sleep(min(self._local.retry_after, 5))
            attempt += 1

    def close(self) -> None:
        if (connection := getattr(self._local, "connection", None)) is not None:
            connection.close()
            self._local.connection = None

    def _exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], wait: float
    ) -> http.client.HTTPResponse:
        connection: http.client.HTTPConnection | None = getattr(self._local, "connection", None)
        if connection is None or connection.sock is None:
            kind = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
            connection = kind(self._host, self._port, timeout=min(self._timeout, _CONNECT_SECS))
            self._local.connection = connection
            connection.connect()
        connection.sock.settimeout(self._timeout + wait)
        connection.request(method, self._prefix + path, body, {"Authorization": f"Bearer {self._token}", **headers})
        response = connection.getresponse()
        if response.status < 300:
            return response
        if (pause := response.getheader("Retry-After", "")).isdecimal():
            self._local.retry_after = int(pause)
        raise self._refusal(response.status, response.read())

    def _refusal(self, status: int, body: bytes) -> PostbellError:
        try:
            return error_for(msgspec.json.decode(body, type=Problem))
        except ValueError:
            kind = Unavailable if status in (502, 503, 504) else PostbellError
            return kind(f"{self.url} answered {status}, and not as a hub does. Check POSTBELL_URL.", "not_a_hub")

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return Unreachable(
            f"No hub answered at {self.url} ({cause}). Start it with `postbell up`, or check POSTBELL_URL."
        )

    def _decode(self, body: bytes, answer: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=answer)
        except ValueError as error:
            raise PostbellError(
                f"The answer from {self.url} cannot be read ({error}). "
                "Check POSTBELL_URL, and that this client is as new as the hub.",
                "not_a_hub",
            ) from None


def with_query(path: str, query: Input | None) -> str:
    fields: dict[str, Any] = {} if query is None else msgspec.to_builtins(query)
    return f"{path}?{urlencode(fields)}" if fields else path
