"""Files on this machine: Postbell's home, writes that survive a crash, locks, and text as people save it."""

import codecs
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from postbell.wire.errors import Invalid

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

OTHER_STORE_FILE = "other-store"
"""In a home whose store is not the default one. It names the kind, and on a second line a SQLite file's path."""


def default_home() -> Path:
    return Path(os.environ.get("POSTBELL_HOME") or "~/.postbell").expanduser().absolute()


def write_atomically(path: Path, content: str | bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Readers see the old content or the new, never a part. A private file is 0600 from its first byte."""
    path = path.resolve()  # Writing through a symlink keeps the link.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with os.fdopen(descriptor, "wb") as file:
            if not private and path.exists() and sys.platform != "win32":
                os.fchmod(descriptor, path.stat().st_mode & 0o7777)
            yield file
            file.flush()
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        if os.path.lexists(draft):
            draft.unlink()
    sync_folder(path.parent)


def remove_tree(folder: Path) -> None:
    """As much of it as can be removed, including folders that a program has made read-only."""
    import shutil  # Everyday commands import this module.

    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not os.access(inner, os.R_OK | os.W_OK | os.X_OK) and not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def sync_folder(folder: Path) -> None:
    """A file's new name survives a power cut only once its folder is on disk too."""
    if sys.platform == "win32":  # It cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def locked(path: Path, flags: int = os.O_RDWR | os.O_CREAT, *, shared: bool = False) -> BinaryIO:
    """The file, locked until it is closed. Raises BlockingIOError while another holds it."""
    file = os.fdopen(os.open(path, flags, 0o600), "r+b", buffering=0)
    try:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file


class Decoded(NamedTuple):
    text: str
    encoding: str = "utf-8"
    bom: bytes = b""
    bom_encoding: str | None = None

    def notice(self, name: object) -> str | None:
        """What to tell the user when the encoding was a guess."""
        if self.encoding.startswith("utf") or "\0" in self.text:
            return None
        return f"{name} is not Unicode, so it was read as {self.encoding}. If letters look wrong, save it as UTF-8."


def decode(raw: bytes) -> Decoded:
    if raw.isascii():  # Spares everyday commands an import of 0.1 s.
        return Decoded(raw.decode())
    if raw in (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # The library misreads an empty file.
        return Decoded("")
    from bs4 import UnicodeDammit

    # Latin-1 takes the five bytes that Windows-1252 leaves out, so the result never depends on statistics.
    read = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"])
    bom = raw[: len(raw) - len(read.markup)]
    return Decoded(read.unicode_markup or "", str(read.original_encoding), bom, read.detector.sniffed_encoding)


def read_text(path: Path) -> str:
    """A file that a person wrote, with Unix line ends."""
    decoded = decode(path.read_bytes())
    if notice := decoded.notice(path):
        _warn_once(notice)
    return decoded.text.replace("\r\n", "\n").replace("\r", "\n")


@functools.cache
def _warn_once(notice: str) -> None:
    import logging  # Everyday commands import this module, and they log nothing and read no TOML.

    logging.getLogger("postbell").warning("%s", notice)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.", "bad_config") from None
    return parse_toml(text, path)


def parse_toml(text: str, path: object) -> dict[str, Any]:
    import tomllib

    try:
        document = tomllib.loads(text)
        repr(document)  # A message may quote any value, and Python will not print a number of thousands of digits.
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        pasted = any(mark in text for mark in "\u00a0\u2018\u2019\u201c\u201d")
        advice = "It holds curly quotes or no-break spaces: retype them." if pasted else "Fix that line and save it."
        advice = "Save it as UTF-8." if "\0" in text else advice
        raise Invalid(f"{path} is not valid TOML: {error}. {advice}", "bad_config") from None
    except ValueError:
        raise Invalid(f"{path} has a number that is too long. Put it in quotes.", "bad_config") from None
    return document
