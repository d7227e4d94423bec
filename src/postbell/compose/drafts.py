"""Where a backup or a restore is prepared. A draft holds all the mail, so one that was killed must not stay."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from postbell.files import locked

_PREFIX, _LOCK = ".postbell-draft-", "lock"


@contextmanager
def folder_in(parent: Path) -> Iterator[Path]:
    remove_abandoned(parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as folder, locked(Path(folder, _LOCK)):
        yield Path(folder)


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # One that holds only its lock may be about to take it.
            if any(path.name != _LOCK for path in folder.iterdir()):
                with locked(folder / _LOCK, os.O_RDWR):
                    shutil.rmtree(folder)
