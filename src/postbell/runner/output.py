"""What a run prints: capped for the hub, and split into lines for its runtime."""

import threading
from collections.abc import Callable

from postbell.runner.process import Capture
from postbell.wire.runs import MAX_OUTPUT_CHARS

MAX_LINE_BYTES = 16 * 1024 * 1024


class Output:
    """Written by the run's thread, and read by the one that renews."""

    def __init__(self) -> None:
        self._capture = Capture(MAX_OUTPUT_CHARS - 100)
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._capture.total

    def write(self, data: bytes) -> None:
        with self._lock:
            self._capture.write(data)

    def text(self) -> str:
        with self._lock:
            return self._capture.text()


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
