"""Files on this machine: Postbell's home, writes that survive a crash, and TOML as people save it."""

import codecs
import os
from pathlib import Path
from typing import Any

from postbell.wire.errors import Invalid


def default_home() -> Path:
    return Path(os.environ.get("POSTBELL_HOME") or "~/.postbell").expanduser().absolute()


def write_atomically(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Readers see the old content or the new, never a part. A private file is 0600 from its first byte."""
    path = path.resolve()  # Writing through a symlink keeps the link.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with os.fdopen(descriptor, "wb") as file:
            if not private and path.exists():
                os.fchmod(descriptor, path.stat().st_mode & 0o7777)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """A file's new name survives a power cut only once its folder is on disk too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def decode_text(raw: bytes) -> str:
    """Text as editors save it: UTF-8 or UTF-16, with or without a BOM, else Windows-1252."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace")
    head = raw[:512]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if len(head) > 1 and high_bytes.count(0) > len(high_bytes) * 0.6:
            return raw.decode(encoding, errors="replace")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib  # Everyday commands import this module, and they read no TOML.

    try:
        text = decode_text(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.", "bad_config") from None
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        pasted = any(mark in text for mark in "\u00a0\u2018\u2019\u201c\u201d")
        advice = "It holds curly quotes or no-break spaces: retype them." if pasted else "Fix that line and save it."
        raise Invalid(f"{path} is not valid TOML: {error}. {advice}", "bad_config") from None
