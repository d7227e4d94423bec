"""Changing part of a file that someone else wrote, and keeping every other byte."""

import codecs
import fcntl
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from postbell.files import write_atomically
from postbell.wire.errors import Invalid

MAX_FILE_BYTES = 16 * 1024 * 1024

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class Saved(NamedTuple):
    """A file's text, with all that is needed to turn it back into the same bytes."""

    text: str
    bom: bytes = b""
    encoding: str = "utf-8"
    tail: bytes = b""

    @classmethod
    def decode(cls, raw: bytes) -> Self:
        bom, encoding = next((mark for mark in _MARKS if raw.startswith(mark[0])), (b"", _unmarked(raw[:512])))
        body = raw[len(bom) :]
        try:
            return cls(body.decode(encoding), bom, encoding)
        except UnicodeDecodeError as error:
            if encoding == "utf-8":
                return cls(body.decode(encoding, "surrogateescape"), bom, encoding)
            return cls(body[: error.start].decode(encoding), bom, encoding, body[error.start :])

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.encoding, "surrogateescape") + self.tail


def _unmarked(head: bytes) -> str:
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if len(head) > 1 and high_bytes.count(0) > len(high_bytes) * 0.6:
            return encoding
    return "utf-8"


def newline_of(text: str) -> str:
    found = re.search(r"\r\n|\r|\n", text)
    return found[0] if found else "\n"


def read(path: Path) -> Saved:
    """A missing file reads as empty."""
    with _explained(path, "read"):
        return Saved.decode(path.read_bytes() if _present(path) else b"")


def text_or_empty(path: Path) -> str:
    """For a look at a file whose faults are reported elsewhere."""
    try:
        return read(path).text
    except Invalid:
        return ""


def same_file(one: Path, other: Path) -> bool:
    """Also true of a link to a file that does not exist yet."""
    return os.path.realpath(one) == os.path.realpath(other)


def edit(path: Path, change: Callable[[str], str]) -> bool:
    """Replace the file's text with `change(text)`, atomically. Returns whether that changed anything."""
    with _explained(path, "write"), ExitStack() as stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        stack.enter_context(_locked(path.parent))
        old = stack.enter_context(path.open("rb", buffering=0)) if _present(path) else None
        raw, changed = old.read() if old else b"", False
        for _ in range(5):
            saved = Saved.decode(raw)
            if (text := change(saved.text)) == saved.text and not changed:
                break
            write_atomically(path, saved.encode(text))
            changed = True
            # The agent takes no lock. What it wrote meanwhile went to the replaced file, which is still open here.
            if old is None or old.seek(0) or (latest := old.read()) == raw:
                break
            raw = latest
        return changed


def _present(path: Path) -> bool:
    if not path.exists():
        return False
    if not path.is_file():
        raise Invalid(f"{path} is not an ordinary file. Move it aside and try again.", "bad_workspace")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Invalid(f"{path} is over 16 MiB, far more than a model can read. Shorten it.", "bad_workspace")
    return True


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems have no locks; each write is atomic all the same.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _explained(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # Before Python 3.13, a symlink loop is a RuntimeError.
        cause = getattr(error, "strerror", None) or error
        raise Invalid(f"Cannot {verb} {path}: {cause}. Check that path and its permissions.", "bad_workspace") from None
