"""A folder on this machine as a bridge's back end.

Whoever can write to the folder must not reach the rest of the disk through it, so every step below the root
is opened relative to the one before, refusing links. An id is the percent-encoded path from the root.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import psutil

from postbell.bridges.backend import (
    MAX_FILE_BYTES,
    TOO_LARGE,
    Broken,
    Changes,
    File,
    Kind,
    Refused,
    Shut,
    Stale,
    Unreadable,
)
from postbell.wire.base import storable
from postbell.wire.errors import Invalid

_FOLDER_MODE, _FILE_MODE = 0o770, 0o660
"""Less the umask. To share with another user, such as a sync tool's, is to share a group."""

_NO_LINKS = os.O_NOFOLLOW | os.O_NONBLOCK  # Opening a named pipe would otherwise wait for ever.
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


def locate(location: str, home: Path) -> str:
    """The one spelling of a folder's path."""
    if not Path(location).is_absolute():
        raise Invalid(f"{location!r} is a relative path. Give the folder's full path on the hub's machine.")
    path = Path(os.path.realpath(location))
    if home.resolve().is_relative_to(path):
        raise Invalid(f"{path} holds the hub's home, whose tokens must not be shared. Choose a folder of its own.")
    return str(path)


class Folder:
    root = "."

    def __init__(self, location: str) -> None:
        self._path = Path(location)

    def connect(self) -> str:
        self.children(self.root)
        return psutil.Process().username()

    def require_mounted(self) -> None:
        if all(file.name.startswith(".") or file.name == "lost+found" for file in self.children(self.root)):
            raise Broken(
                f"{storable(str(self._path))} is empty, as a mount point is without its disk.",
                "Mount it or move it back. To start afresh there, make a member's folder in it.",
            )

    def changes(self, cursor: str | None) -> Changes:
        return Changes(None, None)

    def children(self, folder: str) -> list[File]:
        found = []
        with suppress(Stale), self._inside(folder) as directory, os.scandir(directory) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    found.append(_file(self.new_id(folder, entry.name), entry.stat(follow_symlinks=False)))
        return found

    def find(self, id: str) -> File | None:
        parent, name = _split(id)
        with suppress(Stale), self._inside(parent) as directory:
            return _file(id, os.lstat(name, dir_fd=directory))
        return None

    def read(self, file: File) -> tuple[str, bytes]:
        if file.kind != "file":
            raise Unreadable("It is a link or a special file, and those are never followed. Copy the file itself here.")
        if file.size > MAX_FILE_BYTES:
            raise Unreadable(TOO_LARGE)
        with self._inside(file.parent) as directory:
            try:
                descriptor = os.open(_split(file.id)[1], os.O_RDONLY | _NO_LINKS, dir_fd=directory)
            except PermissionError:
                raise Unreadable("The hub's user may not read it. Change its permissions.") from None
            try:
                _expect(file, os.fstat(descriptor))
                with os.fdopen(descriptor, "rb", closefd=False) as stream:
                    content = stream.read(MAX_FILE_BYTES)
                _expect(file, os.fstat(descriptor))
            finally:
                os.close(descriptor)
        return file.name, content

    def new_id(self, parent: str, name: str) -> str:
        return f"{parent}/{quote(os.fsencode(name), safe='')}"

    def create(self, id: str, parent: str, name: str, content: bytes | None) -> File:
        if there := self.find(id):
            if there.kind == "folder" if content is None else self._holds(there, content):
                return there
            raise Stale
        with self._inside(parent, writing=True) as directory:
            if content is None:
                os.mkdir(_split(id)[1], _FOLDER_MODE, dir_fd=directory)
            else:
                _put(directory, id, content, None)
            return _file(id, os.lstat(_split(id)[1], dir_fd=directory))

    def update(self, file: File, content: bytes) -> File:
        name = _split(file.id)[1]
        with self._inside(file.parent, writing=True) as directory:
            try:
                _put(directory, file.id, content, file)
            except PermissionError:  # The folder takes no new files, not even a draft, but this one may be writable.
                with os.fdopen(os.open(name, os.O_WRONLY | _NO_LINKS, dir_fd=directory), "wb") as stream:
                    status = os.fstat(stream.fileno())
                    _expect(file, status)
                    if status.st_nlink > 1:
                        raise
                    stream.write(content)
                    stream.truncate()
            return _file(file.id, os.lstat(name, dir_fd=directory))

    def remove(self, file: File) -> None:
        name = _split(file.id)[1]
        with self._inside(file.parent, writing=True) as directory:
            _expect(file, os.lstat(name, dir_fd=directory))
            os.unlink(name, dir_fd=directory)

    def keep_private(self, file: File) -> None:
        # Another user's file, or one on a disk that has no modes, stays as it is.
        with suppress(Stale), self._inside(file.parent) as directory, suppress(OSError):
            descriptor = os.open(_split(file.id)[1], os.O_RDONLY | _NO_LINKS, dir_fd=directory)
            try:
                status = os.fstat(descriptor)
                if status.st_mode & stat.S_IRWXO and status.st_nlink == 1:
                    _expect(file, status)
                    os.fchmod(descriptor, status.st_mode & _FILE_MODE)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _holds(self, file: File, content: bytes) -> bool:
        with suppress(Unreadable):
            return self.read(file)[1] == content
        return False

    @contextmanager
    def _inside(self, folder: str, *, writing: bool = False) -> Iterator[int]:
        try:
            directory = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise Broken(
                f"Cannot open {self._path}: {error.strerror}.",
                "Check that it is a mounted folder on the hub's machine, and that the hub's user may read it.",
            ) from None
        steps = [_name(step) for step in folder.split("/")[1:]]
        try:
            for step in steps:
                outer, directory = directory, os.open(step, os.O_RDONLY | os.O_DIRECTORY | _NO_LINKS, dir_fd=directory)
                os.close(outer)
            yield directory
        except OSError as error:
            if error.errno in _NOT_THERE or error.errno == errno.EEXIST:
                raise Stale from None
            where = storable(str(self._path.joinpath(*steps)))
            if writing and error.errno in _NOT_ALLOWED:
                remedy = "Let the hub's user write there, and check that the disk has room."
                raise Refused(f"Cannot write in {where}: {error.strerror}.", remedy) from None
            if steps and isinstance(error, PermissionError):
                raise Shut(f"Cannot read {where}: {error.strerror}.", "Let the hub's user read that folder.") from None
            raise Broken(f"Cannot use {where}: {error.strerror}.", "Check its permissions and its disk.") from None
        finally:
            os.close(directory)


def _put(directory: int, id: str, content: bytes, replacing: File | None) -> None:
    """Write beside the file and rename, so that readers and sync tools never see half of it."""
    name, draft = _split(id)[1], f".postbell-{os.urandom(4).hex()}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _FILE_MODE, dir_fd=directory)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        with suppress(*(() if replacing else (FileNotFoundError,))):
            _expect(replacing, os.lstat(name, dir_fd=directory))
        os.rename(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=directory)


def _expect(file: File | None, status: os.stat_result) -> None:
    if file is None or not stat.S_ISREG(status.st_mode) or _version(status) != file.version:
        raise Stale


def _version(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_size}"


def _file(id: str, status: os.stat_result) -> File:
    parent, name = _split(id)
    if stat.S_ISDIR(status.st_mode):
        return File(id, parent, storable(name), "folder")
    if not stat.S_ISREG(status.st_mode):
        return File(id, parent, storable(name), "other")
    return File(id, parent, storable(name), "file", _version(status), str(status.st_mtime_ns), status.st_size)


def _split(id: str) -> tuple[str, str]:
    parent, _, step = id.rpartition("/")
    return parent, _name(step)


def _name(step: str) -> str:
    name = os.fsdecode(unquote_to_bytes(step)) if "%" in step else step
    if name in ("", ".", "..") or "/" in name:
        raise Broken(f"{name!r} cannot be the name of a file or a folder.", "Choose another name.")
    return name


KIND = Kind(
    locate,
    lambda location, *_: Folder(location),
    poll_secs=1,
    settle_secs=2,
    longest_backoff_secs=5,
    make_root=lambda location: Path(location).mkdir(_FOLDER_MODE),
)
