"""What commands read besides their arguments: text from an option, a file or stdin, and attachments."""

import os
import select
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from postbell.cli.output import warn
from postbell.client import Client
from postbell.files import decode_text
from postbell.wire.base import MAX_ATTACHMENT_BYTES, MAX_BODY_BYTES
from postbell.wire.errors import Invalid, TooLarge

_STDIN_PATIENCE_SECS = 1.0


def read_text(text: str | None, file: str | None, *, piped: bool = False) -> str | None:
    """Text given in place, or in a file; `-` for either is stdin. With `piped`, stdin is also tried unasked."""
    if text is not None and file is not None:
        raise Invalid("The text was given both in place and as a file. Give only one of them.")
    if text not in (None, "-"):
        return text
    if text == "-" or (text is None and file is None and piped and _stdin_is_offered()):
        file = "-"
    if file is None:
        return None
    # UTF-16 takes up to twice the room of the UTF-8 that the limit counts.
    raw = read_bytes(file, 2 * MAX_BODY_BYTES + 2)
    content = decode_text(raw).replace("\r\n", "\n").replace("\r", "\n")
    if len(raw) > 2 * MAX_BODY_BYTES + 2 or len(content.encode()) > MAX_BODY_BYTES:
        raise TooLarge(
            f"The text in {_name(file)} is over the 1 MiB limit. Shorten it; mail can carry it with --attach."
        )
    if "\x00" in content:
        raise Invalid(f"The content of {_name(file)} is not text. Give a text file; mail can carry it with --attach.")
    return content


def upload(client: Client, files: Sequence[str], *, key: str | None = None) -> list[str]:
    """The attachment ids of these files. With a message's idempotency `key`, a repeat gets the same ids."""
    # All are read first, so that a mistyped path uploads nothing.
    contents = [(Path(_name(file)).name, read_bytes(file, MAX_ATTACHMENT_BYTES)) for file in files]
    return [
        client.attach(name, content, idempotency_key=key and f"{key}.attachment-{index}").id
        for index, (name, content) in enumerate(contents)
    ]


def split_commas(*values: str) -> list[str]:
    """Names or ids, whether they came comma-separated or as a repeated option."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def _name(file: str) -> str:
    return "stdin" if file == "-" else file


def read_bytes(file: str, limit: int) -> bytes:
    """At most one byte past the limit, so that an endless input is refused as quickly as a large one."""
    try:
        if file == "-":
            return sys.stdin.buffer.read(limit + 1) if sys.stdin else b""
        with Path(file).open("rb") as stream:
            return stream.read(limit + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {_name(file)}: {error.strerror}. Give the path of a readable file.") from None


def _stdin_is_offered() -> bool:
    """Agents' shells often leave stdin open and silent, so it gets a moment to speak and no more."""
    try:
        descriptor = sys.stdin.fileno()
        status = os.fstat(descriptor)
    except (AttributeError, OSError, ValueError):
        return False
    if stat.S_ISCHR(status.st_mode) or _may_hold_the_prompt(status):
        return False
    if select.select([descriptor], [], [], _STDIN_PATIENCE_SECS)[0]:
        return True
    warn("Nothing arrived on stdin, so it was not read. To wait for a slow pipe, add --body-file -.")
    return False


def _may_hold_the_prompt(stdin: os.stat_result) -> bool:
    """A run gets its prompt on stdin and its children inherit that. It must not be mailed to anyone."""
    if "POSTBELL_RUN" not in os.environ:
        return False
    try:
        return os.path.samestat(stdin, Path(f"/proc/{os.getppid()}/fd/0").stat())
    except OSError:
        warn("Inside a run on this system, stdin is read only with --body-file -.")
        return True
