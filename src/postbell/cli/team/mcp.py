"""`postbell mcp`: MCP over stdio, relayed to the hub's /mcp so that both transports are one server."""

import os
import sys
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import click
import msgspec

from postbell.cli import output
from postbell.client import unanswered
from postbell.client.credentials import find_token, find_url
from postbell.client.transport import Transport
from postbell.wire.errors import PostbellError, Unauthorized

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _HUB_ERROR = -32700, -32000
_TIMEOUT_SECS = 30  # MCP clients give up after a minute, and the model would not hear what became of its call.


@click.command()
def mcp() -> None:
    """Serve MCP on stdin and stdout, as the session in POSTBELL_TOKEN.

    For clients that start their servers as commands. Others can use the hub's /mcp directly.
    """
    # A model is always on the other end, so the owner's token is never picked up unasked.
    if "POSTBELL_TOKEN" not in os.environ:
        raise Unauthorized(
            "POSTBELL_TOKEN is not set, and MCP never falls back to the owner's token. "
            "Get one with `postbell session open NAME --kind main`, or run `postbell connect`.",
            "no_token",
        )
    relay = _Relay(find_url(), find_token(), timeout=_TIMEOUT_SECS, retries=4)
    if sys.stdin.isatty():
        output.hint("Waiting for MCP messages on stdin. An MCP client starts this command; press Ctrl-D to leave.")
    with ThreadPoolExecutor(8) as pool:
        for line in sys.stdin.buffer:
            if line.strip():
                pool.submit(relay.forward, line)


class _Refused(PostbellError):
    """The detail is the hub's own JSON-RPC error, which came with an HTTP error status."""


class _Relay(Transport):
    _negotiated: str | None = None
    _printing = threading.Lock()

    def forward(self, line: bytes) -> None:
        try:
            message = msgspec.json.decode(line, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            self._print(_error(_PARSE_ERROR, "Send one JSON-RPC message per line."))
            return
        try:
            body = self._post(line, message)
            answer = msgspec.json.decode(body, type=dict[str, Any]) if body else None
        except _Refused as refusal:
            answer = msgspec.json.decode(refusal.detail)
        except PostbellError as error:
            answer = _error(_HUB_ERROR, error.detail)
        except msgspec.DecodeError:
            answer = _error(_HUB_ERROR, f"{self.url} did not answer as a hub does. Check POSTBELL_URL.")
        if answer is None or "id" not in message:
            return
        if message.get("method") == "initialize":
            self._negotiated = _text(answer, "result", "protocolVersion")
        self._print(answer | {"id": message["id"]})

    def _post(self, line: bytes, message: dict[str, Any]) -> bytes:
        """A tool call is kept like a command's write, so that a model which repeats it after no answer acts once."""
        if message.get("method") != "tools/call" or not (tool := _text(message, "params", "name")):
            return self.request("POST", "/mcp", line, self._headers(message, None))
        arguments, slip = msgspec.json.encode(message["params"].get("arguments"), order="sorted"), None
        with unanswered.remembered((), output.warn) as command:
            with suppress(OSError):
                slip = command.slip(self._token, "POST", f"/mcp/{tool}", arguments, None)
            advice = "Repeating it with the same arguments is safe." if slip else "Check before you repeat it."
            with self._settling(command, slip, f"The call may have taken effect. {advice}"):
                return self.request("POST", "/mcp", line, self._headers(message, slip.first.key if slip else None))

    def _headers(self, message: dict[str, Any], key: str | None) -> dict[str, str]:
        mirrored = {
            "MCP-Protocol-Version": _text(message, "params", "_meta", _VERSION_KEY) or self._negotiated,
            "Mcp-Method": _text(message, "method"),
            "Mcp-Name": _text(message, "params", "name") or _text(message, "params", "uri"),
        }
        return {name: _header(value) for name, value in mirrored.items() if value} | {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "Idempotency-Key": key or os.urandom(16).hex(),
        }

    def _refusal(self, status: int, body: bytes) -> PostbellError:
        if body.startswith(b'{"jsonrpc"'):
            return _Refused(body.decode(errors="replace"))
        return super()._refusal(status, body)

    def _print(self, answer: dict[str, Any]) -> None:
        with self._printing:
            sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
            sys.stdout.buffer.flush()


def _text(value: object, *path: str) -> str | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def _header(value: str) -> str:
    plain = value.isascii() and value.isprintable() and value == value.strip()
    return value if plain else f"=?base64?{b64encode(value.encode()).decode()}?="


def _error(code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
