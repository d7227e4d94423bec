"""HTTP to the hub, with retries that cannot double a write."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlencode, urlsplit

import msgspec

from postbell.client import unanswered
from postbell.client.connection import Connection
from postbell.wire.base import ALERTS_HEADER, Input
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
from postbell.wire.steering import NOT_NOW_HEADER, NewMail, new_mail_in

T = TypeVar("T")

_HEADER_SAFE = re.compile(r"[\x21-\x7e]+")
_CONNECT_SECS = 10.0
_COMMAND_WRITE_SECS = 10.0
"""A hub holds no write for long, and a command that gives up too soon is safe to run again."""
_UNSURE_CODES = ("store_unavailable", "not_a_hub")
"""A 503 of these kinds can come after the commit: the line to PostgreSQL broke, or a proxy gave up."""

alert_lines: ContextVar[list[str]] = ContextVar("alert_lines")
"""While this is set, it holds what the latest answer said of alerts that no channel brings to the caller."""

mail_reader: ContextVar[Callable[[NewMail], None]] = ContextVar("mail_reader")
"""While this is set, it is the `on_new_mail` of each transport that is made."""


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
        self.on_new_mail = mail_reader.get(None)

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
        command, slip = unanswered.running.get(), None
        advice = "Running the same command again is safe." if command else "Repeat it with the same idempotency key."
        try:
            slip = command.slip(self._token, method, path, request, key) if command else None
        except OSError as error:
            advice = f"Check before you run the command again: no note of it could be kept ({error.strerror})."
        if slip:
            key = slip.first.key
            advice = f"Running the same command again within {unanswered.KEEP_HOURS} hours is safe."
            if isinstance(request, Input):
                request = msgspec.structs.replace(request, **slip.first.times)
        upload = isinstance(request, bytes)
        patience = min(self._timeout, _COMMAND_WRITE_SECS) if slip and not upload else self._timeout
        kind = "application/octet-stream" if upload else "application/json"
        headers = {"Idempotency-Key": key or os.urandom(16).hex(), "Content-Type": kind}
        body = request if isinstance(request, bytes) else b"" if request is None else msgspec.json.encode(request)
        with self._settling(None if upload else command, slip, f"The request may have been stored. {advice}"):
            answered = self.request(method, path, body, headers, patience + wait)
        return self._decode(answered, answer)

    @contextmanager
    def _settling(self, command: unanswered.Command | None, slip: unanswered.Slip | None, doubt: str) -> Iterator[None]:
        """Tell `command` a write's fate once that is known. While it is not, the error ends with `doubt`."""
        self._local.in_doubt = bool(slip and slip.repeated)
        try:
            yield
        except PostbellError as error:
            # Any other refusal comes after the hub has looked for the key, so no earlier try was stored.
            if self._local.in_doubt and isinstance(error, Unavailable | RateLimited):
                raise type(error)(f"{error.detail} {doubt}", error.code) from None
            if command and slip:
                command.settle(slip, stored=False)
            raise
        if command and slip:
            command.settle(slip, stored=True)

    def stream(self, path: str) -> Iterator[bytes]:
        """The chunks of a long answer. A broken stream raises; it is not retried."""
        self.close()  # A kept connection may have gone stale, and there is no second try.
        try:
            yield from self._exchange("GET", path, None, {}, self._timeout)
        except OSError as error:
            raise self._unreachable(error) from None
        finally:
            self.close()

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        timeout: float | None = None,
    ) -> bytes:
        attempt = 0
        while True:
            self._local.retry_after = 0.1 * 2**attempt
            was_in_doubt = getattr(self._local, "in_doubt", False)
            reused = self._kept() is not None
            try:
                return b"".join(self._exchange(method, path, body, headers or {}, timeout or self._timeout))
            except OSError as error:
                self.close()
                if reused and isinstance(error, ConnectionError):
                    continue  # The hub closed an idle connection, which says nothing about the hub.
                # Somebody is waiting for a command, and each further try at a frozen hub takes as long as the first.
                if attempt >= self._retries or (isinstance(error, TimeoutError) and unanswered.running.get()):
                    raise self._unreachable(error) from None
            except (RateLimited, Unavailable) as error:
                self._local.in_doubt = was_in_doubt or error.code in _UNSURE_CODES
                if attempt >= self._retries:
                    raise
            time.sleep(min(self._local.retry_after, 5))
            attempt += 1

    def close(self) -> None:
        if (connection := getattr(self._local, "connection", None)) is not None:
            connection.close()
            self._local.connection = None

    def _kept(self) -> Connection | None:
        connection: Connection | None = getattr(self._local, "connection", None)
        return connection if connection and connection.idle else None

    def _connect(self) -> Connection:
        return Connection(self._host, self._port, secure=self._secure, timeout=min(self._timeout, _CONNECT_SECS))

    def _exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> Iterator[bytes]:
        connection = self._local.connection = self._kept() or self._connect()
        self._local.in_doubt = True
        headers = {"Authorization": f"Bearer {self._token}", **headers}
        if (lines := alert_lines.get(None)) is not None:
            headers[ALERTS_HEADER] = "?"
        if self.on_new_mail is None:
            headers[NOT_NOW_HEADER] = "1"
        answer = connection.ask(method, self._prefix + path, headers, body, timeout)
        if answer.status < 300:
            if lines is not None:
                lines[:] = [unquote(answer.headers.get(ALERTS_HEADER.lower(), ""))]
            return connection.chunks(answer)
        if (pause := answer.headers.get("retry-after", "")).isdecimal():
            self._local.retry_after = int(pause)
        raise self._refusal(answer.status, b"".join(connection.chunks(answer)))

    def _refusal(self, status: int, body: bytes) -> PostbellError:
        try:
            self._pass_on_mail(body)
            return error_for(msgspec.json.decode(body, type=Problem))
        except ValueError:
            kind = Unavailable if status in (502, 503, 504) else PostbellError
            return kind(f"{self.url} answered {status}, and not as a hub does. Check POSTBELL_URL.", "not_a_hub")

    def _pass_on_mail(self, body: bytes) -> None:
        if self.on_new_mail:
            for mail in new_mail_in(body):
                self.on_new_mail(mail)

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        step = "See whether it is frozen" if isinstance(error, TimeoutError) else "Start it with `postbell up`"
        return Unreachable(f"No hub answered at {self.url} ({cause}). {step}, or check POSTBELL_URL.")

    def _decode(self, body: bytes, answer: type[T]) -> T:
        try:
            self._pass_on_mail(body)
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
