"""What a job writes, on its way to the log, the stream file and the result."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO

from postbell.runner.jobs.folder import JobFolder
from postbell.runner.jobs.logfile import REPORTED_TAIL_BYTES, CappedFile, as_text
from postbell.runner.redaction import Redactor, Secrets
from postbell.runner.runtimes.stream import Stream

_LONGEST_EVENT_BYTES = 256 * 1024  # Parsing takes ten times a line's size. Longer ones are tools' results.
_DRAIN_SECS = 2.0


class Recorder:
    """Its memory does not grow with the output. Each pipe has a thread, so the job never waits for the hub."""

    def __init__(self, job: JobFolder, secrets: Secrets) -> None:
        self._job = job
        self.secrets = secrets
        self._log = CappedFile(job.output)
        self._tail = bytearray()
        self._mid_line = False
        self._heard_at = time.monotonic()
        self._writing = threading.Lock()
        self._pumps: list[threading.Thread] = []

    def listen(self, pipe: IO[bytes], sink: Callable[[bytes], None]) -> None:
        redactor = Redactor(self.secrets, sink)

        def pump() -> None:
            while chunk := os.read(pipe.fileno(), 65536):
                self._heard_at = time.monotonic()
                with suppress(OSError):
                    self._job.mark_output()
                redactor.write(chunk)
            redactor.close()

        self._pumps.append(threading.Thread(target=pump, daemon=True))
        self._pumps[-1].start()

    def drain(self) -> None:
        """Bounded, because a process that could not be stopped may hold a pipe open for ever."""
        for pump in self._pumps:
            pump.join(_DRAIN_SECS)

    def write(self, chunk: bytes) -> None:
        with self._writing:
            self._log.write(chunk)
            self._tail += chunk
            del self._tail[:-REPORTED_TAIL_BYTES]
            self._mid_line = not chunk.endswith(b"\n")

    def remark(self, text: str) -> None:
        """A line of the supervisor's own. It is in the log, but is no output: not in the tail, no sign of life."""
        line = f"[postbell {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}] {text}\n".encode()
        with self._writing:
            self._log.write(b"\n" + line if self._mid_line else line)
            self._mid_line = False

    def tail(self) -> str:
        with self._writing:
            return as_text(self._tail)

    def silent_secs(self) -> float:
        return time.monotonic() - self._heard_at


class Transcript:
    """A coding agent's stdout. The events go to the stream file; what the agent says goes to the log."""

    def __init__(self, job: JobFolder, stream: Stream, recorder: Recorder) -> None:
        self.stream = stream
        self._file = CappedFile(job.stream, whole_lines=True)
        self._recorder = recorder
        self._line = bytearray()
        self._said = ""
        self._heard_at = time.monotonic()
        self._speech = Redactor(recorder.secrets, recorder.write)  # A key may be spread over several events.

    def idle_secs(self) -> float:
        """How long it has been silent since giving its result."""
        return time.monotonic() - self._heard_at if self.stream.finished else 0

    def write(self, chunk: bytes) -> None:
        self._heard_at = time.monotonic()
        self._file.write(chunk)
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            self._gather(piece)
            self._end_line()
        self._gather(rest)

    def close(self) -> None:
        self._end_line()
        self._speech.close()

    def _end_line(self) -> None:
        line, self._line = bytes(self._line), bytearray()
        if not line.strip() or len(line) > _LONGEST_EVENT_BYTES:
            return
        if not line.lstrip().startswith(b"{"):
            self._recorder.write(line + b"\n")
        self.stream.feed(line)
        if (text := self.stream.last_text) and text != self._said:
            # Some agents send their answer in pieces, each of which extends the last.
            news = text.removeprefix(self._said) if text.startswith(self._said) else "\n" + text
            self._speech.write(news.encode(errors="replace"))
            self._said = text

    def _gather(self, piece: bytes) -> None:
        if len(self._line) <= _LONGEST_EVENT_BYTES:
            self._line += piece
