"""Whether a folder that an agent works in is still there. One that has gone is never made again unasked."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from postbell.client.credentials import WORKSPACE_MARKER
from postbell.wire.base import storable
from postbell.wire.errors import Invalid

# What a bare mount point may hold: the system's own, and what a run that was under way at the time leaves.
_LEFTOVER = re.compile(r"lost\+found|\.DS_Store|CURRENT\.md|heartbeat-.*\.json")


class KnownFolders:
    """The folders that have held an agent's files, kept in the home so that a restart forgets none."""

    def __init__(self, home: Path) -> None:
        self._records = home / "runner" / "folders"
        self._noted: set[Path] = set()

    def loss(self, folder: Path) -> str | None:
        """What has become of a known folder that is not there. One that is there becomes known."""
        if (fault := _fault(folder)) is None:
            self.note(folder)
        elif folder in self._noted or self.knows(folder):
            return storable(f"{folder} {fault}. Mount it or move it back.")
        return None

    def knows(self, folder: Path) -> bool:
        return os.access(self._record(folder), os.F_OK)

    def make(self, folder: Path) -> None:
        """Make a folder that has never held anything, and raise Invalid for one that is lost."""
        if loss := self.loss(folder):
            raise Invalid(f"{loss} To start afresh, make it and put a file in it.", "folder_lost")
        folder.mkdir(parents=True, exist_ok=True)

    def forget(self, folder: Path) -> None:
        self._noted.discard(folder)
        with suppress(OSError):
            self._record(folder).unlink()

    def note(self, folder: Path) -> None:
        if folder not in self._noted:
            with suppress(OSError):  # A full disk stops no work, and the next look tries again.
                for step in (self._records.parent.parent, self._records.parent, self._records):
                    step.mkdir(0o700, exist_ok=True)
                self._record(folder).write_bytes(os.fsencode(folder) + b"\n")
                self._noted.add(folder)

    def _record(self, folder: Path) -> Path:
        return self._records / hashlib.sha256(os.fsencode(os.path.normpath(folder))).hexdigest()[:24]


def _fault(folder: Path) -> str | None:
    if os.access(f"{folder}/{WORKSPACE_MARKER}", os.F_OK):
        return None
    try:
        with os.scandir(folder) as entries:
            bare = all(_LEFTOVER.fullmatch(entry.name) for entry in entries)
    except FileNotFoundError:
        return "is gone"
    except OSError as error:
        return f"cannot be opened ({error.strerror})"
    return "is empty, as a mount point is without its disk" if bare else None
