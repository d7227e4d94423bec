"""Whether an SQLite store is still where the next start will look for it.

SQLite goes on committing to a file that was deleted or replaced, and such a write is gone when the hub stops.
"""

import contextlib
import logging
import os
import secrets
import sqlite3
import time
from pathlib import Path

log = logging.getLogger("postbell")

_USER_VERSION_AT = 60


class Adrift(sqlite3.Error):
    """Its text says what became of the store, and what to do."""


class Mooring:
    """It keeps `connection` open, so that SQLite never removes the write-ahead log and makes another."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path, self._log, self._connection = path, Path(f"{path}-wal"), connection
        # `cp` onto the file keeps its inode, so the header gets a mark that no earlier copy has.
        mark = secrets.randbits(31)
        connection.execute(f"PRAGMA user_version = {mark}")
        with contextlib.suppress(sqlite3.OperationalError):  # It needs room, and a hub can start without that.
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self.descriptor = os.open(path, os.O_RDWR)
        """The only one that this process may have of the file, besides SQLite's own."""
        self._marks = {mark.to_bytes(4), self._mark()}  # A reader may have held the checkpoint up.
        self._identities = {file: _identity(file) for file in (path, self._log)}

    def check(self) -> None:
        for file, identity in self._identities.items():
            if (found := _identity(file)) != identity:
                raise Adrift(
                    f"{file} was {'replaced' if found else 'deleted or moved'} while the hub was running, so no write "
                    "is taken: it would be lost. Move the file back, or stop the hub, which then saves the store "
                    f"as {self._path.name}.rescued-TIME."
                )
        if self._mark() not in self._marks:
            raise Adrift(
                f"{self._path} was overwritten while the hub was running, so no write is taken: it would be lost. "
                "Stop the hub, then run `postbell restore BACKUP --replace`."
            )

    def close(self) -> None:
        """After every other connection, since closing a descriptor of the file drops SQLite's locks on it."""
        try:
            if any(_identity(file) != identity for file, identity in self._identities.items()):
                self._rescue()
        finally:
            self._connection.close()
            os.close(self.descriptor)

    def _mark(self) -> bytes:
        return os.pread(self.descriptor, 4, _USER_VERSION_AT)

    def _rescue(self) -> None:
        rescued = Path(f"{self._path}.rescued-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}")
        try:
            rescued.touch(0o600)
            with contextlib.closing(sqlite3.connect(rescued)) as copy:
                self._connection.backup(copy)
        except (OSError, sqlite3.Error) as error:
            log.error("The store could not be saved as %s: %s", rescued, error)
            rescued.unlink(missing_ok=True)
            return
        log.warning("The store was saved as %s. To serve it, rename it to %s.", rescued, self._path.name)
        replaced = _identity(self._path) not in (None, self._identities[self._path])
        if replaced and _identity(self._log) == self._identities[self._log]:
            self._log.unlink()  # SQLite would apply it to the file that is there now.


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
