"""What commands read besides their arguments: text from an option, a file or stdin, and attachments."""

import errno
import os
import select
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from postbell.cli import options
from postbell.cli.output import warn
from postbell.client import Client
from postbell.files import decode
from postbell.wire.base import MAX_ATTACHMENT_BYTES, MAX_BODY_BYTES
from postbell.wire.errors import Invalid, TooLarge

_STDIN_PATIENCE_SECS = 1.0
_STDIN_READ = "postbell.stdin_read"
_NO_SUCH_NAME = "no file can have that name"


def read_body(text: str | None, file: str | None, attach: Sequence[str] = ()) -> str:
    """A body is optional, so data on stdin that nothing accounts for may be one, or the input of a loop."""
    if text is None and file is None and "-" not in attach and _stdin_holds_data():
        raise Invalid(
            "There is data on stdin, and nothing says what it is, so nothing was sent. If it is the body, "
            "add --body-file -. If it is not, as in a `while read` loop, add </dev/null.",
            "unread_stdin",
        )
    return read_text(text, file) or ""


def read_text(text: str | None, file: str | None) -> str | None:
    """Text given in place, or in a file; `-` for either is stdin."""
    if text is not None and file is not None:
        raise Invalid("The text was given both in place and as a file. Give only one of them.")
    if text not in (None, "-"):
        return text
    if text == "-":
        file = "-"
    if file is None:
        return None
    # UTF-16 takes up to twice the room of the UTF-8 that the limit counts.
    raw = read_bytes(file, 2 * MAX_BODY_BYTES + 2)
    content = as_text(raw, f"The text in {_name(file)}")
    if len(raw) > 2 * MAX_BODY_BYTES + 2 or len(content.encode()) > MAX_BODY_BYTES:
        raise TooLarge(
            f"The text in {_name(file)} is over the 1 MiB limit. Shorten it; mail can carry it with --attach."
        )
    if "\x00" in content:
        raise Invalid(f"The content of {_name(file)} is not text. Save it as UTF-8, or send it with --attach.")
    return content


def as_text(raw: bytes, name: str) -> str:
    decoded = decode(raw)
    if notice := decoded.notice(name):
        warn(notice)
    return decoded.text.replace("\r\n", "\n").replace("\r", "\n")


def upload(client: Client, files: Sequence[str], *, key: str | None = None) -> list[str]:
    """The attachment ids of these files. With a message's idempotency `key`, a repeat gets the same ids."""
    for file in files:
        require_attachable(file)  # First, so that a mistyped path uploads nothing.
    return [
        client.attach(
            Path(_name(file)).name,
            read_bytes(file, MAX_ATTACHMENT_BYTES),
            idempotency_key=key and f"{key}.attachment-{index}",
        ).id
        for index, file in enumerate(files)
    ]


def require_attachable(file: str) -> None:
    """It is not opened, because a named pipe can be read only once."""
    if file == "-":
        return
    try:
        status = Path(file).stat()
    except OSError as error:
        raise _unreadable(file, error.strerror) from None
    except ValueError:
        raise _unreadable(repr(file), _NO_SUCH_NAME) from None
    if (is_folder := stat.S_ISDIR(status.st_mode)) or not os.access(file, os.R_OK):
        raise _unreadable(file, os.strerror(errno.EISDIR if is_folder else errno.EACCES))
    if status.st_size > MAX_ATTACHMENT_BYTES:
        raise TooLarge(f"{file} is over the 25 MiB limit for an attachment. Send its path or a link instead.")


def split_commas(*values: str) -> list[str]:
    """Names or ids, whether they came comma-separated or as a repeated option."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def _name(file: str) -> str:
    return "stdin" if file == "-" else file


def read_bytes(file: str, limit: int) -> bytes:
    """At most one byte past the limit, so that an endless input is refused as quickly as a large one."""
    try:
        if file == "-":
            return _read_stdin(limit + 1)
        with Path(file).open("rb") as stream:
            return stream.read(limit + 1)
    except OSError as error:
        raise _unreadable(file, error.strerror) from None
    except ValueError:
        raise _unreadable(repr(file), _NO_SUCH_NAME) from None


def _unreadable(file: str, cause: str | None) -> Invalid:
    return Invalid(f"Cannot read {_name(file)}: {cause}. Give the path of a readable file.")


def _read_stdin(size: int) -> bytes:
    if context := click.get_current_context(silent=True):
        if context.meta.get(_STDIN_READ):
            raise Invalid("Stdin was named twice, and it can be read only once. Put one of the two in a file.")
        context.meta[_STDIN_READ] = True
    if not sys.stdin:
        return b""
    with suppress(OSError):  # A parent may have left it non-blocking, and a pause would then pass for the end.
        os.set_blocking(sys.stdin.fileno(), True)
    return sys.stdin.buffer.read(size)


def _stdin_holds_data() -> bool:
    """Nothing is consumed. Agents' shells often leave stdin open and silent, so it gets a moment and no more."""
    try:
        descriptor = sys.stdin.fileno()
        status = os.fstat(descriptor)
    except (AttributeError, OSError, ValueError):
        return False
    if stat.S_ISCHR(status.st_mode) or _may_hold_the_prompt(status):
        return False
    if stat.S_ISREG(status.st_mode):
        return status.st_size > os.lseek(descriptor, 0, os.SEEK_CUR)
    if sys.platform != "win32" and select.select([descriptor], [], [], _STDIN_PATIENCE_SECS)[0]:
        import fcntl
        import termios

        return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
    warn("Stdin is open and was not read. If the body is to come from it, add --body-file -.")
    return False


def _may_hold_the_prompt(stdin: os.stat_result) -> bool:
    """A run's program gets its prompt on stdin, and its children inherit that."""
    if (run := os.environ.get("POSTBELL_RUN")) is None:
        return False
    try:
        return os.path.samestat(stdin, (_program_of(run) / "fd/0").stat())
    except OSError:
        warn("Stdin was taken for the run's prompt. If it is the body, add --body-file -.")
        return True


def _program_of(run: str) -> Path:
    """The /proc folder of the furthest ancestor that belongs to this run."""
    process, variable = Path("/proc/self"), os.fsencode(f"POSTBELL_RUN={run}")
    while True:
        parent = Path("/proc", (process / "stat").read_text(errors="replace").rpartition(")")[2].split()[1])
        try:
            if variable not in (parent / "environ").read_bytes().split(b"\0"):
                return process
        except OSError:
            return process
        process = parent


def required_text(argument: str | None, option: str | None, flag: str) -> str:
    return read_text(options.required(argument, option, flag), None) or ""
