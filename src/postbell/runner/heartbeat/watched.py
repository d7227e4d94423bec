"""The files that a tick may read: those under `heartbeat.watch`, a bounded piece at a time."""

import codecs
import heapq
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from postbell.files import decode
from postbell.wire.base import clip
from postbell.wire.errors import Forbidden, Invalid

READ_BYTES = 8000
LISTED = 100
_SCANNED = 100_000
# Without O_NONBLOCK, opening a named pipe would wait for a writer.
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_NOT_ASCII = bytes(range(0x80, 0x100))
_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Watched:
    def __init__(self, workdir: Path, roots: Sequence[Path]) -> None:
        self._workdir = workdir
        self._roots = [Path(os.path.realpath(root)) for root in roots]
        self.names = [str(root.relative_to(workdir) if root.is_relative_to(workdir) else root) for root in roots]

    def listing(self, path: str) -> dict[str, Any]:
        with self._open(path) as descriptor:
            status = os.fstat(descriptor)
            if not stat.S_ISDIR(status.st_mode):
                return {"entries": [_entry(Path(path).name, status)], "total": 1}
            found = []
            with os.scandir(descriptor) as entries:
                for entry in islice(entries, _SCANNED):
                    with suppress(FileNotFoundError):
                        found.append((entry.name, entry.stat(follow_symlinks=False)))
        newest = heapq.nlargest(LISTED, found, key=lambda pair: pair[1].st_mtime)
        total = len(found) if len(found) < _SCANNED else f"{_SCANNED} or more"
        return {"entries": [_entry(*pair) for pair in newest], "total": total}

    def read(self, path: str, offset: int = 0) -> dict[str, Any]:
        with self._open(path) as descriptor:
            size = _file_size(descriptor, path)
            text, end, note = _piece(descriptor, offset)
        return {"text": text, "size": size, "next_offset": end if offset < end < size else None, **note}

    def tail(self, path: str, lines: int = 40) -> dict[str, Any]:
        with self._open(path) as descriptor:
            size = _file_size(descriptor, path)
            start = max(0, size - READ_BYTES + 1)
            text, _, note = _piece(descriptor, start)
        found = text.splitlines()
        whole = found[1:] if start and len(found) > 1 else found
        return {"text": "\n".join(whole[-lines:]), "size": size, **note}

    @contextmanager
    def _open(self, path: str) -> Iterator[int]:
        shown = clip(repr(path), 200)
        try:
            real = Path(os.path.realpath(self._workdir / path))
            root = next((root for root in self._roots if real.is_relative_to(root)), None)
            if root is None:
                raise Forbidden(f"{shown} is outside the watched paths. Use one of: {', '.join(self.names)}.")
            descriptor = os.open(root, _FLAGS)
            try:
                # One step at a time, so that a link swapped in since the check above is not followed.
                for part in real.relative_to(root).parts:
                    descriptor, parent = os.open(part, _FLAGS, dir_fd=descriptor), descriptor
                    os.close(parent)
                yield descriptor
            finally:
                os.close(descriptor)
        except OSError as error:
            raise Invalid(f"Cannot read {shown}: {error.strerror}.") from None
        except ValueError:
            raise Invalid(f"{shown} is not a path. Use one of: {', '.join(self.names)}.") from None


def _file_size(descriptor: int, path: str) -> int:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise Invalid(f"{path!r} is not a regular file. Use list_files on it.")
    return status.st_size


def _piece(descriptor: int, offset: int) -> tuple[str, int, dict[str, str]]:
    """The whole characters from `offset`, where they end, and a note if their encoding was a guess."""
    head = decode(os.pread(descriptor, 4, 0))
    offset -= offset % len("\n".encode(head.bom_encoding or "utf-8"))
    raw = os.pread(descriptor, READ_BYTES, offset)
    final = len(raw) < READ_BYTES
    # A character that the piece's edge cuts in two would make UTF-8 look like something else.
    inner = raw.lstrip(_CONTINUATIONS) if offset else raw
    sample = decode(b"" if head.bom else inner if final else inner.rstrip(_NOT_ASCII))
    encoding, notice = head.bom_encoding or sample.encoding, sample.notice("This file")
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    text = decoder.decode(inner if encoding == "utf-8" else raw, final).removeprefix("\ufeff")
    return text, offset + len(raw) - len(decoder.getstate()[0]), {"note": notice} if notice else {}


def _entry(name: str, status: os.stat_result) -> dict[str, Any]:
    kind = {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link"}.get(stat.S_IFMT(status.st_mode))
    return {
        "name": name,
        "kind": kind or "other",
        "size": status.st_size,
        "modified": f"{datetime.fromtimestamp(status.st_mtime, UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
