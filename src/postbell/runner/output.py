"""What a run prints: secrets taken out first, then capped for the hub and split into lines for its runtime."""

import re
import threading
from collections.abc import Callable, Iterable

from postbell.runner.process import Capture
from postbell.wire.runs import MAX_OUTPUT_CHARS
from postbell.workspace.quoting import TOKEN

REDACTED = "[redacted]"
MAX_LINE_BYTES = 16 * 1024 * 1024
_SHORTEST_SECRET = 8  # Anything shorter is a placeholder, like the key "ollama", and would mangle ordinary words.
_ANY_TOKEN = re.compile(TOKEN.pattern.encode())
_START_OF_TOKEN = re.compile(rb"p(b(_[\w-]{0,42})?)?\Z")


class Output:
    """Written by the run's thread, and read by the one that renews."""

    def __init__(self) -> None:
        self._capture = Capture(MAX_OUTPUT_CHARS - 100)
        self._lock = threading.Lock()
        self._secrets: list[bytes] = []

    @property
    def size(self) -> int:
        return self._capture.total

    def hide(self, secrets: Iterable[str]) -> None:
        added = (secret.encode(errors="replace") for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._secrets = sorted({*self._secrets, *added}, key=len, reverse=True)

    def redact(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, REDACTED.encode())
        # A run can also open sessions, and print their tokens.
        return _ANY_TOKEN.sub(REDACTED.encode(), data) if b"pb_" in data else data

    def undecided(self, data: bytes) -> int:
        """How many of the last bytes could be the start of a secret."""
        starts = (n for secret in self._secrets for n in range(1, len(secret)) if data.endswith(secret[:n]))
        token = _START_OF_TOKEN.search(data[-45:])
        return max([len(token[0]) if token else 0, *starts])

    def write(self, data: bytes) -> None:
        with self._lock:
            self._capture.write(data)

    def text(self) -> str:
        with self._lock:
            return self._capture.text()


class Stream:
    """One pipe. A secret is caught even when it arrives in pieces."""

    def __init__(self, output: Output, listener: Callable[[bytes], None]) -> None:
        self._output = output
        self._listener = listener
        self._held = b""

    def write(self, chunk: bytes) -> None:
        data = self._output.redact(self._held + chunk)
        cut = len(data) - self._output.undecided(data)
        self._held = data[cut:]
        self._pass_on(data[:cut])

    def close(self) -> None:
        self._pass_on(self._held)
        self._held = b""

    def _pass_on(self, data: bytes) -> None:
        self._output.write(data)
        self._listener(data)


class Lines:
    """Calls `read` with each line. One that never ends is cut, so that memory stays bounded."""

    def __init__(self, read: Callable[[str], None]) -> None:
        self._read = read
        self._line = bytearray()

    def write(self, data: bytes) -> None:
        *ended, rest = data.split(b"\n")
        for piece in ended:
            self._extend(piece)
            self.close()
        self._extend(rest)

    def close(self) -> None:
        if self._line:
            line = self._line.decode(errors="replace").removesuffix("\r")
            self._line.clear()
            self._read(line)

    def _extend(self, piece: bytes) -> None:
        self._line += piece[: MAX_LINE_BYTES - len(self._line)]
