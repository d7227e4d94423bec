"""A run's way to its jobs: a socket on which its runner does what `postbell job` asks.

A run cannot do that itself. The jobs folder holds tokens and is hidden from it, and what it starts ends with it.
A request is a line of JSON. The answer is lines too: warnings, then results or an error, then the end.
"""

import hmac
import json
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from postbell.runner.jobs.check import Check
from postbell.runner.jobs.local import LocalJobs
from postbell.runner.jobs.start import Plan
from postbell.wire.base import Page
from postbell.wire.errors import Forbidden, Invalid, PostbellError, Problem, Unavailable, error_for

VARIABLE = "POSTBELL_JOBS_SOCKET"

_LONGEST_REQUEST = 32 * 1024 * 1024
_ARGUMENTS: dict[str, Any] = {
    "start": tuple[Plan, bool],
    "retry": tuple[str, str, bool],
    "check": tuple[str],
    "check_all": tuple[str | None],
    "cancel": tuple[str],
    "logs": tuple[str, bool, bool],
}


class Hatch:
    """Open for one run, and only to that run's token. `jobs` takes the asker's environment and a way to warn it."""

    def __init__(self, token: str, jobs: Callable[[dict[str, str], Callable[[str], None]], LocalJobs]) -> None:
        self._token, self._jobs = token, jobs
        # Not in the run's folder, whose path may be too long for a socket. On Linux the name is in no folder at all.
        self.address = f"{'@' if sys.platform == 'linux' else '/tmp/'}postbell-{os.urandom(8).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(_native(self.address))
        self._listener.listen()
        threading.Thread(target=self._accept, name="job requests", daemon=True).start()

    def close(self) -> None:
        with suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        if not self.address.startswith("@"):
            Path(self.address).unlink(missing_ok=True)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, caller: socket.socket) -> None:
        with suppress(OSError), caller, caller.makefile("rb") as lines:
            try:
                for result in self._answer(lines.readline(_LONGEST_REQUEST), lambda text: _send(caller, "warn", text)):
                    _send(caller, "result", result)
                _send(caller, "end", None)
            except PostbellError as error:
                _send(caller, "error", error.problem())
            except OSError as error:
                _send(caller, "error", PostbellError(f"The runner could not do that: {error}.", "os_error").problem())

    def _answer(self, line: bytes, warn: Callable[[str], None]) -> Iterator[object]:
        try:
            call, (token, env, given) = json.loads(line)
            if not hmac.compare_digest(os.fsencode(token), self._token.encode()):
                raise Forbidden("Within a run, `postbell job` needs that run's own POSTBELL_TOKEN. Set it back.")
            env, arguments = msgspec.convert((env, given), tuple[dict[str, str], _ARGUMENTS[call]], dec_hook=_path)  # type: ignore[valid-type]
        except (ValueError, TypeError, KeyError) as error:
            raise Invalid(f"The runner cannot read this request ({error}). Start it again after an upgrade.") from None
        with closing(self._jobs(env, warn)) as jobs:
            result = getattr(jobs, call)(*arguments)
            yield from (chunk.decode("latin-1") for chunk in result) if call == "logs" else [result]


class RunnersJobs:
    """LocalJobs, as a run calls it."""

    def __init__(self, address: str, token: str, warn: Callable[[str], None]) -> None:
        self._address, self._token, self._warn = address, token, warn

    def start(self, plan: Plan, force: bool) -> str:
        return str(
            *self._ask("start", msgspec.structs.replace(plan, workdir=plan.workdir.expanduser().absolute()), force)
        )

    def retry(self, id: str, reason: str, force: bool) -> str:
        return str(*self._ask("retry", id, reason, force))

    def check(self, id: str) -> Check:
        return msgspec.convert(next(self._ask("check", id)), Check)

    def check_all(self, session: str | None) -> Page[Check]:
        return msgspec.convert(next(self._ask("check_all", session)), Page[Check])

    def cancel(self, id: str) -> Check:
        return msgspec.convert(next(self._ask("cancel", id)), Check)

    def logs(self, id: str, stream: bool, follow: bool) -> Iterator[bytes]:
        return (text.encode("latin-1") for text in self._ask("logs", id, stream, follow))

    def _ask(self, call: str, *arguments: object) -> Iterator[Any]:
        cause = "it closed the connection"
        try:
            with socket.socket(socket.AF_UNIX) as runner, runner.makefile("rb") as lines:
                runner.connect(_native(self._address))
                _send(runner, call, (self._token, dict(os.environ), arguments))
                for kind, content in map(json.loads, lines):
                    if kind == "end":
                        return
                    if kind == "error":
                        raise error_for(msgspec.convert(content, Problem))
                    if kind == "warn":
                        self._warn(content)
                    else:
                        yield content
        except OSError as error:
            cause = error.strerror or cause
        raise Unavailable(f"This run's runner did not answer ({cause}). See `postbell job list` before trying again.")


def _send(peer: socket.socket, kind: str, content: object) -> None:
    # Not msgspec's JSON, which refuses the stray bytes that an environment may hold.
    peer.sendall(json.dumps([kind, msgspec.to_builtins(content, enc_hook=os.fspath)]).encode() + b"\n")


def _native(address: str) -> str:
    return address.replace("@", "\0", 1)


def _path(kind: type, text: str) -> Path:
    return Path(text)
