"""A command's writes, kept on disk until they are answered, so that running it again stores nothing twice.

A write's file is made before the request leaves, because whoever waits for a frozen hub ends the command with Ctrl-C
or a timeout. It is locked while its command lives, so that equal commands that run side by side are all sent.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Struct, structs

from postbell.files import default_home, locked
from postbell.wire.base import Input

KEEP_HOURS = 12
"""Under a day, so that tomorrow's run of a daily script is not taken for a retry of today's."""

# Doing these twice does no harm, and an old answer could report a state that has changed since.
_HARMLESS_TWICE = r"/v1/(runner/.*|rings/wait|logins|.*/(claim|pause|unpause|cancel|check|renew|end))"


class _First(Struct):
    """`times` are the request's, since `--at 2h` is another moment each time that it is read."""

    key: str
    times: dict[str, datetime]


class Slip(NamedTuple):
    """What a write is to be sent with. `repeated` means that an earlier command sent it and got no answer."""

    path: Path
    file: BinaryIO
    first: _First
    repeated: bool


class Command:
    def __init__(self, words: Sequence[str], warn: Callable[[str], None]) -> None:
        self._words, self._warn = words, warn
        self._folder = default_home() / ("unanswered" if sys.platform == "win32" else f"unanswered-{os.geteuid()}")
        self._slips: list[Slip] = []

    def slip(self, token: str, method: str, path: str, request: Input | bytes | None, key: str | None) -> Slip | None:
        """None for a write that needs none. An OSError means that a repeat could not be recognised."""
        if re.fullmatch(_HARMLESS_TWICE, path):
            return None
        import hashlib  # It loads OpenSSL, which a command that only reads has no use for.

        fields = structs.asdict(request) if isinstance(request, Input) else {}
        times = {name: value for name, value in fields.items() if isinstance(value, datetime)}
        rest = {name: value for name, value in fields.items() if name not in times}
        digest = hashlib.blake2b(
            ascii((token, method, path, key, self._words if times else ())).encode(), digest_size=16
        )
        digest.update(request if isinstance(request, bytes) else msgspec.json.encode(rest))
        name = digest.hexdigest()
        self._slips.append(slip := self._left_over(name) or self._new(name, _First(key or os.urandom(16).hex(), times)))
        return slip

    def settle(self, slip: Slip, *, stored: bool) -> None:
        """The fate of this write is known. Those before it are uploads, whose ids a repeat no longer needs."""
        if stored and slip.repeated:
            self._warn("This repeated a command that got no answer, and the two count as one.")
        for each in self._slips:
            if sys.platform == "win32":  # It cannot delete an open file, and one left would swallow the next send.
                each.file.close()
            with suppress(OSError):
                each.path.unlink()
        self.close()

    def close(self) -> None:
        while self._slips:
            self._slips.pop().file.close()

    def _left_over(self, name: str) -> Slip | None:
        for path in sorted(self._folder.glob("*")):
            with suppress(OSError, msgspec.DecodeError):
                if abs(time.time() - path.stat().st_mtime) > KEEP_HOURS * 3600:
                    path.unlink()
                elif path.name.startswith(name):
                    first = msgspec.json.decode(path.read_bytes(), type=_First)
                    file = locked(path, os.O_RDWR)
                    if os.fstat(file.fileno()).st_nlink:  # Otherwise it was answered just now.
                        return Slip(path, file, first, repeated=True)
                    file.close()
        return None

    def _new(self, name: str, first: _First) -> Slip:
        self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._folder.mkdir(0o700, exist_ok=True)
        path = self._folder / f"{name}-{os.urandom(4).hex()}"
        file = locked(path, os.O_RDWR | os.O_CREAT)  # Nobody takes it over while it is empty.
        try:
            file.write(msgspec.json.encode(first))
        except OSError:
            file.close()
            raise
        return Slip(path, file, first, repeated=False)


running: ContextVar[Command | None] = ContextVar("running", default=None)
"""The command line that is being run. A program that uses the client has none, and passes keys of its own."""


@contextmanager
def remembered(words: Sequence[str], warn: Callable[[str], None]) -> Iterator[Command]:
    command = Command(words, warn)
    before = running.set(command)
    try:
        yield command
    finally:
        running.reset(before)
        command.close()
