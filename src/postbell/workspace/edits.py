"""Changing part of a file that someone else wrote, and keeping every other byte."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from postbell.files import decode, write_atomically
from postbell.wire.errors import Invalid

MAX_FILE_BYTES = 16 * 1024 * 1024


class Saved(NamedTuple):
    """A file's text, with all that is needed to turn it back into the same bytes."""

    text: str
    bom: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def decode(cls, raw: bytes) -> Self:
        text, encoding, bom, _ = decode(raw)
        if encoding.startswith("utf"):
            return cls(text, bom, encoding)
        # Nothing is written in an encoding that was only guessed: the bytes pass through as they are.
        return cls(raw[len(bom) :].decode(errors="surrogateescape"), bom)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.encoding, "surrogateescape")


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
        if sys.platform == "win32":  # It can neither open a folder nor replace a file that is open.
            old: BinaryIO | None = io.BytesIO(path.read_bytes()) if _present(path) else None
        else:
            import fcntl

            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            with suppress(OSError):  # Some network file systems have no locks; each write is atomic all the same.
                fcntl.flock(folder, fcntl.LOCK_EX)
            old = stack.enter_context(path.open("rb", buffering=0)) if _present(path) else None
        raw, changed = old.read() if old else b"", False
        for _ in range(5):
            saved = Saved.decode(raw)
            if (text := change(saved.text)) == saved.text and not changed:
                break
            if "\0" in saved.text:
                raise Invalid(f"{path} is damaged, or UTF-16 without a BOM. Save it as UTF-8.", "bad_workspace")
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
def _explained(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # Before Python 3.13, a symlink loop is a RuntimeError.
        cause = getattr(error, "strerror", None) or error
        raise Invalid(f"Cannot {verb} {path}: {cause}. Check that path and its permissions.", "bad_workspace") from None
