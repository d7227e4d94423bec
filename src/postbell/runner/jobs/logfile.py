"""Files that keep the head and the tail of an endless output, and can be followed while they do."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from postbell.wire.base import storable

MIB = 1024 * 1024
HEAD_BYTES = MIB
TAIL_BYTES = 4 * MIB
REPORTED_TAIL_BYTES = 16_000

_CHUNK = 65536
_FOLLOW_SECS = 0.1
# A line of JSON, so that it is at home in a coding agent's stream as well.
_GAP = b'\n{"type":"postbell.gap","bytes_left_out":%d}\n'
_GAP_PATTERN = re.compile(rb'\n\{"type":"postbell\.gap","bytes_left_out":(\d+)\}\n')


class CappedFile:
    """Holds the first HEAD_BYTES and between one and two TAIL_BYTES of the end, with a line that marks the gap.

    With `whole_lines`, the two lines that the gap cuts through are blanked, so that all others still parse.
    """

    def __init__(self, path: Path, *, whole_lines: bool = False) -> None:
        self._path = path
        self._whole_lines = whole_lines
        self._file = path.open("w+b", buffering=0)
        self._size = 0
        self._total = 0

    def write(self, chunk: bytes) -> None:
        with suppress(OSError):  # A full disk costs output, never the job.
            written = self._file.write(chunk)
            self._size += written
            self._total += written
            if self._size >= HEAD_BYTES + 2 * TAIL_BYTES:
                self._drop_middle()

    def _drop_middle(self) -> None:
        # A new file takes the old one's name, so that no reader sees bytes shift under it.
        draft = self._path.with_suffix(".tmp")
        head = os.pread(self._file.fileno(), HEAD_BYTES, 0)
        with draft.open("wb") as file:
            file.write(head[: head.rfind(b"\n") + 1].ljust(HEAD_BYTES) if self._whole_lines else head)
            file.write(_GAP % (self._total - HEAD_BYTES - TAIL_BYTES))
            torn = self._whole_lines
            for offset in range(self._size - TAIL_BYTES, self._size, _CHUNK):
                chunk = os.pread(self._file.fileno(), _CHUNK, offset)
                if torn:
                    _, newline, rest = chunk.partition(b"\n")
                    chunk, torn = (newline + rest).rjust(len(chunk)), not newline
                file.write(chunk)
        fresh = draft.open("a+b", buffering=0)
        draft.replace(self._path)
        self._file.close()
        self._file, self._size = fresh, fresh.seek(0, os.SEEK_END)


def read_log(path: Path, growing: Callable[[], bool] = lambda: False) -> Iterator[bytes]:
    """The file's content, and then whatever is added for as long as `growing()`."""
    position = 0  # In the output as it was written, gaps included.
    while True:
        last_pass = not growing()
        with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
            for chunk, reached in _read_from(file, position):
                position = reached
                yield chunk
        if last_pass:
            return
        time.sleep(_FOLLOW_SECS)


def _read_from(file: BinaryIO, position: int) -> Iterator[tuple[bytes, int]]:
    file.seek(position)
    while position < HEAD_BYTES and (chunk := file.read(min(_CHUNK, HEAD_BYTES - position))):
        position += len(chunk)
        yield chunk, position
    if position < HEAD_BYTES:
        return
    if gap := _GAP_PATTERN.match(os.pread(file.fileno(), 100, HEAD_BYTES)):
        resumes_at = HEAD_BYTES + int(gap[1])
        if position < resumes_at:
            missed, position = resumes_at - position, resumes_at
            yield _GAP % missed, position
        file.seek(HEAD_BYTES + gap.end() + position - resumes_at)
    while chunk := file.read(_CHUNK):
        position += len(chunk)
        yield chunk, position


def read_tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - REPORTED_TAIL_BYTES))
            return as_text(file.read(REPORTED_TAIL_BYTES))
    except OSError:
        return ""


def as_text(output: bytes | bytearray) -> str:
    return storable(output.decode(errors="replace"))
