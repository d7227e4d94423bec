"""What a bridge needs from a place that holds files, and how that place can fail."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from postbell.hub.core.settings import Settings

MAX_FILE_BYTES = 10 * 1024 * 1024
TOO_LARGE = "It is over the 10 MiB limit. Split it, or drop a small file that links to it."


class File(Struct, frozen=True):
    """`version` changes whenever the content does. `modified` survives a rename or a move.

    A `document` is read through an export and cannot be written. An `other` is never opened.
    """

    id: str
    parent: str
    name: str
    kind: Literal["folder", "file", "document", "other"]
    version: str = ""
    modified: str = ""
    size: int = 0


class Changes(Struct):
    """The latest state of each changed id, None for one that has gone. `files` is None where there is no feed."""

    cursor: str | None
    files: dict[str, File | None] | None


class Broken(Exception):
    """The bridge cannot go on until this is mended, or passes."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem} {remedy}")
        self.problem, self.remedy = problem, remedy

    def remedy_for(self, bridge: str) -> str:
        """A back end does not know its bridge, so the commands that it suggests say NAME."""
        return self.remedy.replace("NAME", bridge)


class Refused(Broken):
    """A write was not allowed. Reading may still work."""


class Shut(Broken):
    """One folder inside the root may not be read. The others may still work."""


class Unreadable(Exception):
    """One file cannot be read. The argument says why, and what to do."""


class Stale(Exception):
    """A file is not as it was last seen: someone else is changing it."""


class Backend(Protocol):
    """Blocking, and used by one thread at a time. Any method may raise `Broken`."""

    root: str

    def connect(self) -> str:
        """Make sure that the root is a folder that can be read, and return who is reading it."""

    def require_mounted(self) -> None:
        """The root has held folders. Raise `Broken` if it now looks like a mount point without its disk."""

    def changes(self, cursor: str | None) -> Changes:
        """Everything that changed since `cursor`, which may include files outside the root."""

    def children(self, folder: str) -> list[File]: ...

    def find(self, id: str) -> File | None: ...

    def read(self, file: File) -> tuple[str, bytes]:
        """A name whose extension fits the bytes, and the bytes of exactly this version."""

    def new_id(self, parent: str, name: str) -> str: ...

    def create(self, id: str, parent: str, name: str, content: bytes | None) -> File:
        """Make a file, or without `content` a folder. Raises `Stale`, changing nothing, if `id` holds other bytes."""

    def update(self, file: File, content: bytes) -> File:
        """Replace this version, and no later one."""

    def remove(self, file: File) -> None:
        """Remove this version, and no later one."""

    def keep_private(self, file: File) -> None:
        """Close a mirror file to this machine's other users, as a new one is."""

    def close(self) -> None: ...


class Kind(NamedTuple):
    """A name in `BridgeKind` is a module of this package, whose `KIND` is one of these."""

    locate: Callable[[str, Path], str]
    """The one spelling of a location, given the hub's home. Raises Invalid."""
    open: Callable[[str, dict[str, Any], Settings, Callable[[float], object]], Backend]
    """Given the location, the credentials, the hub's settings and a way to pause."""
    poll_secs: float
    settle_secs: float
    longest_backoff_secs: float
    credentials_from: str | None = None
    make_root: Callable[[str], object] | None = None
